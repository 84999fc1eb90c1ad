"""Stores that the first release wrote, through its own gate, and what must still hold in them."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentguard import ApprovalPending, ToolSpec
from agentguard.approval import Answer, StoreApprover
from agentguard.browser.scoped_store import ScopedStore
from agentguard.store import open_store, records
from tests.support import blocked, echo, make_gate, never

DATA = Path(__file__).parent / "data"
TO = {"to": "zoë"}


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    script = (DATA / f"release-{request.param}.sql").read_text(encoding="utf-8")
    if request.param == "postgres":
        location = request.getfixturevalue("url")
        request.getfixturevalue("postgres").sql(location, script)
    else:
        with closing(sqlite3.connect(location := tmp_path / "s.db")) as database:
            database.executescript(script)
    with closing(open_store(location)) as store:
        yield store


@pytest.fixture
def gate(store, tmp_path):
    gate = make_gate(tmp_path, store=store, approver=StoreApprover(wait=False), budgets={"crm": 3})
    for tool in ("sms", "fax"):
        gate.register(tool, ToolSpec(category="messaging"))
    return gate


def test_each_request_goes_on_from_where_it_was(gate):
    def resume(id, tool="mail", body=echo):
        session = gate.session(id="run", user="ann", agent="support")
        return gate.call(tool, TO, body, call_id=id, session=session)

    (waiting,) = gate.approvals.pending(user="ann")
    assert waiting.to_dict()["call"] == {"tool": "mail", "arguments": TO, "id": "waiting"}
    assert gate.approvals.answer(waiting.id, Answer.ONCE)
    assert resume("waiting") == resume("once") == resume("always", "sms") == TO
    assert gate.grants.list()[0].rule == "category(messaging) in sms"
    with blocked("approval.denied", "Phone her."):
        resume("denied", body=never)
    with blocked("approval.spent"):
        resume("spent", body=never)


@pytest.mark.parametrize("now", ["one\n", "changed\n"])
def test_an_approved_write_runs_if_its_diff_is_the_same(tmp_path, monkeypatch, now):
    gate = make_gate(tmp_path, approver=StoreApprover(wait=False))
    gate.register("save", ToolSpec(writes="path"))
    (file := tmp_path / "a.txt").write_text("one\n")

    def write():
        return gate.call("save", {"path": "a.txt", "content": "two\n"}, echo, call_id="1")

    # Its id holds the workspace's path, so the record cannot come from a dump.
    with monkeypatch.context() as release, pytest.raises(ApprovalPending) as paused:
        release.setattr("agentguard.gate.asking.change_of", lambda *_: None)
        write()
    id = paused.value.id
    records.update(
        gate.store, "approval", id, lambda old: {k: v for k, v in old.items() if k != "editable"}
    )
    assert gate.approvals.answer(id, Answer.ONCE)
    file.write_text(now)
    if now == "one\n":
        assert write()["content"] == "two\n"
    with pytest.raises(ApprovalPending):  # The approval is spent, or is for another diff.
        write()


def test_sessions_keep_their_budgets_grants_marks_and_plans(gate, store, tmp_path):
    run = gate.session(id="run", user="ann", agent="support")
    assert gate.check("fax", TO, session=run).allowed
    gate.call("crm", {}, echo, session=run)
    assert gate.check("crm", session=run).rule == "budget:crm"
    assert gate.check("mail", TO, session=gate.session(id="marked", user="ann")).rule == "flow"
    planner = make_gate(tmp_path, store=store, mode="plan")
    (step,) = planner.session(id="planned", user="ann").plan
    assert (step.tool, step.arguments, step.times) == ("mail", {"to": "bob"}, 1)


def test_grants_and_stops_hold_a_workbenchs_too(gate, store, tmp_path):
    assert [(g.rule, g.verdict, g.user, g.by) for g in gate.grants.list()] == [
        ("category(browser_control)", "allow", "workbench:desk-0123abcd", None),
        ("shell(make *)", "allow", "ann", "maria"),
        ("host(bad.example)", "deny", None, None),
    ]
    assert "incident" in gate.check("crm", session=gate.session(agent="halted")).reason
    assert "done" in gate.check("crm", session=gate.session(id="ended", user="ann")).reason
    bench = make_gate(tmp_path, store=ScopedStore(store, "workbench:desk-0123abcd"))
    assert "lunch" in bench.check("crm").reason and not gate.current_session.stopped
    bench.resume(everywhere=True)
    assert bench.check("click", spec=ToolSpec(category="browser_control")).allowed
