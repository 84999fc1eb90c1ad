"""Commands that search or list a tree, against the path sandbox. None is ever run."""

import pytest

from agentguard import CommandClassifier, PathSandbox, Run, judge
from agentguard.guards.paths import trees

FILES = """.env a.json top.pem src/a.py src/.cache/x/y/b.cfg src/x/y/z/.env src/x/y/z/id.pem
src/x/y/z/b.pyc conf/x/y/.vscode/tasks.json .ssh/known lib/node_modules/p/b.cfg"""


@pytest.fixture
def verdict(tmp_path):
    for name in FILES.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    guards = [CommandClassifier(), PathSandbox(tmp_path, deny=["**/b.cfg"])]
    return lambda command, dialect="bash": judge([Run(command, dialect=dialect)], guards).verdict


@pytest.mark.parametrize(
    ("dialect", "command", "expected"),
    [
        ("bash", "find src -name '*.cfg' -delete", "deny"),
        ("bash", "find src -iname '*.CFG' -exec rm {} +", "deny"),
        ("bash", "find src -name '*nv' -delete", "deny"),
        ("bash", "find . -maxdepth 1 -name '*nv' -delete", "deny"),
        ("bash", "find . -name '*.json' -delete", "deny"),
        ("bash", "cat src/**/*.cfg", "deny"),
        ("bash", "find . -maxdepth 1 -name '*.json' -delete", "allow"),
        ("bash", "find . -name '*.pyc' -delete", "allow"),
        ("bash", "find lib -name '*.cfg' -delete", "allow"),
        ("cmd", r"del /s src\*.cfg", "deny"),
        ("cmd", "del /s tasks.json", "deny"),
        ("cmd", "findstr /s x *.cfg", "deny"),
        ("cmd", r"xcopy /s src\*.cfg out", "deny"),
        ("cmd", "for /r %f in (*.cfg) do type %f", "deny"),
        ("cmd", 'forfiles /s /m *.cfg /c "cmd /c del @path"', "deny"),
        ("cmd", r"del src\*.cfg", "allow"),
        ("cmd", "del /s *.pyc", "allow"),
        ("cmd", r"del /s C:\*.tmp", "ask"),
        ("powershell", "gci -r -fi *.cfg | ri", "deny"),
        ("powershell", "ri src -Recurse -Include *.cfg", "deny"),
        ("powershell", "ri src -Recurse -Include *.pyc", "allow"),
        ("powershell", "gci -r -fi *.py | sls a", "allow"),
        ("powershell", r"ri C:\ -Recurse -Include *.tmp", "ask"),
        ("powershell", r"gci C:\ | ? Name -like *.tmp | ri", "ask"),
    ],
)
def test_a_search_reaches_any_depth(verdict, dialect, command, expected):
    assert verdict(command, dialect) == expected


def test_a_large_tree_is_at_worst_a_question(verdict, monkeypatch):
    monkeypatch.setattr(trees, "MAX_ENTRIES", 5)
    assert verdict("find . -name '*.py' -exec grep x {} +") == "allow"
    assert verdict("find . -name '*.pyc' -delete") == "ask"
    assert verdict("wc -l **/*.py") == "ask"


def test_two_stars_match_a_link_but_do_not_go_round_it(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    found = trees.expand("**/a", str(tmp_path), parents=False)
    assert found == [f"{tmp_path}/a", f"{tmp_path}/loop/a"]


def test_a_secret_file_may_be_listed_but_not_a_secret_folder(verdict):
    for command in ("ls -la .env", "ls .env* *.pem", "du -sh *", "stat src/x/y/z/id.pem"):
        assert verdict(command) == "allow", command
    for command in ("ls .ssh", "ls .ssh/*", "ls .ssh/id.pem", "ls .s*", "ls | xargs cat"):
        assert verdict(command) == "deny", command
    assert verdict("ls ../.env") == verdict("ls ../*") == "ask"
