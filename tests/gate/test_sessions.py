"""Who may do how much, and the flow rule."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentguard import Blocked, Gate, Policy, ToolSpec, guarded
from agentguard.approval import Answer
from agentguard.audit import MemorySink
from tests.support import Person, blocked, echo, make_gate, never

OPEN = {"mode": "allow_all", "network": {"unknown": "allow"}}
PAGE = {"url": "https://news.example/a"}
AGENTS = {
    "writer": {"allow": ["write"], "deny": ["crm"]},
    "reader": {"tools": ["read", "write", "crm"]},
    "*": {"tools": []},
}


def test_rules_and_scopes_for_each_agent(tmp_path):
    gate = make_gate(tmp_path, agents=AGENTS)

    def rules(agent):
        calls = [("write", {"path": "a"}), ("crm", {}), ("inbox", {})]
        return [gate.check(*call, session=gate.session(agent=agent)).rule for call in calls]

    assert rules("writer") == ["allow:write", "deny:crm", "category.read"]
    assert rules("reader") == ["category.file_write", "category.read", "scope"]
    assert rules("stranger") == rules(None) == ["scope"] * 3


def test_a_sub_session_can_only_narrow(tmp_path):
    gate = make_gate(tmp_path, agents=AGENTS)
    parent = gate.session(agent="reader", user="u", deny=["read(hr/)"])
    child = gate.session(agent="writer", parent=parent, tools=["*"])
    calls = [("write", {"path": "a"}), ("crm", {}), ("inbox", {}), ("read", {"path": "hr/a"})]
    assert [gate.check(*call, session=child).verdict for call in calls] == [
        "ask",
        "deny",
        "deny",
        "deny",
    ]
    with pytest.raises(ValueError, match="same gate and user"):
        gate.session(parent=parent, user="admin")
    # One that a tool starts is a sub-session without being told.
    started = gate.call("crm", {}, lambda: gate.session(agent="writer"), session=parent)
    assert started.user == "u" and gate.check(*calls[0], session=started).verdict == "ask"
    parent.stop()
    assert child.stopped and started.stopped


def test_only_listed_senders_start_a_session(tmp_path):
    gate = make_gate(tmp_path, senders={"users": [17], "chats": ["team"]})
    assert gate.check("crm", session=gate.session(user="17", chat="team")).allowed
    with blocked("sender.user"):
        gate.session(user="18", chat="team")
    with blocked("sender.chat"):
        gate.session(user="17")
    assert gate.check("crm").rule == "sender.user"
    assert [event["rule"] for event in gate.events] == ["sender.user", "sender.chat"]


@pytest.mark.parametrize("id", [None, "kept"])
def test_a_budget_is_charged_at_execution_and_holds_in_parallel(tmp_path, id):
    gate = make_gate(tmp_path, budgets={"crm": 5, "*": 6}, store=tmp_path / "s.db")
    session = gate.session(id=id)
    assert all(gate.check("crm", session=session).allowed for _ in range(9))

    def attempt(_):
        try:
            return gate.call("crm", {}, lambda: 1, session=gate.session(parent=session))
        except Blocked:
            return 0

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(40))) == 5
    gate.call("inbox", {}, echo, session=session)
    with blocked("budget:*", "6 calls"):
        gate.call("inbox", {}, never, session=session)
    assert gate.check("crm", session=gate.session()).allowed


def test_after_untrusted_and_private_every_way_out_needs_a_person(tmp_path):
    person = Person(Answer.ALWAYS)
    gate = make_gate(tmp_path, approver=person, allow=["*", "category(messaging)"], **OPEN)
    gate.call("get", PAGE, echo)
    assert gate.check("get", PAGE).allowed
    gate.call("crm", {}, echo)
    out = [
        ("get", PAGE),
        ("mail", {}),
        ("unknown", {}),
        ("sh", {"command": "python x.py"}),
        ("jail", {"command": "curl https://a.example"}),
    ]
    assert {gate.check(*call).rule for call in out} == {"flow"}
    local = [
        ("crm", {}),
        ("write", {"path": "a"}),
        ("sh", {"command": "ls"}),
        ("jail", {"command": "pytest"}),
    ]
    assert all(gate.check(*call).allowed for call in local)
    gate.call("get", PAGE, echo)
    (request,) = person.asked
    assert "news.example/a" in request.decision.reason and "`crm`" in request.decision.reason
    assert Answer.ALWAYS not in request.options and gate.check("get", PAGE).rule == "flow"
    assert gate.check("get", PAGE, session=gate.session()).allowed


@pytest.mark.parametrize(
    ("call", "private"),
    [
        (("read", {"path": "hr/pay.csv"}), True),
        (("sh", {"command": "head h?/*.csv"}), True),
        (("sh", {"command": "grep -r salary ."}), True),
        (("jail", {"command": "python report.py"}), True),
        (("read", {"path": "README.md"}), False),
    ],
)
def test_private_paths(tmp_path, call, private):
    (tmp_path / "hr").mkdir()
    (tmp_path / "hr" / "pay.csv").touch()
    listed = {"mode": "allow_all", "network": {"allow": ["news.example"]}}
    gate = make_gate(tmp_path, paths={"private": ["hr/"]}, **listed)
    gate.call(*call, echo)
    gate.call("inbox", {}, echo)
    assert gate.check("get", PAGE).verdict == ("ask" if private else "allow")


def test_marks_follow_a_file_into_later_sessions(tmp_path, monkeypatch):
    def marked(path):
        gate = make_gate(tmp_path, store=tmp_path / "s.db", mode="allow_all")
        gate.call("read", {"path": path}, echo)
        purge = ToolSpec(category="file_write", destructive=True)
        untrusted = not gate.check("purge", spec=purge).allowed
        gate.call("inbox", {}, echo)
        return untrusted, not gate.check("unknown").allowed

    gate = make_gate(tmp_path, store=tmp_path / "s.db", mode="allow_all")
    for tool, path in (("crm", "list.csv"), ("inbox", "memory.md")):
        with gate.session():
            gate.call("write", {"path": "before.md"}, echo)
            gate.call(tool, {}, echo)
            gate.call("write", {"path": path}, echo)
    assert marked("before.md") == (False, False)
    assert marked("memory.md") == (True, False)
    assert marked("./list.csv") == (False, True)
    later = time.time() + 32 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert marked("memory.md") == (False, False)


def test_one_call_can_both_read_and_send(tmp_path):
    gate = make_gate(tmp_path, paths={"private": ["hr/"]}, **OPEN)
    gate.register("upload", ToolSpec(reads="path", fetches="url"))
    gate.call("inbox", {}, echo)
    assert gate.check("upload", {"path": "hr/a", **PAGE}).rule == "flow"


def test_neither_a_sub_session_nor_a_restart_washes_a_session_clean(tmp_path):
    gate = make_gate(tmp_path, store=tmp_path / "s.db", **OPEN)
    session = gate.session(id="run")
    gate.call("crm", {}, echo, session=gate.session(parent=session))
    gate.call("inbox", {}, echo, session=session)
    restarted = make_gate(tmp_path, store=tmp_path / "s.db", **OPEN)
    assert restarted.check("get", PAGE, session=restarted.session(id="run")).rule == "flow"


def test_a_tool_is_blocked_in_a_session_of_another_gate():
    log = MemorySink()
    ours, theirs = Gate(Policy(allow=["refund"]), audit=log), Gate(Policy(allow=["outer"]))
    refund = guarded(lambda: "refunded", gate=ours, name="refund")
    with theirs.session(user="bob"):
        with pytest.raises(Blocked, match="session of another"):
            refund()
        assert ours.check("refund").rule == "session.other_gate"
        assert ours.check("refund", session=ours.current_session).rule == "session.other_gate"
        assert ours.check("refund", session=ours.session()).allowed
        with pytest.raises(Blocked, match="session of another"):
            theirs.call("outer", {}, refund)
    assert (log.events[0]["outcome"], log.events[0]["rule"]) == ("blocked", "session.other_gate")

    # Nothing is lost where it has a session of its own, or where the other has no user either.
    with ours.session(user="ann"), theirs.session(user="bob"):
        assert refund() == "refunded"
    assert log.events[-1]["user"] == "ann"
    assert theirs.call("outer", {}, refund) == "refunded"
