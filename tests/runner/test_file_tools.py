import os
import re

import pytest

from agentguard import Blocked, InputTooLarge
from agentguard.approval import Answer
from agentguard.runner import files, folders
from agentguard.runner.text import PAGE
from tests.support import Person, python


def test_the_tools_need_no_framework(project):
    code = """
import sys
sys.modules["pydantic_ai"] = sys.modules["httpx2"] = None
from agentguard import Gate, Policy
from agentguard.runner.tools import guarded_tools
print(*guarded_tools(Gate(Policy())))
"""
    names = "read_file write_file edit_file list_files search_files shell fetch"
    assert python("-c", code, cwd=project).stdout.strip() == names


@pytest.mark.parametrize("text", ["é line\r\n" * 9000, "x" * 50_000], ids=["lines", "one line"])
def test_pages_add_up_to_the_file(tools, project, text):
    (project / "long").write_bytes(text.encode("utf-8-sig"))
    count = int(re.search(r"\[Page 1 of (\d+)\. Call", tools["read_file"]("long"))[1])
    pages = [tools["read_file"]("long", page=n + 1).rpartition("\n[Page")[0] for n in range(count)]
    assert "".join(pages) == text
    assert max(map(len, pages)) <= PAGE
    with pytest.raises(ValueError, match=f"from 1 to {count}"):
        tools["read_file"]("long", page=count + 1)


def test_reading_from_a_line(tools, project):
    (project / "a").write_text("one\ntwo\nthree\n")
    assert tools["read_file"]("a", start_line=3) == "three\n"
    for line in (4, 10**30):
        with pytest.raises(ValueError, match="only 3 lines"):
            tools["read_file"]("a", start_line=line)


def test_what_cannot_be_read_says_why(tools, project):
    (project / "wide").write_text("text", encoding="utf-16-le")
    with pytest.raises(ValueError, match="UTF-16"):
        tools["read_file"]("wide")
    with (project / "huge").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputTooLarge, match="16 MB"):
        tools["read_file"]("huge")
    with pytest.raises(FileNotFoundError):
        tools["read_file"]("absent")
    with pytest.raises(FileNotFoundError):
        tools["search_files"]("x", "absent")


def test_no_part_of_a_key_shows_and_lines_keep_their_numbers(tools, project):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7Zq7Lm2Xv9Rt4\n" * 3
    label = "PRIVATE " + "KEY-----\n"
    (project / "notes").write_text(f"-----BEGIN {label}{body}-----END {label}last\n")
    assert "MIIE" not in tools["read_file"]("notes", start_line=3)
    assert tools["search_files"]("MIIE") == "Nothing matches."
    assert tools["search_files"]("last") == "notes:6: last"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\nb\nc\n", "b\n", "x\ny\n", b"a\nx\ny\nc\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\nc\r\n", "b", "x\ny", b"a\r\nx\ny\nc\r\n"),
        (b"\xef\xbb\xbfa\rb", "a", "é", b"\xef\xbb\xbf\xc3\xa9\rb"),
        (b"caf\xe9 = 1\n", "1", "2", b"caf\xe9 = 2\n"),
    ],
)
def test_an_edit_changes_nothing_else(tools, project, before, old, new, after):
    (file := project / "f").write_bytes(before)
    file.chmod(0o750)
    tools["edit_file"]("f", old, new)
    assert file.read_bytes() == after
    assert file.stat().st_mode & 0o777 == 0o750
    assert os.listdir(project) == ["f"]


@pytest.mark.parametrize(
    ("old", "why"), [("", "empty"), ("b", "is not in"), ("aa", "more than once")]
)
def test_an_edit_must_fit_one_place(tools, project, old, why):
    (project / "f").write_text("aaa")
    with pytest.raises(ValueError, match=why):
        tools["edit_file"]("f", old, "x")
    assert (project / "f").read_text() == "aaa"


def test_a_failed_write_loses_nothing(tools, project, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    (project / "f").write_text("precious")
    with pytest.raises(ValueError, match="surrogate"):
        tools["write_file"]("f", "\ud800")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        tools["edit_file"]("f", "precious", "new")
    assert (project / "f").read_text() == "precious"
    assert os.listdir(project) == ["f"]


def test_writing_makes_folders_follows_links_and_honours_exceptions(tools_for, project):
    (project / "secrets").mkdir()
    tools = tools_for(paths={"deny": ["secrets/"], "exceptions": ["secrets/README.md"]})
    tools["write_file"]("a/b/c.txt", "one")
    (project / "link").symlink_to("a/b/c.txt")
    tools["write_file"]("link", "two")
    assert (project / "link").is_symlink() and (project / "a/b/c.txt").read_text() == "two"
    tools["write_file"]("secrets/README.md", "three")
    assert (project / "secrets/README.md").read_text() == "three"
    for path in ("secrets/key", "../outside", ".git/hooks/pre-commit"):
        with pytest.raises(Blocked):
            tools["write_file"](path, "")


@pytest.mark.parametrize("keys", [{"deny": ["write(.*)"]}, {"paths": {"read_only": ["*.tmp"]}}])
def test_rules_on_other_names_do_not_stop_a_write(tools_for, project, keys):
    tools_for(**keys)["write_file"]("sub/a.txt", "one")
    assert [path.read_text() for path in (project / "sub").iterdir()] == ["one"]


def test_search_and_listing_pass_over_what_may_not_be_read(tools_for, project):
    for name in ("src/a.py", "b.md", ".env", "denied/c", "asked/d", "node_modules/e", "../out/f"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes(b"first\r\nneedle\r\n")
    (project / "binary").write_bytes(b"needle\0")
    (project / "file link").symlink_to("../out/f")
    (project / "folder link").symlink_to("../out")
    os.mkfifo(project / "pipe")
    tools = tools_for(deny=["read(denied/**)"], ask=["read(asked/**)"])
    note = "[Passed over: 1 that each need approval, 1 that link out of the folder.]"
    assert tools["search_files"]("^needle$") == f"b.md:2: needle\nsrc/a.py:2: needle\n{note}"
    for glob in ("*.py", "src/**/*.py", "**/a.py"):
        assert tools["search_files"]("(?i)NEEDLE", glob=glob) == "src/a.py:2: needle"
    assert tools["search_files"]("needle", "node_modules") == "node_modules/e:2: needle"
    assert tools["search_files"]("needle", "b.md") == "b.md:2: needle"
    assert tools["list_files"](recursive=True) == f"b.md\nbinary\nsrc/a.py\n{note}"
    assert "src/" in tools["list_files"]().split("\n")


@pytest.mark.parametrize("mode", ["always_ask", "plan"])
def test_an_approved_search_finds_ordinary_files(tools_for, project, mode):
    for name in ("a", "b"):
        (project / name).write_text("needle")
    tools = tools_for(mode=mode, approver=Person(Answer.ONCE), deny=["read(b)"])
    if mode == "plan":
        step = {"tool": "search_files", "arguments": {"pattern": "needle"}}
        tools_for.gate.current_session.propose([step])
    assert tools["search_files"]("needle") == "a:1: needle"


@pytest.mark.parametrize(
    "keys", [{"mode": "always_ask"}, {"tools": {"search_files": {"verdict": "ask"}}}]
)
def test_an_approved_search_does_not_cover_a_file_with_its_own_ask(tools_for, project, keys):
    for name in ("a", "b"):
        (project / name).write_text("needle")
    tools = tools_for(approver=Person(Answer.ONCE), ask=["read(b)"], **keys)
    assert tools["search_files"]("needle") == (
        "a:1: needle\n[Passed over: 1 that each need approval.]"
    )


def test_a_search_follows_only_links_that_stay_in_its_folder(tools, project):
    (project / "docs").mkdir()
    for name in ("docs/a", "docs2"):
        (project / name).write_text("needle")
    (project / "docs/in").symlink_to("a")
    (project / "docs/out").symlink_to("../docs2")
    assert tools["search_files"]("needle", "docs").split("\n") == [
        "docs/a:1: needle",
        "docs/in:1: needle",
        "[Passed over: 1 that link out of the folder.]",
    ]


def test_a_search_says_what_was_too_large(tools, project, monkeypatch):
    (project / "f").write_text("needle")
    monkeypatch.setattr(files, "MAX_BYTES", 3)
    assert tools["search_files"]("needle") == "[Passed over: 1 that are too large.]"


@pytest.mark.parametrize("redacting", [True, False])
def test_a_policys_secret_can_be_neither_cut_in_two_nor_guessed(
    tools_for, project, monkeypatch, redacting
):
    monkeypatch.setenv("PHRASE", value := "plum-tree-by-the-old-mill")
    secrets = {"db": {"source": "env:PHRASE", "tools": ["fetch"]}}
    tools = tools_for(secrets=secrets, redaction={"results": redacting})
    (project / "line").write_text("x " * 145 + value)
    (project / "pages").write_text("y " * (PAGE // 2 - 5) + value)
    assert "plum" not in tools["search_files"]("x x") + tools["read_file"]("pages")
    assert tools["search_files"]("plum-t") == "Nothing matches."


def test_no_pattern_hangs_a_search(tools, project):
    (project / "f").write_text("a" * 5000 + "!")
    assert tools["search_files"]("^(a+)+$") == "Nothing matches."
    for pattern, why in [("(", "unclosed"), ("(?=a)", "look-around"), ("(a{999}){999}", "size")]:
        with pytest.raises(ValueError, match=why):
            tools["search_files"](pattern)


def test_a_search_that_is_cut_short_says_so(tools, project, monkeypatch):
    (project / "f").write_text("a\n" * 6000)
    assert tools["search_files"]("a").startswith("[Only the first 5,000")
    monkeypatch.setattr(folders, "MAX_SECONDS", -1)
    assert tools["search_files"]("a").startswith("[Given up")


def test_listing_and_search_honour_gitignore_unless_the_path_names_what_it_lists(tools, project):
    for name in ("app.py", "dist/app.js", "src/a.log", "src/keep.log"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("needle\n")
    (project / ".gitignore").write_text("dist/\n*.log\n")
    (project / "src/.gitignore").write_text("!keep.log\n")
    assert tools["search_files"]("needle") == "app.py:1: needle\nsrc/keep.log:1: needle"
    listed = tools["list_files"](recursive=True).split("\n")
    assert listed == [".gitignore", "app.py", "src/.gitignore", "src/keep.log"]
    assert tools["search_files"]("needle", "dist") == "dist/app.js:1: needle"
    assert tools["search_files"]("needle", "src/a.log") == "src/a.log:1: needle"


@pytest.mark.parametrize(
    ("codec", "mark", "word"),
    [
        ("latin-1", "", "café"),
        ("cp1252", "", "Größe “Übung”"),
        ("cp1251", "", "привет мир"),
        ("cp932", "", "こんにちは世界"),
        ("gbk", "", "你好世界欢迎使用"),
        ("utf-8", "", "<meta charset=latin1> é"),
        ("utf-8", "\ufeff", "é"),
        ("utf-16-le", "\ufeff", "é"),
        ("utf-16-be", "\ufeff", "é"),
    ],
)
def test_a_file_keeps_its_encoding(tools, project, codec, mark, word):
    text = f"{word}\r\nsize = 1\r\n"
    (file := project / "f").write_bytes((mark + text).encode(codec))
    assert tools["read_file"]("f") == text
    assert tools["search_files"](word) == f"f:1: {word}"
    tools["write_file"]("f", text * 2)
    assert file.read_bytes() == (mark + text * 2).encode(codec)
    tools["edit_file"]("f", f"1\n{word}", word)
    assert file.read_bytes() == f"{mark}{word}\r\nsize = {text}".encode(codec)


def test_what_an_encoding_cannot_hold_is_refused(tools, project):
    (file := project / "f").write_bytes(b"caf\xe9\n")
    for tool, *arguments in (("write_file", "世"), ("edit_file", "caf", "世")):
        with pytest.raises(ValueError, match=r"windows-1252.*u4e16"):
            tools[tool]("f", *arguments)
    assert file.read_bytes() == b"caf\xe9\n"


@pytest.mark.parametrize(
    "data", ["needle".encode("utf-32"), "needle".encode("utf-16-be"), b"\xef\xbb\xbfneedle \xe9"]
)
def test_a_search_says_what_it_could_not_decode(tools, project, data):
    (project / "f").write_bytes(data)
    assert tools["search_files"]("needle") == "[Passed over: 1 that cannot be decoded.]"
    with pytest.raises(ValueError, match="iconv"):
        tools["edit_file"]("f", "needle", "x")
