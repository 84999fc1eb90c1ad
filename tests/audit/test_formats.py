import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentguard import Blocked, Gate, Policy, ToolSpec, __version__
from agentguard.audit import MemorySink
from agentguard.audit.formats import MIN_SIZE, export
from tests.audit.logs import event

BLOCKED = event(
    1,
    tool="shell",
    arguments={"command": "curl https://example.com/?a=b"},
    actions=[
        {"type": "run", "target": "curl https://example.com/?a=b"},
        {"type": "fetch", "target": "GET https://example.com/?a=b"},
    ],
    verdict="deny",
    outcome="blocked",
    rule="network.deny",
    reason="Denied host.",
    agent="support",
    user="u17",
    call_id="c1",
    seq=7,
)
TEXT_KEYS = ("kind", "outcome", "tool", "session", "agent", "user", "call_id", "rule", "reason")


def parse_cef(line):
    """The header's fields and the extension, by the standard's rules."""

    def unescape(text):
        return re.sub(r"\\(.)", lambda m: {"n": "\n", "r": "\r"}.get(m[1], m[1]), text)

    *header, rest = re.fullmatch(r"((?:[^\\|]|\\[\\|])*)\|" * 7 + "(.*)", line.decode()).groups()
    pairs = re.findall(r"(\w+)=((?:[^\\=]|\\[\\=nr])*?)(?: (?=\w+=)|$)", rest)
    assert " ".join(f"{key}={value}" for key, value in pairs) == rest
    assert len(dict(pairs)) == len(pairs)
    return [unescape(field) for field in header], {key: unescape(value) for key, value in pairs}


def test_a_blocked_call_in_ecs():
    assert json.loads(export(BLOCKED, "ecs")) == {
        "@timestamp": "2026-03-01T12:00:00.250000Z",
        "ecs": {"version": "9.4.0"},
        "event": {
            "id": "e1",
            "kind": "alert",
            "category": ["api"],
            "type": ["denied"],
            "action": "decision",
            "outcome": "success",
            "severity": 7,
            "sequence": 7,
            "reason": "Denied host.",
            "module": "agentguard",
            "dataset": "agentguard.audit",
        },
        "message": "decision shell blocked",
        "rule": {"id": "network.deny"},
        "user": {"name": "u17"},
        "process": {"command_line": "curl https://example.com/?a=b"},
        "url": {"full": "https://example.com/?a=b", "domain": "example.com"},
        "http": {"request": {"method": "GET"}},
        "gen_ai": {"agent": {"id": "support"}, "tool": {"name": "shell", "call": {"id": "c1"}}},
        "agentguard": {
            "verdict": "deny",
            "outcome": "blocked",
            "actions": json.dumps(BLOCKED["actions"], separators=(",", ":")),
            "arguments": '{"command":"curl https://example.com/?a=b"}',
        },
    }


def test_a_failed_result_in_ecs():
    result = event(1, kind="result", outcome="error", duration_ms=1.5)
    found = json.loads(export(result, "ecs"))["event"]
    assert (found["outcome"], found["duration"], found["type"]) == ("failure", 1_500_000, ["info"])


def test_a_blocked_call_in_cef():
    assert export(BLOCKED, "cef").decode() == (
        f"CEF:0|agentguard|agentguard|{__version__}|decision:blocked|decision shell blocked|7|"
        "rt=1772366400250 cn1Label=sequence cn1=7 externalId=e1 act=blocked outcome=success "
        r"suser=u17 reason=Denied host. request=https://example.com/?a\=b requestMethod=GET "
        "dhost=example.com "
        "cs1Label=tool cs1=shell cs2Label=rule cs2=network.deny cs4Label=agent cs4=support "
        "cs5Label=call_id cs5=c1 cs6Label=arguments "
        r'cs6={"command":"curl https://example.com/?a\=b"} '
        "flexString2Label=verdict flexString2=deny cat=audit"
    )


@given(st.lists(st.sampled_from([*"\\|= \n\ré", "act=allowed", "\\n"]), min_size=1).map("".join))
def test_no_text_adds_a_field_to_cef(text):
    header, pairs = parse_cef(export({**BLOCKED, "tool": text, "reason": text}, "cef"))
    assert (pairs["cs1"], pairs["reason"], pairs["act"]) == (text, text, "blocked")
    assert pairs.keys() == parse_cef(export(BLOCKED, "cef"))[1].keys()
    assert header[6] == "7"


def test_cef_keeps_its_length_limits():
    long = dict.fromkeys(("id", *TEXT_KEYS), "x" * 9000)
    header, pairs = parse_cef(export({**BLOCKED, **long}, "cef", max_size=10**6))
    assert [len(field) for field in header[4:6]] == [1023, 512]
    assert [len(pairs[key]) for key in ("externalId", "act", "reason", "cs1")] == [
        40,
        63,
        1023,
        4000,
    ]


@pytest.mark.parametrize("format", ["ecs", "cef"])
@pytest.mark.parametrize("letter", ["x", "\\", "😀", "\ud800", "\x1b", "\u2028"])
def test_any_event_is_one_printable_line_that_fits_and_keeps_its_id(format, letter):
    text = letter * 20_000
    actions = [{"type": kind, "target": text} for kind in ("read", "run", "fetch")]
    record = event(1, arguments={text: text}, actions=actions, **dict.fromkeys(TEXT_KEYS, text))
    line = export(record, format, max_size=MIN_SIZE)
    assert len(line) <= MIN_SIZE
    assert line.decode().isprintable()
    if format == "ecs":
        assert json.loads(line)["event"]["id"] == "e1"
        json.dumps(json.loads(line), ensure_ascii=False).encode()
    else:
        assert parse_cef(line)[1]["externalId"] == "e1"


@pytest.mark.parametrize(
    "value", [None, 1, "", [1], {"a": []}, [{"type": "fetch", "target": "//["}]]
)
def test_a_record_of_the_wrong_shape_cannot_hold_up_the_queue(value):
    record = dict.fromkeys([*BLOCKED, "duration_ms"], value)
    assert json.loads(export(record, "ecs"))["ecs"]
    assert parse_cef(export(record, "cef"))[1]["cat"] == "audit"


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("http://127.0.0.1:8080/a", "127.0.0.1"),
        ("http://[::1]:8080/a", "::1"),
        ("https://Example.com./a b?next=//other.example", "example.com"),
        ("https://me:" + "hunter2" * 2 + "@example.com/", "example.com"),
        ("https://a.example\\@b.example/", "a.example"),
    ],
)
def test_a_real_gates_request_has_its_method_url_and_host(url, host):
    gate = Gate(Policy(mode="allow_all"), audit=(sink := MemorySink()))
    with suppress(Blocked):
        gate.call("get", {"url": url}, lambda url: "", spec=ToolSpec(fetches="url"))
    ecs, (_, cef) = (
        json.loads(export(sink.events[0], "ecs")),
        parse_cef(export(sink.events[0], "cef")),
    )
    assert ecs["url"]["domain"] == cef["dhost"] == host
    assert ecs["http"]["request"]["method"] == cef["requestMethod"] == "GET"
    assert ecs["url"]["full"] == cef["request"]
    assert cef["request"].startswith("http")


@pytest.mark.parametrize("text", ["=é", "\\", "a\\", "\n", "\x1b", "|"])
def test_cef_limits_hold_after_escaping_too(text):
    line = export(event(1, tool=text * 9000, reason=text * 9000), "cef", max_size=10**6)
    header, pairs = parse_cef(line)
    assert all(value.endswith("...") for value in (header[5], pairs["reason"], pairs["cs1"]))
    assert 1022 <= len(re.search(" reason=(.*) cs1Label=", line.decode())[1]) <= 1023


def test_an_alert_leads_to_its_trace():
    found = json.loads(export(event(1, trace_id="a" * 32, span_id="b" * 16), "ecs"))
    assert (found["trace"], found["span"]) == ({"id": "a" * 32}, {"id": "b" * 16})


@pytest.mark.parametrize(
    ("kind", "outcome", "expected"),
    [
        ("channel", "refused", ["alert", ["denied"], 7]),
        ("grant", "added", ["event", ["change"], 1]),
    ],
)
def test_a_refused_message_is_an_alert_and_a_grant_is_a_change(kind, outcome, expected):
    found = json.loads(export(event(1, kind=kind, outcome=outcome), "ecs"))["event"]
    assert [found[key] for key in ("kind", "type", "severity")] == expected
