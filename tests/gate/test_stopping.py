import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from agentguard import Gate, Policy, PolicyError, guarded
from agentguard.approval import Answer, StoreApprover
from tests.support import GITHUB_TOKEN, Person, blocked, echo, eventually, make_gate, never, python


@pytest.fixture(params=["session", "gate", "process", "disabled"])
def switch(request, tmp_path):
    """A gate, a session, a way to stop it, and the rule that then refuses."""
    gate = make_gate(tmp_path, approver=StoreApprover(), store=tmp_path / "s.db")
    session = gate.session(agent="a")
    ways = {
        "session": session.stop,
        "gate": gate.stop,
        "process": lambda: python(
            "-m", "agentguard", "stop", "--store", tmp_path / "s.db", "--agent", "a"
        ),
        "disabled": lambda: gate.reload(Policy(enabled=False)),
    }
    return (
        gate,
        session,
        ways[request.param],
        "policy.disabled" if request.param == "disabled" else "stopped",
    )


def test_a_stop_releases_a_waiting_approval(switch):
    gate, session, stop, rule = switch
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gate.call, "mail", {}, never, session=session)
        (request,) = eventually(gate.approvals.pending)
        stop()
        assert waiting.exception(20).decision.rule == rule
    eventually(lambda: not gate.approvals.pending() and session.stopped)
    assert not gate.approvals.answer(request.id, Answer.ONCE)
    with blocked(rule):
        gate.call("crm", {}, never, session=session)
    assert [e["kind"] for e in gate.events].count("stop") == (rule == "stopped")


@pytest.mark.parametrize("stubborn", [False, True])
def test_a_stop_cancels_an_async_tool_and_not_its_caller(switch, stubborn):
    gate, session, stop, rule = switch

    async def tool():
        threading.Thread(target=stop).start()
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            if not stubborn:
                raise
        return "result"

    async def main():
        with blocked(rule, "cut short"):
            await gate.acall("crm", {}, tool, session=session)
        await asyncio.sleep(0)
        return asyncio.current_task().cancelling()

    assert asyncio.run(main()) == 0
    assert [e["outcome"] for e in gate.events if e["kind"] == "result"] == ["cancelled"]


def test_a_sync_tools_result_is_withheld(switch):
    gate, session, stop, rule = switch
    told = threading.Event()
    session.on_stop(told.set)
    with blocked(rule, "withheld"):
        gate.call("crm", {}, lambda: (stop(), told.wait(20)), session=session)
    assert told.is_set() and gate.events[-1]["outcome"] == "withheld"


def test_a_stream_ends_at_a_stop(tmp_path):
    gate, made = make_gate(tmp_path), []

    @guarded(gate=gate, verdict="allow")
    def count():
        for number in range(9):
            made.append(number)
            yield number

    stream = count()
    next(stream)
    gate.stop()
    with blocked("stopped"):
        next(stream)
    assert made == [0]


def test_resume_undoes_a_stop_which_reaches_other_gates_only_when_told_to(tmp_path):
    gate, other = (make_gate(tmp_path, store=tmp_path / "s.db") for _ in range(2))
    gate.stop()
    assert make_gate(tmp_path, store=tmp_path / "s.db").check("crm").allowed
    gate.stop("incident", everywhere=True)
    eventually(lambda: "incident" in other.check("crm").reason)
    assert python("-m", "agentguard", "resume", "--store", tmp_path / "s.db").returncode == 0
    eventually(lambda: other.check("crm").allowed)
    assert gate.check("crm").rule == "stopped"
    gate.resume()
    eventually(lambda: gate.check("crm").allowed)


def test_a_policy_that_expires_during_a_wait(tmp_path):
    person = Person(lambda request: request.withdrawn.wait(30) and Answer.ONCE)
    gate = make_gate(tmp_path, approver=person, expires=datetime.now(UTC) + timedelta(seconds=0.5))
    with blocked("policy.expired"):
        gate.call("mail", {}, never)


def test_a_broken_file_keeps_the_old_policy_and_says_so(tmp_path, caplog):
    file = tmp_path / "p.toml"
    file.write_text('deny = ["a"]')
    gate = Gate(Policy.load(file, mode="allow_all"))
    file.write_text('deny = ["b"')
    with pytest.raises(PolicyError, match="previous policy stays"):
        gate.reload()
    assert "p.toml" in caplog.text and gate.check("a").verdict == "deny"
    file.write_text('deny = ["b"]')
    gate.reload()
    assert [gate.check(tool).verdict for tool in "ab"] == ["allow", "deny"]


def test_observe_mode_enforces_nothing_loudly(tmp_path, caplog):
    (tmp_path / ".env").write_text(GITHUB_TOKEN)
    gate = make_gate(tmp_path, observe=True, approver=never, budgets={"mail": 0})
    assert "OBSERVE MODE" in caplog.text

    def read(path):
        with gate.paths.open(path) as file:
            return file.read()

    assert gate.call("read", {"path": ".env"}, read) == GITHUB_TOKEN
    assert gate.call("write", {"path": "a"}, echo) and gate.call("mail", {}, echo) == {}
    decisions = [(e["verdict"], e["outcome"]) for e in gate.events if e["kind"] == "decision"]
    assert decisions == [("deny", "observed"), ("ask", "observed"), ("deny", "observed")]
    assert caplog.text.count("OBSERVE MODE") == 4
    gate.stop()
    with blocked("stopped"):
        gate.call("crm", {}, never)


def test_a_coroutine_that_a_tool_returned_does_not_start_after_a_stop(tmp_path):
    async def body():
        never()

    gate = make_gate(tmp_path)
    later = gate.call("crm", {}, lambda: body())
    gate.stop()
    with blocked("stopped", "did not run"):
        asyncio.run(later)
