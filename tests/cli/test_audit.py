import json
import subprocess
import sys

import pytest

from agentguard.audit import JsonlSink
from tests.audit.logs import audit, event, named, read, write
from tests.postgres_server import eventually


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTGUARD_AUDIT_KEY", raising=False)
    return tmp_path / "audit.jsonl"


def printed(*words):
    return [json.loads(line)["id"] for line in audit(*words, "--json").stdout.splitlines()]


def test_verify_prints_the_head_and_checks_against_it(log):
    write(log, range(3))
    head = read(log)[-1]["hash"]
    result = audit("verify", log, "--expect", f" {head.upper()}")
    assert (result.exit_code, result.output) == (0, f"Valid: 3 records (1 to 3).\nHead: {head}\n")
    log.write_bytes(log.read_bytes()[:-20])
    result = audit("verify", log)
    assert result.exit_code == 0
    assert "last line is torn" in result.output
    result = audit("verify", log, "--expect", head)
    assert result.exit_code == 1
    assert "cut short" in result.output
    assert audit("verify", log, "--expect", head[:8]).exit_code == 2


def test_verify_names_the_record_and_its_line(log):
    write(log, range(3))
    log.write_text(log.read_text().replace("notes/1", "notes/9"))
    result = audit("verify", log)
    assert result.exit_code == 1
    assert f"BROKEN: Record 2 was edited ({log}, line 2)." in result.output
    report = json.loads(audit("verify", log, "--json").stdout)
    assert (report["valid"], report["fault"], report["record"]) == (False, "edited", 2)


@pytest.mark.parametrize("saved", [b"key", b"key\n", b"\xef\xbb\xbfkey\r\n"])
def test_the_key_comes_from_a_file_or_the_environment(log, tmp_path, saved):
    write(log, range(3), key="key")
    (tmp_path / "key").write_bytes(saved)
    assert audit("verify", log, "--key-file", tmp_path / "key").exit_code == 0
    for key, code in [("key", 0), ("other", 1), ("", 2), (None, 2)]:
        assert audit("verify", log, env={"AGENTGUARD_AUDIT_KEY": key}).exit_code == code


@pytest.mark.parametrize("command", ["verify", "show", "tail", "export"])
@pytest.mark.parametrize("name", ["missing", "missing/too", "."])
def test_a_missing_log_is_not_an_empty_one(tmp_path, command, name):
    result = audit(command, tmp_path / name)
    assert result.exit_code == 2
    assert "no audit log" in result.output


@pytest.mark.parametrize("content", [b"hello", b"hello\n", b'{"a": 1}', b"\x1f\x8b\x08\0"])
def test_another_kind_of_file_is_not_valid(log, content):
    log.write_bytes(content)
    assert audit("verify", log).exit_code != 0


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", [0, 1, 2]),
        ("--outcome Blocked", [1]),
        ("--tool read_* --tool shell", [0, 1]),
        ("--tool shell --user u2", []),
        ("--user *", [2]),
        ("--since 2026-03-02", [1, 2]),
        ("--until 2026-03-02T02:00+02:00", [0]),
        ("--since 15m", [2]),
        ("--grep CAFÉ", [2]),
    ],
)
def test_show_filters(log, words, expected):
    sink = JsonlSink(log, max_bytes=1)
    sink.emit(event(0))
    sink.emit(event(1, tool="shell", outcome="blocked", time="2026-03-02T00:00:00.000000Z"))
    sink.emit(event(2, tool="x", user="u2", time="2999-01-01T00:00:00Z", arguments={"a": ["café"]}))
    assert printed("show", log, *words.split()) == named(expected)


def test_an_ambiguous_date_is_refused(log):
    write(log, [0])
    result = audit("show", log, "--since", "01/02/2026")
    assert result.exit_code == 2
    assert "2026-03-01" in result.output


def test_show_prints_one_harmless_line_for_each_record(log):
    text = "\x1b[2J\r\n\u202e\x9b\ud800"
    keys = ("time", "kind", "outcome", "tool", "agent", "reason", "error")
    sink = JsonlSink(log)
    sink.emit(event(0, outcome="blocked", rule="path.protected", reason="It is protected."))
    sink.emit(event(1, arguments={text: text * 1000}, **dict.fromkeys(keys, text)))
    first, second, end = audit("show", log).stdout.split("\n")
    assert first == (
        '     1 2026-03-01 12:00:00Z decision blocked   read_file {"path": "notes/0.txt"}'
        "  rule=path.protected  reason=It is protected."
    )
    assert (second.isprintable(), len(second) < 1000, end) == (True, True, "")
    assert "\\x1b[2J" in second


def test_show_goes_on_past_damage_and_says_so(log):
    write(log, range(2))
    first, second = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(first + b"\xff[1\n" + second + second[:30])
    result = audit("show", log)
    assert len(result.stdout.splitlines()) == 2
    assert "line 2" in result.stderr
    assert "torn" in result.stderr


@pytest.mark.parametrize("max_bytes", [200_000, 1 << 30])
def test_tail_reaches_back_as_far_as_it_must(log, max_bytes):
    write(log, range(8000), max_bytes=max_bytes)
    assert printed("tail", log) == named(range(7990, 8000))
    assert printed("tail", log, "-n", "0") == []
    assert printed("tail", log, "-n", "6000") == named(range(2000, 8000))
    assert printed("tail", log, "--grep", "notes/3.txt") == ["e3"]


def test_tail_follows_through_rotations(log, tmp_path):
    def seen():
        return [json.loads(line)["id"] for line in output.read_text().split("\n")[:-1]]

    write(log, range(3))
    output = tmp_path / "output"
    command = [sys.executable, "-m", "agentguard", "audit", "tail", log, "-fn1", "--json"]
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        try:
            eventually(seen)
            for start in (3, 23):
                write(log, range(start, start + 20), max_bytes=1000)
                eventually(lambda start=start: f"e{start + 19}" in seen())
        finally:
            process.kill()
    assert seen() == named(range(2, 43))


@pytest.mark.parametrize("command", ["show", "tail", "export", "replay --policy p.toml"])
@pytest.mark.parametrize("content", [b"hello", b"a\nb\n", b'{"a": 1}\n', b"\x1f\x8b\x08\0"])
def test_another_kind_of_file_is_not_read_as_a_quiet_log(log, command, content):
    log.write_bytes(content)
    result = audit(*command.split(), log)
    assert (result.exit_code, "not an audit log" in result.stderr) == (2, True)


def test_an_empty_log_is_a_log(log):
    write(log, [])
    result = audit("show", log)
    assert (result.exit_code, result.output) == (0, "")


@pytest.mark.parametrize("command", ["show", "verify", "forward --to tcp://127.0.0.1:0"])
def test_a_url_for_a_log_is_refused_and_not_quoted(command):
    result = audit(*command.split(), "postgresql://me:Zq7@127.0.0.1/db")
    assert (result.exit_code, "not a URL" in result.output) == (2, True)
    assert "Zq7" not in result.output


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("--verdict denied", 2, "allow, ask, deny"),
        ("--outcome denied", 0, "blocked"),
        ("--kind decisions", 0, "decision, result"),
    ],
)
def test_a_misspelt_word_is_answered_with_the_valid_ones(log, words, code, said):
    write(log, [0])
    result = audit("show", log, *words.split())
    assert (result.exit_code, said in result.stderr) == (code, True)
    assert not audit("show", log, "--verdict", "A*", "--kind", "log", "--outcome", "ok").stderr


def test_grep_reaches_into_arguments_of_any_depth(log):
    JsonlSink(log).emit(event(0, arguments={"a": json.loads("[" * 600 + '"needle"' + "]" * 600)}))
    assert printed("show", log, "--grep", "needle") == ["e0"]
