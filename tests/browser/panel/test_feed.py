"""The audit that the panel keeps."""

import json

from agentguard.audit import JsonlSink
from agentguard.browser.panel import Panel
from tests.browser.panel.client import poll
from tests.support import eventually


def tools(panel):
    return [event["tool"] for event in poll(panel)["events"]]


def test_a_log_is_followed_from_before_it_exists_and_across_rotation(gate, tmp_path):
    log = tmp_path / "logs" / "audit.jsonl"
    with Panel(gate, audit_log=log, notify=False) as panel:
        eventually(lambda: poll(panel)["state"]["audit"]["problem"])
        with JsonlSink(log, max_bytes=1000) as sink:
            for number in range(60):
                sink.emit({"version": 1, "kind": "decision", "tool": str(number)})
                if number % 25 == 0:
                    eventually(lambda number=number: str(number) in tools(panel))
        assert len(list(log.parent.iterdir())) > 5
        eventually(lambda: tools(panel) == [str(number) for number in range(60)])
        eventually(lambda: not poll(panel)["state"]["audit"]["problem"])


def test_a_damaged_line_is_shown_as_such(gate, tmp_path):
    log = tmp_path / "audit.jsonl"
    log.write_text('\ufeff{"tool": "a"}\r\nnonsense\n{"tool": ["b"], "actions": 3}\n', "utf-8")
    with Panel(gate, audit_log=log, notify=False) as panel:
        eventually(lambda: tools(panel) == ["a", "", '["b"]'])
        assert "line 2" in poll(panel)["events"][1]["why"]


def test_what_is_kept_is_bounded(feed, panel):
    for number in range(1500):
        feed.emit({"tool": str(number)})
    feed.emit({"tool": "big", **{f"key{n}": "\u202e" * 100_000 for n in range(40)}})
    events = poll(panel)["events"]
    assert [event["tool"] for event in events] == [*map(str, range(501, 1500)), "big"]
    assert len(json.dumps(events[-1], ensure_ascii=False)) < 40_000


def test_a_row_says_what_the_agent_did(feed, panel):
    use = [{"type": "use", "target": "browser_control"}]
    feed.emit({"actions": use, "arguments": {"element": "a Next", "page": "https://a.example/"}})
    feed.emit({"actions": use, "error": "Blocked: Blocked (tab.boundary)"})
    assert [(event["subject"], event["why"]) for event in poll(panel)["events"]] == [
        ("a Next on https://a.example/", ""),
        ("browser_control", "Blocked (tab.boundary)"),
    ]
