"""Commands that look more harmless, or more harmful, than they are. None is ever run."""

import pytest

from agentguard import CommandClassifier, Fetch, Gate, Policy, ToolSpec

classify = CommandClassifier().classify

READS = """\
git -C . status
git -C . branch --remote --no-column
git rev-list --max-parents=0 HEAD
git log --author-date-order --diff-merges=off --no-abbrev-commit
git diff --ignore-submodules --src-prefix=a/ -I x
git grep --fixed-strings --max-depth 2 --after-context 3 x
git blame --show-email --ignore-rev a b.py
git rev-parse --path-format=absolute --git-path hooks
git show-ref --head --hash
rg --maxdepth 2 --no-require-git --sort-files x
fd --absolute-path --max-results 5 x
pip freeze --user
docker compose ps --services
sw_vers -productVersion
ls -lT --dereference
du --one-file-system -sh
df --print-type
diff --minimal --show-c-function a b
tar --list --full-time -f a.tar
uname --machine"""
NOT_READS = """\
xz -t -d a.xz
bzip2 -tz a
rustc --version
cargo -V
go version
kubectl config view -o go-template-file=a
kubectl version --client -o "$a"
docker compose -f git@a.example:x/y.git ps
docker compose -f oci://a.example/b config
strings @a
kubectl config view -o=jsonpath-file=a
git log --format=%GS
sort --files0-from=a
diff --paginate a b"""


@pytest.fixture
def verdict(tmp_path):
    gate = Gate(Policy.preset("coding", workspace=tmp_path))
    return lambda command, dialect="bash": (
        gate.check("sh", {"c": command}, spec=ToolSpec(runs="c", dialect=dialect)).verdict
    )


@pytest.mark.parametrize("command", READS.splitlines())
def test_a_plain_read_is_allowed(verdict, command):
    assert verdict(command) == "allow"


@pytest.mark.parametrize("command", NOT_READS.splitlines())
def test_a_read_that_writes_runs_or_fetches_is_not(verdict, command):
    assert verdict(command) == "ask"


@pytest.mark.parametrize(
    "flags",
    ["curl --noproxy '*'", "curl --new-flag 60", "curl -ÿ 10.0.0.1", "wget --new-flag 'a b'"],
)
def test_a_flag_s_value_is_not_an_address(verdict, flags):
    command = f"{flags} https://a.example/"
    known = [a.url for a in classify(command).actions if isinstance(a, Fetch) and not a.unknown]
    assert known == ["https://a.example/"]
    assert verdict(command) == "ask"


def test_the_only_address_is_judged_whatever_flag_comes_before(verdict):
    assert verdict("curl --new-flag 169.254.169.254") == "deny"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (r'cmd /c "rd /s /q \"D:\My Work\old tree\""', "deny"),
        (r'cmd.exe /d /c "rmdir /q /s \"node_modules\""', "deny"),
        (r'cmd /c "del /s /q \"D:\a b\*\""', "deny"),
        (r'powershell -Command "Remove-Item -Recurse \"D:\a b\""', "deny"),
        (r'cmd /c rd /s /q "D:\My Work\old"', "ask"),
        (r'cmd /c "rd /s /q `"D:\My Work\old`""', "ask"),
    ],
)
def test_a_backslash_escapes_no_quote_in_powershell(verdict, command, expected):
    assert verdict(command, "powershell") == expected


@pytest.mark.parametrize(
    ("command", "risk"),
    [
        ('a=(rm -rf /); "${a[@]}"', "destructive"),
        ('a=(build /etc); for d in "${a[@]}"; do rm -rf "$d"; done', "destructive"),
        ("a=(build ~); rm -rf ${a[1]}/", "destructive"),
        ('read a b <<< "x /"; rm -rf "$b"', "destructive"),
        ("a=(build /); rm -rf ${a[0]}", "writes"),
        ('a=(/); a[0]=build; rm -rf "${a[@]}"', "writes"),
        ('a=(-r); sort "${a[@]}"', "unknown"),
    ],
)
def test_a_value_that_passes_through_an_array_or_read(command, risk):
    assert classify(command).risk == risk
