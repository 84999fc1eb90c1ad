import os
import random
import shutil
import subprocess

import pytest

from agentguard import Blocked, Gate, PathSandbox, Policy, PolicyError, ToolSpec, Write
from agentguard.guards.paths.gitignore import GitIgnores
from tests.guards.paths.conftest import plant


def sandbox(ws, text, **settings):
    (ws / ".agentignore").write_bytes(text if isinstance(text, bytes) else text.encode())
    return PathSandbox(ws, ignore_files=[".agentignore"], **settings)


@pytest.mark.parametrize(
    ("text", "path", "denied"),
    [
        ("secrets/", "secrets/token", True),
        ("secrets/", "secrets", True),
        ("secrets/", "a/b/SECRETS/new", True),
        ("secrets/", "a\u00a0b/secrets/x", True),
        ("/secrets", "src/secrets", False),
        ("./secrets", "secrets/token", True),
        ("  secrets/  ", "secrets/token", True),
        ("\ufeffsecrets/\r\nbuild/\r\n", "secrets/token", True),
        ("build/\rsecrets\u200b/", "secrets/token", True),
        ("# secrets/, and more", "secrets/token", False),
        ("secrets/*\n!secrets/README.md", "secrets/README.md", False),
        ("secrets/*\n!secrets/README.md", "secrets/readme.md", True),
        ("secrets/\n!*.md", "secrets/README.md", True),
        ("!.env", ".env", True),
        ("caf\u00e9/", "cafe\u0301/menu", True),
        ("*.csv", "\udcff/a.csv", True),
        ("\\#draft", "#draft", True),
        ("*a*a*a*a*a*a*a*a*b", "a" * 200, False),
    ],
)
def test_what_an_ignore_file_denies(ws, text, path, denied):
    box = sandbox(ws, text)
    assert [box.check(path, access).allowed for access in ("read", "write")] == [not denied] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\ndata\\raw", "Line 2 .* backslash"),
        ("*.{csv,tsv}", "braces"),
        ("data/ # customers", "comment"),
        ("[[:digit:]].key", "inside brackets"),
        ("a[b", "not a pattern"),
        ("~/notes", "paths.deny"),
        ("data/".encode("utf-16"), "not UTF-8"),
        ("data/".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_line_that_would_silently_miss_is_refused(ws, text, cause):
    with pytest.raises(PolicyError, match=cause):
        sandbox(ws, text)


def test_a_missing_ignore_file_is_refused(ws):
    with pytest.raises(PolicyError, match="there is no file"):
        PathSandbox(ws, ignore_files=[".agentignor"])


def test_the_ignore_file_cannot_be_changed_and_its_matches_cannot_be_moved_out(ws):
    plant(ws, "data/raw/a.csv", "node_modules/x/b.csv", "alias -> data/raw/a.csv")
    box = sandbox(ws, "*.csv", exceptions=[".agentignore", "open.csv"])
    assert box.check(".agentignore").allowed and box.check("open.csv").allowed
    assert box.check(".agentignore", "write").rule == "path.guard_file"
    assert box.check("alias").rule == "path.denied"
    assert box.judge(Write("node_modules", recursive=True)).rule == "path.denied"
    for old in (".agentignore", "data"):
        with pytest.raises(Blocked):
            box.rename(old, "elsewhere")


def test_patterns_start_at_the_files_folder_or_else_at_the_workspace(ws):
    (ws / "src/.agentignore").write_text("/app.py")
    (ws.parent / "home/ignore").write_text("/README.md")
    box = PathSandbox(ws, ignore_files=["src/.agentignore", "~/ignore"])
    paths = ["src/app.py", "README.md", "app.py", "src/README.md"]
    assert [box.check(path).allowed for path in paths] == [False, False, True, True]


def test_gitignores_count_from_the_repositorys_root_but_never_hide_the_top(ws):
    plant(ws, "build/a.log", "nested/.git/", "nested/b.log")
    (ws / ".gitignore").write_text("build/\n*.log\n")
    inside = GitIgnores(str(ws / "build"))
    assert inside.repository == str(ws)
    assert inside.ignores(str(ws / "build/a.log")) and not inside.ignores(str(ws / "build/out.o"))
    assert GitIgnores(str(ws)).ignores(str(ws / "build/out.o"))
    assert not GitIgnores(str(ws)).ignores(str(ws / "nested/b.log"))


def test_a_negation_that_cannot_be_read_leaves_files_unignored(ws):
    (ws / ".gitignore").write_text("*.log\n![[:alpha:]].log\n")
    assert not GitIgnores(str(ws)).ignores(str(ws / "a.log"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_gitignores_agree_with_git(tmp_path):
    chance, names = random.Random(1), ["a", "b", "a.c", "x\ny"]
    folders = ["", *(f"{a}/" for a in names), *(f"{a}/{b}/" for a in names for b in names)]
    files = [f"{folder}{name}" for folder in folders for name in ("f", "f.c")]
    plant(tmp_path, *files)
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, env=env, check=True)

    def line():
        parts = ["a", "b", "f", "*", "**", "*.c", "?", "[ab]", "[!a]", "f*"]
        middle = "/".join(chance.choices(parts, k=chance.randint(1, 3)))
        return chance.choice(["", "", "!", "/", "!/"]) + middle + chance.choice(["", "", "/"])

    for _ in range(60):
        texts = ["\n".join(line() for _ in range(count)) for count in (4, 2)]
        for name, text in zip((".gitignore", "a/.gitignore"), texts, strict=True):
            (tmp_path / name).write_text(text)
        command = ["git", "ls-files", "-z", "--others", "--exclude-standard"]
        kept = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
        ours = GitIgnores(str(tmp_path))
        left = {file for file in files if not ours.ignores(str(tmp_path / file))}
        assert left == set(kept.split("\0")) & set(files), texts


def test_a_policy_names_its_ignore_files_from_the_workspace(ws, tmp_path_factory):
    (ws / ".agentignore").write_text("data/*\n!data/README.md\n")
    file = tmp_path_factory.mktemp("settings") / "policy.toml"
    file.write_text(f"workspace = '{ws}'\n[paths]\nignore_files = ['.agentignore']\n")
    gate = Gate(Policy.load(file))
    assert gate.check("t", {"p": "data/a.csv"}, spec=ToolSpec(reads="p")).rule == "path.denied"
    assert gate.check("t", {"p": "data/README.md"}, spec=ToolSpec(reads="p")).allowed
    assert gate.check("t", {"c": "cat data/a.csv"}, spec=ToolSpec(runs="c")).rule == "path.denied"
    assert gate.paths.check(".agentignore", "write").rule == "path.guard_file"
    with pytest.raises(PolicyError, match=r"paths.*\.absent"):
        Gate(Policy(workspace=ws, paths={"ignore_files": [".absent"]}))


def test_a_central_ignore_file_keeps_its_meaning_in_a_workspace_below(ws):
    (ws / "app").mkdir()
    (ws / ".agentignore").write_text("/app/data/\n/notes\n")
    central = Policy(workspace=ws, paths={"ignore_files": [".agentignore"]})
    box = Gate(Policy(workspace=ws / "app", paths={"exceptions": ["data"]}), central=central).paths
    assert box.check("data/a.csv").rule == "path.denied"
    assert box.check("notes").allowed
