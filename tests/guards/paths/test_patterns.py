import os
import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentguard import PolicyError
from agentguard.guards.paths.patterns import PathPatterns, escape
from tests.guards.paths.conftest import plant

ROOT = "/srv/tmp/project"


@pytest.mark.parametrize(
    ("pattern", "matches", "spares"),
    [
        ("sec/", ["sec", "a/sec/b", "SEC/x", "new\nline/sec/x", "/other/sec/x"], ["secs"]),
        ("sec/**", ["sec/a", "sec/a/b"], ["sec", "a/sec/b"]),
        ("a/**/b", ["a/b", "a/x/y/b/c", "a/\n/b"], ["x/a/b"]),
        ("./a", ["a/b"], ["b/a", "/a"]),
        ("/build", ["build/x", "/build/x"], ["a/build"]),
        ("//build", ["/build/x"], ["build/x"]),
        (f"{ROOT}/a", ["a/b"], ["b"]),
        ("../shared/*.db", ["/srv/tmp/shared/a.db"], ["shared/a.db"]),
        ("~/notes", ["/home/me/notes/a"], ["notes"]),
        ("~$*", ["a/~$report.doc"], ["report.doc"]),
        ("sec\\keys\\", ["sec/keys/a"], ["sec"]),
        (".\\sec", ["sec"], ["a/sec"]),
        (" a//b/./c\r\n", ["a/b/c"], ["a/b"]),
        ("\\#a", ["b/#a"], ["a"]),
        ("\\!a", ["b/!a"], ["a"]),
        ("my\\ file", ["my file"], ["my/file"]),
        ("tmp/", ["tmp/x"], ["x"]),
        ("[[:digit:]]*", ["1a"], ["a1"]),
        ("caf\u00e9", ["CAFE\u0301"], ["cafe"]),
        (".", ["a", ROOT], [f"{ROOT}2"]),
    ],
)
def test_what_a_pattern_means(monkeypatch, pattern, matches, spares):
    monkeypatch.setenv("HOME", "/home/me")
    patterns = PathPatterns([pattern], ROOT)
    assert [p for p in matches + spares if patterns.matches(os.path.join(ROOT, p))] == matches


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("!a", "exceptions"),
        (" ", "empty"),
        ("# keys", "comment"),
        ("*.{pem,key}", "braces"),
        ("a, b", "list"),
        ("a\nb", "control"),
        ("sec\\*.txt", "backslash"),
        ("a[b", "never closed"),
        ("[[:vowel:]]", "not a class"),
        ("$HOME/x", "variable"),
        ("%APPDATA%\\x", "variable"),
        ("'a'", "quotes"),
        ("C:\\keys", "Windows"),
        ("~bob/x", "home"),
        ("*/../a", "after a wildcard"),
        (7, "is text"),
    ],
)
def test_a_pattern_that_would_miss_is_an_error(pattern, cause):
    with pytest.raises(PolicyError, match=cause):
        PathPatterns([pattern], ROOT)


def test_one_string_is_one_pattern():
    assert not PathPatterns("sec", ROOT).matches(f"{ROOT}/s")
    assert PathPatterns("sec", ROOT).matches(f"{ROOT}/sec")


def test_grants_are_read_narrowly(ws):
    def grants(pattern, path):
        return PathPatterns([pattern], ws, grants=True).matches(os.path.join(ws, path))

    plant(ws, "usr/", "docs -> ../outside")
    assert grants("*.md", "a/b.md") and not grants("*.md", "/other/b.md")
    assert grants("/**", "a") and not grants("/**", "/etc/hosts")
    assert grants("/usr", "usr/x") and not grants("/usr", "/usr/x")
    assert grants("/dev/x", "/dev/x") and not grants("/dev/x", "dev/x")
    assert not grants("docs/**", ws.parent / "outside/file")


NAME = st.text("ab*?[]!^\\{},#$%~ '\n-:.", min_size=1, max_size=8).filter(lambda n: n.strip("."))


@given(NAME, NAME, st.sampled_from([ROOT, "/elsewhere"]))
def test_escape_matches_one_place(name, other, folder):
    patterns = PathPatterns([escape(f"{folder}/{name}", ROOT)], ROOT, grants=True)
    assert patterns.matches(f"{folder}/{name}") and patterns.matches(f"{folder}/{name}/x")
    assert patterns.matches(f"{folder}/{other}") == (name == other)
    assert not patterns.matches(f"{ROOT}/x/{name}")
    assert not patterns.matches(f"/{name}")


def test_patterns_that_would_make_a_regex_backtrack():
    assert not PathPatterns(["*a" * 30 + "*b"], ROOT).matches(f"{ROOT}/b{'a' * 250}")
    assert not PathPatterns(["**/a/" * 30 + "b"], ROOT).matches(f"{ROOT}/b{'/a' * 1000}")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_agreement_with_git(tmp_path):
    rng, ignored = random.Random(11), 0
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q", tmp_path], env=environment, check=True)
    names = ["a", "b", "ab", "A", ".a", "a.b", "a b", "1", "b\na"]
    # All are folders: unlike git, a pattern that ends in `/` also matches a file.
    paths = sorted({"/".join(rng.choices(names, k=rng.randint(1, 4))) for _ in range(300)})
    plant(tmp_path, *(path + "/" for path in paths))
    pieces = ["a", "b", "a", "b", "A", ".a", "*", "?", "[ab]", "[!a]", "[a-c]", "[[:digit:]]"]

    def some_pattern():
        parts = [
            "".join(rng.choices(pieces, k=rng.randint(1, 3))) for _ in range(rng.randint(1, 3))
        ]
        parts = [part.replace("**", "*").replace("**", "*") for part in parts]
        if rng.random() < 0.4:
            parts.insert(rng.randint(0, len(parts)), "**")
        return rng.choice(["", "", "/"]) + "/".join(parts) + rng.choice(["", "", "/"])

    for _ in range(400):
        patterns = [some_pattern() for _ in range(rng.randint(1, 4))]
        (tmp_path / ".gitignore").write_text("\n".join(patterns))
        answer = subprocess.run(
            ["git", "-c", "core.ignorecase=false", "check-ignore", "-z", "--stdin"],
            input="\0".join(paths),
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        ).stdout.split("\0")[:-1]
        anchored = ["." + p if p[0] == "/" else p for p in patterns]
        ours = PathPatterns(anchored, tmp_path, ignore_case=False)
        assert [p for p in paths if ours.matches(f"{tmp_path}/{p}")] == answer, patterns
        ignored += len(answer)
    assert 5_000 < ignored < 60_000
