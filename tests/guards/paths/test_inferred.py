"""Verdicts on the paths that commands imply."""

import os
import random
import shutil
import subprocess

import pytest

from agentguard import PathSandbox, Read, Write
from agentguard.guards.paths import trees
from tests.guards.paths.conftest import plant


def outcome(box, kind, path, **flags):
    found = box.judge(kind(path, inferred=True, **flags))
    return found and f"{found.verdict} {found.rule.removeprefix('path.')}"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("../outside/file", "ask outside"),
        ("C:\\Windows\\win.ini", "ask outside"),
        ("\\\\server\\share", "ask outside"),
        ("~/.ssh/id_rsa", "deny protected"),
        ("C:\\Users\\me\\.ssh\\config", "deny protected"),
        ("/proc/self/environ", "deny protected"),
        ("/proc/self/cwd/README.md", "ask unknown"),
        ("/dev/null", None),
        ("/dev/stderr", None),
        ("src\\app.py", None),
    ],
)
def test_single_paths(box, path, expected):
    assert outcome(box, Read, path) == expected


def test_the_outside_setting(ws, box):
    assert box.judge(Read("../x", inferred=True)).waivable
    assert box.judge(Read("$X", inferred=True, unknown=True)).waivable
    strict = PathSandbox(ws, outside="deny")
    assert outcome(strict, Read, "../x") == "deny outside"
    assert outcome(strict, Read, "$X", unknown=True) == "deny unknown"


@pytest.mark.parametrize("path", ['"$DIR"/.env', "$HOME/.ssh/x", "%APP%\\.env", "$(pwd)/.e*"])
def test_an_unknown_path_that_names_a_secret(box, path):
    assert outcome(box, Read, path, unknown=True) == "deny protected"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.md", None),
        ("src/*", None),
        ("config/*", None),
        ("*.json", None),
        (".git*", None),
        (".env.ex*", None),
        (".e*", "deny protected"),
        (".*", "deny protected"),
        (".[[=e=]]nv", "deny protected"),
        ("*/.[a-f]n?.l*", "deny protected"),
        ("src/.e*", "deny protected"),
        ("src\\.e*", "deny protected"),
        ("src/id_*", "deny protected"),
        ("src/*.key", "deny protected"),
        ("~/.s*/*", "deny protected"),
        ("s*/t*", "deny denied"),
        ("../out*/*", "ask outside"),
        ("../nothing*", "ask outside"),
        (".?/outside/file", "ask outside"),
        ("[[:nonsense:]]", "ask unknown"),
    ],
)
def test_patterns(box, pattern, expected):
    assert outcome(box, Read, pattern, glob=True) == expected


def test_a_star_passes_over_dot_files_but_not_over_links(ws):
    box = PathSandbox(ws)
    assert outcome(box, Read, "*", glob=True) is None
    plant(ws, "innocent -> .env")
    assert outcome(box, Read, "*", glob=True) == "deny protected"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_expansion_agrees_with_bash(tmp_path):
    rng = random.Random(3)
    files = ["a", "b", "ab", ".a", "a.b", "B", "1", "a-"]
    plant(tmp_path, *files, *(f"{d}/{f}" for d in ("ba", ".b", "bb/ba") for f in files))
    pieces = [*"ab.**?", "[ab]", "[!a]", "[^b]", "[a-c]", "[[:digit:]]", "[]a]", "[a-]", "**"]
    patterns = [
        "/".join("".join(rng.choices(pieces, k=rng.randint(1, 3))) for _ in range(depth))
        for depth in rng.choices([1, 2, 3], k=1500)
    ]
    # Whether a pattern can match `..` depends on the version of bash, and `**` on its options.
    patterns = [
        p
        for p in patterns
        if not any(n[:2] in ("..", ".*", ".?", ".[") or n in (".", "**") for n in p.split("/"))
    ]
    script = "".join(f"for f in {p}; do [ -e $f ] && echo -n $f ''; done; echo\n" for p in patterns)
    lines = subprocess.run(
        ["bash", "-O", "nullglob"],
        input=script,
        cwd=tmp_path,
        env={"LC_ALL": "C", "PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    ).stdout.splitlines()
    assert sum(map(bool, lines)) > 200
    for pattern, line in zip(patterns, lines, strict=True):
        expected = sorted(f"{tmp_path}/{name}" for name in line.split())
        assert trees.expand(pattern, str(tmp_path), parents=False) == expected, pattern


@pytest.mark.parametrize(
    ("kind", "path", "expected"),
    [
        (Write, "build", None),
        (Write, "missing", None),
        (Write, ".venv", None),
        (Write, "node_modules", None),
        (Write, "node_modules/tls", None),
        (Read, "vendor", None),
        (Write, ".git", "deny write_protected"),
        (Write, ".claude", "deny write_protected"),
        (Write, "config", "deny protected"),
        (Read, "config", "deny protected"),
        (Read, "linked", "deny protected"),
        (Write, "linked", None),
        (Write, "state", "deny guard_file"),
        (Write, "..", "deny guard_file"),
        (Write, "third", "deny read_only"),
        (Write, "app", "deny denied"),
        (Write, "clone", "ask write_protected"),
        (Read, "~", "deny protected"),
        (Write, "../outside", "ask outside"),
    ],
)
def test_whole_trees(ws, box, kind, path, expected):
    plant(ws, ".venv/lib/site-packages/certifi/cacert.pem", "node_modules/tls/test/server.key")
    plant(ws, "third/vendor/x", "clone/.git/config", "linked/l -> ../.env", "app/venv/secrets/x")
    assert outcome(box, kind, path, recursive=True) == expected


def test_the_workspace_as_a_whole(ws, box):
    assert outcome(box, Read, ".", recursive=True).startswith("deny")
    assert outcome(box, Write, ".") is None
    plant(ws, "clone/.git/config")
    assert outcome(PathSandbox(ws / "clone"), Write, ".", recursive=True) == "deny write_protected"


def test_a_link_on_the_way_to_a_guard_file_stays(ws):
    plant(ws, "current -> state")
    box = PathSandbox(ws, protect=[ws / "current/audit.jsonl"])
    assert outcome(box, Write, "current") == "deny guard_file"


def test_past_the_bounds(ws, box, monkeypatch):
    plant(ws, *(f"many/{folder}/{n}" for folder in "abc" for n in range(8)))
    monkeypatch.setattr(trees, "MAX_ENTRIES", 20)
    assert outcome(box, Read, "many/*/*", glob=True) == "deny too_many"
    assert outcome(box, Write, "many/a", recursive=True) is None
    assert outcome(box, Write, "many/*", recursive=True, glob=True) == "ask too_many"
    assert not box.judge(Write("many", recursive=True, inferred=True)).waivable
    assert box.judge(Write("many", recursive=True)).verdict == "deny"


def test_a_pattern_with_too_many_wildcards(box):
    assert outcome(box, Read, "[[." * 1300, glob=True) == "deny too_many"
    assert outcome(box, Read, "[[." * 1300, unknown=True) == "ask unknown"
