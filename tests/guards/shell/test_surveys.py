"""Protected files that a command reads without naming them. The real programs are the judges.

Each command only reads the test's own folder, whose "secrets" are made up.
"""

import os
import re
import shutil
import subprocess

import pytest

from agentguard import CommandClassifier, Gate, PathSandbox, Policy, Run, ToolSpec, judge
from agentguard.adapters import claude_tools
from agentguard.guards.shell.surveys import folders, repository
from agentguard.mcp_proxy.servers import tools_of

pytestmark = pytest.mark.skipif(
    not (shutil.which("git") and shutil.which("rg")), reason="needs git and ripgrep"
)

SECRET = "made-up-7781"
TREE = f"""
mkdir -p src/deep conf clean empty node_modules/p
echo 'x = 1' | tee src/a.py src/deep/b.py clean/c.txt conf/app.json node_modules/p/test.pem
echo x={SECRET} | tee .env conf/credentials.json
printf '.env\\ncredentials.json\\n' > .gitignore
git init -qb main .
"""
HISTORY = f"""
mkdir src; echo x=1 > src/a.py; seq 9 > old.pem; echo x={SECRET} >> old.pem; git init -qb main .
git add .; git commit -qm one; git tag -am note v1
git rm -q old.pem; echo x={SECRET} > .env; git add .; git commit -qm two
echo x=2 > src/a.py; git commit -qam three
echo x=3 > src/a.py
"""


def run(command, folder):
    who = {f"GIT_{a}_{b}": "a" for a in ("AUTHOR", "COMMITTER") for b in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1", **who}
    return subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    ).stdout


def check(folder, command, policy=None, **keys):
    gate = Gate(Policy.preset("coding", workspace=folder, **(policy or {})))
    return gate.check("shell", {"command": command}, spec=ToolSpec(runs="command", **keys))


def laid_out(script, folder):
    run(script, folder)
    return folder


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return laid_out(TREE, tmp_path_factory.mktemp("tree"))


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return laid_out(HISTORY, tmp_path_factory.mktemp("history"))


def asks_just_if_it_shows(folder, command):
    decision = check(folder, command)
    assert decision.verdict == ("ask" if SECRET in run(command, folder) else "allow"), decision
    if offered := re.search(r"leave that out, write `(.*)`", decision.reason):
        # It is offered in place of one command of the line.
        before, after = re.fullmatch(r"(cd \w+ && (?:timeout 5 )?)?.*?( \| .*)?", command).groups(
            ""
        )
        assert check(folder, line := before + offered[1] + after).allowed, line
        assert SECRET not in run(line, folder)
    return decision


SEARCHES = r"""grep -r x .
grep -rn x
grep -R x conf
grep -d recurse x -- *
grep -re x -e ' -- ' -- conf
grep -r x src clean node_modules
grep x *
grep -r x --include='*.py' .
grep -r x --include=*.json .
grep -r x --exclude=.env .
grep -r x --exclude=.env --exclude-dir=conf
grep -r x --exclude={.env,'cred*'}
grep -r x --exclude='*.json' --include='cred*' conf
grep -r x --include='*.json' --exclude='cred*'
cd conf && timeout 5 grep -r x
cd src && grep -r x ..
rg x
rg x conf
rg --hidden x
rg -u x
rg -uu x -g '!conf'
rg -u x -g '!**/conf/**'
rg -u x -g '!*.{json,txt}'
rg -u --max-depth 1 x
rg --no-ignore --hidden x src
rg x -g '*'
rg x -g '*.py'
rg x -g 'c*/*.json'
rg -u x -t py
rg -u x -t json
ls | rg -uu x
rg -uu --files
rg -uu --files | xargs cat
rg --files | xargs cat
find . -type f -exec cat {} +
find . -maxdepth 1 -type f -exec grep x {} \;
find . -type f -print0 | xargs -0 grep x
find conf -type f | sort | while read f; do cat "$f"; done
find . -type f -exec wc -l {} +
find . -type f -exec ls -l {} +
find . -name '*.py' -exec cat {} +
find . -name '*.json' | xargs cat
find . -name '*.py' -o -name '*.txt' | xargs grep -r x
find . -name conf | xargs grep -r x
find . -name nothing | xargs grep -r x
find . -name nothing | xargs -r grep -r x
find . -name nothing -exec grep -r x {} +
find . -name '*.py' | grep nothing | xargs grep -r x
find . -type f ! -name .env -not -path './conf/*' -exec cat {} +
find . -type f ! -name .env -size -2 -exec cat {} +
find . \( -path ./conf -o -name '.e?v' \) -prune -o -type f -print | xargs cat
find . -path ./src -prune -o -type f -exec cat {} +
find conf -type f | xargs grep --exclude='cred*' x
find src -type f -exec cat {} +
diff -rN . empty
diff -N conf empty
diff -rq conf empty
diff -r src clean
diff -rN -x .env -x conf . empty
git diff --no-index conf empty
git diff --no-index src clean
git grep --no-index x
git grep --untracked x
git grep --untracked --no-exclude-standard x
git ls-files -o | xargs cat
git ls-files -o --exclude-standard | xargs cat"""


@pytest.mark.parametrize("command", SEARCHES.splitlines())
def test_a_search_asks_just_if_it_would_show_a_protected_file(tree, command):
    asks_just_if_it_shows(tree, command)


GIT_READS = """git show
git show HEAD~1
git show v1
git show --stat HEAD~1
git show -s v1
git show HEAD~1 -- src
git show HEAD:src/a.py HEAD^{tree}
git show HEAD:src/a.py HEAD~1
git -C src show HEAD~1
git log --oneline --stat
git log -p
git log -p -1
git log -p -12
git log -p -n1 --skip=1
git log -p --grep=three
git log -p --reverse HEAD~1..
git log -U1 --all
git log -p src
git log -p -- . ':!.env'
git log -p -- . ':!.env' ':!*.pem'
git --literal-pathspecs log -p -- . ':!.env' ':!*.pem'
git whatchanged -p
git diff
git diff --cached
git diff HEAD~1
git diff v1
git diff v1 src
git diff HEAD~1 HEAD
git diff v1..HEAD
git diff --name-only v1
cd src && git diff v1 -- ':!a.py'
git diff $(git merge-base v1 HEAD)
git diff-tree -p HEAD~1
git diff-index -p v1
git grep x
git grep -e x -- src
git grep x v1
git grep x v1 -- '*.py'
git grep x -- ':!.env'
cd src && git grep x
git ls-files | xargs cat
git ls-files '*.py' | xargs cat
git ls-files .env
git ls-files --error-unmatch .env
git ls-tree HEAD .env
git log --all --oneline -- .env '*.pem'
git diff --stat v1 -- .env
git status -vv"""


@pytest.mark.parametrize("command", GIT_READS.splitlines())
def test_git_asks_just_if_it_would_show_a_protected_file(history, command):
    if not asks_just_if_it_shows(history, command).allowed and "xargs" not in command:
        assert check(history, command, confined=True).verdict == "ask"


@pytest.mark.parametrize("words", ["log -p", "log -Sx", "log -L1,1:.env", "log $a", "diff v1"])
def test_git_may_not_print_a_protected_file_that_it_names(history, words):
    assert check(history, f"git {words} -- .env").verdict == "deny"
    assert check(history, "git ls-files .env | xargs cat").verdict == "deny"


@pytest.mark.parametrize("command", ["git show", "git cat-file -p", "git cat-file blob"])
def test_a_file_named_by_its_id(history, command):
    for name in ("v1:old.pem", "HEAD:src/a.py"):
        asks_just_if_it_shows(history, f"{command} {run(f'git rev-parse {name}', history)[:9]}")


@pytest.mark.parametrize(
    ("change", "command"),
    [
        ("echo y=1 >> .env", "git diff"),
        ("echo y=1 >> .env", "git status -vv"),
        ("echo y=1 >> .env", "git diff src"),
        ("rm .env", "git diff HEAD"),
        ("echo y=1 >> .env; git add .env", "git diff"),
        ("echo y=1 >> .env; git add .env", "git diff --staged"),
        ("echo y=1 >> .env; git stash", "git stash show -p"),
        ("git stash", "git stash show -p 0"),
        (
            "git mv .env src/moved; git commit -qm a; echo 1 >> src/moved",
            "git log -p --follow src/moved",
        ),
    ],
)
def test_after_a_change(tmp_path, change, command):
    asks_just_if_it_shows(laid_out(HISTORY + change, tmp_path), command)


def test_an_npmrc_counts_only_if_it_has_held_a_credential(tmp_path):
    commit = "git add .; git commit -qm a"
    laid_out(f"git init -q; printf '# Ours\\npackage-lock=false\\n' > .npmrc; {commit}", tmp_path)
    commands = ("grep -r a", "git show", "git grep a", "git log -p", "git diff")
    assert all(check(tmp_path, command).allowed for command in commands)
    run(f"echo _authToken={SECRET} >> .npmrc", tmp_path)
    assert not any(check(tmp_path, command).allowed for command in ("grep -r a", "git diff"))
    assert check(tmp_path, "git commit -am a && git show --stat", confined=True).allowed
    run(f"{commit}; echo a=b > .npmrc", tmp_path)
    assert check(tmp_path, "grep -r a").allowed
    assert not any(check(tmp_path, command).allowed for command in ("git diff", "git log -p"))


def test_what_the_line_itself_stages_counts(tmp_path):
    allowed = {"allow": ["shell(git *)"]}
    folder = laid_out(TREE, tmp_path)
    assert check(folder, "git add -A && git diff --cached", allowed).allowed
    assert check(folder, "git add -f . && git diff --cached", allowed).rule == "path.reached"
    (folder / ".gitignore").unlink()
    assert check(folder, "git add . && git commit -m a && git show", allowed).rule == "path.reached"


@pytest.mark.parametrize(
    "command",
    ["git -c a.b=c show", "git log --new-flag", "git archive HEAD", "git fast-export --all"],
)
def test_a_confined_git_command_that_is_not_understood_asks(history, tree, command):
    assert check(history, command, confined=True).rule == "path.reached"
    assert check(tree, command, confined=True).allowed


def test_looking_starts_no_program_that_the_repository_names(tmp_path):
    keys = "core.fsmonitor core.pager diff.external diff.a.textconv filter.a.clean gpg.program"
    settings = "".join(f"git config {key} 'touch {tmp_path}/ran #'\n" for key in keys.split())
    laid_out(f"{HISTORY}echo '* diff=a filter=a' > .gitattributes\n{settings}", tmp_path)
    for command in ("git diff", "git diff v1", "git log -p", "git grep x", "git add .; git show"):
        check(tmp_path, command)
    # A flag with no value must not swallow the word that keeps git from the working tree.
    for command in ("diff -n '' --cached", "diff v1 v1 --exclude", "ls-files -x '' -- -m"):
        check(tmp_path, f"git {command} | xargs cat")
    assert not (tmp_path / "ran").exists()
    run("git diff", tmp_path)
    assert (tmp_path / "ran").exists()


def test_a_git_in_the_workspace_is_not_the_one_that_is_asked(tmp_path, monkeypatch):
    laid_out(f"{HISTORY}printf '#!/bin/sh\\ntouch ran' > git; chmod +x git", tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert check(tmp_path, "git log -p").rule == "path.reached"
    assert not (tmp_path / "ran").exists()


def test_another_repository_s_settings_may_start_programs(tmp_path):
    nested = "git init -q a; git init -q b; git -C b config core.fsmonitor x; git init -q --bare c"
    laid_out(f"git init -q; git config core.pager less; {nested}", tmp_path)
    rules = [check(tmp_path, f"git -C {name} status").rule for name in ".abc"]
    assert rules == ["auto.read_only_commands"] * 2 + ["shell.git_settings"] * 2


MONITOR = "config core.fsmonitor $PROGRAM"


@pytest.mark.parametrize(
    ("layout", "starts"),
    [
        (f"git {MONITOR}; mv .git x; echo 'gitdir: x' > .git", True),
        (f"cp -r .git x; git -C x {MONITOR}; echo ../x > .git/commondir", True),
        (f"git {MONITOR}; git config core.worktree $PWD; cp -r .git/* .; rm .git/HEAD", True),
        ("mkdir -p .git/hooks; cp $PROGRAM .git/hooks/post-index-change", True),
        ("mkdir h; cp $PROGRAM h/post-index-change; git config core.hooksPath h", True),
        (f"git clone -q . s; git add s; git -C s {MONITOR}", True),
        ("mkdir h; cp $PROGRAM h/pre-commit; git config core.hooksPath h", False),
        ("git clone -q . s; git add s", False),
        ("cd ..; rm -rf a; git commit -qm a --allow-empty; git worktree add -q a", False),
    ],
)
def test_a_read_of_another_repository_asks_just_if_git_starts_its_program(tmp_path, layout, starts):
    (program := tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    nested = "git init -q a; cd a; echo 1 > f; git add f; git commit -qm a; touch -t 200101010000 f"
    own = "git init -q; git config core.pager less"
    laid_out(f"PROGRAM={program}; {own}; {nested}; {layout}; rm -f {tmp_path}/ran", tmp_path)
    rule = check(tmp_path, "git -C a status").rule
    run("git -C a status", tmp_path)
    assert (tmp_path / "ran").exists() == starts
    assert rule == ("shell.git_settings" if starts else "auto.read_only_commands")


def test_the_kernel_answers_for_a_confined_search(tree):
    assert check(tree, "grep -r x .", confined=True).allowed


def test_no_rule_for_the_command_waives_the_question_but_an_exception_does(tree):
    assert check(tree, "grep -r x", {"allow": ["shell(grep *)"]}).verdict == "ask"
    assert check(tree, "grep -r x conf", {"paths": {"exceptions": ["conf/*.json"]}}).allowed
    guards = [CommandClassifier(), PathSandbox(tree)]
    assert judge([Run("grep -r x")], guards).rule == "path.reached"


@pytest.mark.parametrize(
    "policy",
    [{"paths": {"deny": ["deep/"]}}, {"deny": ["read(src/deep/**)"]}, {"ask": ["read(b.py)"]}],
)
def test_the_operator_s_own_patterns_count(tree, policy):
    offered = re.search(r"write `(.*)`", check(tree, "grep -r x src", policy).reason)[1]
    assert check(tree, offered, policy).allowed


def test_links(tmp_path):
    (folder := tmp_path / "work").mkdir()
    links = "mkdir soft hard out; ln -s ../.env soft/a; ln .env hard/a; ln -s ../../far out/a"
    laid_out(f"{TREE}{links}; ln -s . soft/loop; echo x={SECRET} > ../far", folder)
    for command in ("grep -r", "grep -R", "rg -L"):
        for name in ("soft", "hard", "out"):
            asks_just_if_it_shows(folder, f"{command} x {name}")
    laid_out("ln -s ../conf clean/a", folder)
    assert not asks_just_if_it_shows(folder, "find clean ! -type d | xargs grep -r x").allowed


def test_an_ignore_file_can_bring_a_hidden_file_back(tmp_path):
    laid_out(TREE, tmp_path)
    assert check(tmp_path, "echo '!.env' > .ignore; rg x").verdict == "ask"
    assert not asks_just_if_it_shows(laid_out("echo '!.env' > .ignore", tmp_path), "rg x").allowed
    laid_out("rm -rf .ignore .git", tmp_path)
    assert not asks_just_if_it_shows(tmp_path, "rg x").allowed


def test_what_is_too_large_to_look_through_asks(tree, history, monkeypatch):
    monkeypatch.setattr(folders, "MAX_NAMES", 2)
    assert check(tree, "grep -r x src").rule == "path.too_many"

    def too_slow(words, **keys):
        raise subprocess.TimeoutExpired(words, repository.SECONDS)

    monkeypatch.setattr(subprocess, "run", too_slow)
    assert check(history, "git show").rule == "path.too_many"


@pytest.mark.parametrize(
    ("dialect", "command", "verdict"),
    [
        ("cmd", "findstr /s x *", "ask"),
        ("cmd", "findstr /s x *.py", "allow"),
        ("cmd", r"findstr /s x src\*", "allow"),
        ("cmd", "dir /s /b", "allow"),
        ("powershell", "gci -Recurse | Select-String x", "ask"),
        ("powershell", "gci -r -File | % { gc $_ }", "ask"),
        ("powershell", "gci src -Recurse | Select-String x", "allow"),
        ("powershell", "gci -Recurse", "allow"),
    ],
)
def test_the_windows_shells(tmp_path, dialect, command, verdict):
    laid_out("mkdir -p src a/b; touch src/a.py a/b/.env", tmp_path)
    assert check(tmp_path, command, dialect=dialect).verdict == verdict


def test_cmd_would_run_a_file_of_the_program_s_name(tmp_path):
    assert check(tmp_path, "git status", dialect="cmd").allowed
    (tmp_path / "Git.BAT").touch()
    assert check(tmp_path, "git status", dialect="cmd").rule == "shell.local_program"


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        ({}, "ask"),
        ({"glob": "*.py,*.txt"}, "allow"),
        ({"type": "py"}, "allow"),
        ({"path": "src"}, "allow"),
        ({"glob": "!{.env,credentials.json}"}, "allow"),
        ({"glob": "*.py *.json"}, "ask"),
    ],
)
def test_an_agent_s_search_tool(tmp_path, given, verdict):
    laid_out(f"{TREE}rm .gitignore", tmp_path)
    gate = Gate(Policy.preset("coding", workspace=tmp_path))
    arguments = claude_tools.judged("Grep", {"pattern": "x", **given}, str(tmp_path))
    decision = gate.check("Grep", arguments, spec=claude_tools.SPECS["Grep"])
    assert decision.verdict == verdict
    assert given or "`!{.env,credentials.json}`" in decision.reason


@pytest.mark.parametrize(
    ("tool", "given", "verdict"),
    [
        ("git_show", {"revision": "HEAD"}, "allow"),
        ("git_show", {"revision": "HEAD~1"}, "ask"),
        ("git_show", {"revision": "HEAD:src/a.py"}, "allow"),
        ("git_diff", {"target": "v1"}, "ask"),
        ("git_diff_unstaged", {}, "allow"),
        ("git_diff_staged", {}, "allow"),
    ],
)
def test_the_git_server_s_tools(history, tool, given, verdict):
    gate = Gate(Policy.preset("coding", workspace=history))
    arguments, spec = tools_of("git")[tool].judged({"repo_path": ".", **given}, gate.paths)
    assert gate.check(tool, arguments, spec=spec).verdict == verdict
