"""The audit that the panel keeps."""

import json
import tracemalloc

from agentguard.audit import JsonlSink
from agentguard.browser.panel import Panel
from tests.browser.panel.client import search
from tests.support import eventually


def tools(panel):
    return [event["tool"] for event in search(panel)["events"][::-1]]


def test_a_log_is_followed_from_before_it_exists_and_across_rotation(gate, tmp_path):
    log = tmp_path / "logs" / "audit.jsonl"
    with Panel(gate, audit_log=log, notify=False) as panel:
        eventually(lambda: search(panel).get("problem"))
        with JsonlSink(log, max_bytes=1000) as sink:
            for number in range(60):
                sink.emit({"version": 1, "kind": "decision", "tool": str(number)})
                if number % 25 == 0:
                    eventually(lambda number=number: str(number) in tools(panel))
        assert len(list(log.parent.iterdir())) > 5
        eventually(lambda: tools(panel) == [str(number) for number in range(60)])
        eventually(lambda: not search(panel).get("problem"))


def test_a_damaged_line_is_shown_as_such(gate, tmp_path):
    log = tmp_path / "audit.jsonl"
    log.write_text('\ufeff{"tool": "a"}\r\nnonsense\n{"tool": ["b"], "actions": 3}\n', "utf-8")
    with Panel(gate, audit_log=log, notify=False) as panel:
        eventually(lambda: tools(panel) == ["a", "", '["b"]'])
        assert "byte 18" in search(panel)["events"][1]["why"]


def test_what_is_kept_is_bounded(feed, panel):
    for number in range(1500):
        feed.emit({"tool": str(number)})
    feed.emit({"tool": "big", **{f"key{n}": "\u202e" * 100_000 for n in range(40)}})
    events = (page := search(panel))["events"]
    while page["next"]:
        events += (page := search(panel, before=page["next"]))["events"]
    events.reverse()
    assert [event["tool"] for event in events] == [*map(str, range(501, 1500)), "big"]
    assert len(json.dumps(events[-1], ensure_ascii=False)) < 40_000


def test_a_row_says_what_the_agent_did(feed, panel):
    use = [{"type": "use", "target": "browser_control"}]
    feed.emit({"actions": use, "arguments": {"element": "a Next", "page": "https://a.example/"}})
    feed.emit({"actions": use, "error": "Blocked: Blocked (tab.boundary)"})
    assert [(event["subject"], event["why"]) for event in search(panel)["events"][::-1]] == [
        ("a Next on https://a.example/", ""),
        ("browser_control", "Blocked (tab.boundary)"),
    ]


def test_pages_neither_skip_nor_repeat_while_the_log_rotates(gate, tmp_path, monkeypatch):
    monkeypatch.setattr("agentguard.audit.searching._BLOCK", 300)
    monkeypatch.setattr("agentguard.browser.panel.search._SECONDS", 0.002)
    log, found = tmp_path / "logs" / "audit.jsonl", []
    with JsonlSink(log, max_bytes=9000) as sink, Panel(gate, audit_log=log, notify=False) as panel:
        for number in range(400):
            sink.emit({"tool": str(number), "reason": 'Größe "x"' if number % 2 else "x" * number})
        where = {}
        while where.get("before", True):
            page = search(panel, text='GRÖßE "X', **where)
            found += [int(event["tool"]) for event in page["events"]]
            where = {"before": page["next"]}
            sink.emit({"tool": "-1", "reason": 'Größe "x"' * 1000})
    assert found == list(range(399, 0, -2))


def test_a_search_does_not_hold_the_log_in_memory(gate, tmp_path):
    log = tmp_path / "audit.jsonl"
    log.write_text('{"tool": "oldest"}\n' + (json.dumps({"reason": "x" * 1000}) + "\n") * 30_000)
    with Panel(gate, audit_log=log, notify=False) as panel:
        tracemalloc.start()
        page = search(panel, text="oldest")
        while not page["events"]:
            page = search(panel, text="oldest", before=page["next"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < log.stat().st_size / 4
