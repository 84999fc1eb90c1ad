"""What two workbenches share through one store, and what they do not."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from agentguard import ApprovalPending, Gate, Policy
from agentguard.approval import Answer, StoreApprover
from agentguard.browser.scoped_store import ScopedStore, owner_of
from agentguard.cli import main
from agentguard.core.calls import ToolSpec
from agentguard.store import SqliteStore
from tests.support import blocked, echo, eventually

GET, CLICK = ToolSpec(fetches="url"), ToolSpec(category="browser_control")


@pytest.fixture
def gates(tmp_path):
    """Two workbenches of one name, and the operator's plain view of their store."""
    store = SqliteStore(tmp_path / "state.db")
    policy = Policy(workspace=tmp_path, approval={"timeout": 120})
    stores = [ScopedStore(store, owner_of("workbench", tmp_path / name)) for name in "ab"]
    yield [Gate(policy, store=each, approver=StoreApprover()) for each in (*stores, store)]
    store.close()


def answered(gate, answerer, answer, spec, **arguments):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(gate.call, "tool", arguments, echo, spec=spec)
        answerer.approvals.answer(eventually(answerer.approvals.pending)[0].id, answer)
        call.exception(60)


@pytest.mark.parametrize("by_operator", [False, True])
@pytest.mark.parametrize(("answer", "verdict"), [(Answer.ALWAYS, "allow"), (Answer.NEVER, "deny")])
def test_only_answers_about_hosts_are_shared(gates, answer, verdict, by_operator):
    mine, theirs, operator = gates
    url = {"url": "https://new.example.org/"}
    answered(mine, operator if by_operator else mine, answer, GET, **url)
    answered(mine, operator if by_operator else mine, answer, CLICK)
    assert [gate.check("tool", url, spec=GET).verdict for gate in gates] == [verdict] * 3
    assert [gate.check("tool", spec=CLICK).verdict for gate in gates] == [verdict, "ask", "ask"]

    answered(theirs, theirs, answer, CLICK)
    for grant in mine.grants.list():
        assert grant.user is None and mine.grants.revoke(grant.id)
    assert mine.grants.list() == []
    assert [gate.check("tool", spec=CLICK).verdict for gate in gates] == ["ask", verdict, "ask"]
    (left,) = operator.grants.list()
    assert left.user.startswith("workbench:") and operator.grants.revoke(left.id)
    assert theirs.grants.list() == []


def test_a_stop_and_a_request_are_one_workbenchs_own(gates, tmp_path):
    mine, theirs, operator = gates

    def run(*words):
        assert CliRunner().invoke(main, [*words, "--store", operator.store.path]).exit_code == 0

    def stopped():
        return [gate.current_session.stopped for gate in gates]

    with ThreadPoolExecutor() as pool:
        call = pool.submit(theirs.call, "tool", {}, echo, spec=CLICK)
        (request,) = eventually(theirs.approvals.pending)
        assert mine.approvals.pending() == []
        assert not mine.approvals.answer(request.id, Answer.ONCE)
        mine.stop(everywhere=True)
        assert stopped() == [True, False, False] and len(theirs.approvals.pending()) == 1
        run("resume", "--user", owner_of("workbench", tmp_path / "a"))
        eventually(lambda: not any(stopped()))
        run("stop")
        eventually(lambda: all(stopped()))
        with blocked("stopped"):
            call.result(60)


def test_a_workbenchs_stop_leaves_an_ordinary_gates_request_waiting(gates):
    with pytest.raises(ApprovalPending):
        gates[2].call("tool", {}, echo, spec=CLICK, approver=StoreApprover(wait=False))
    gates[0].stop(everywhere=True)
    assert len(gates[2].approvals.pending()) == 1


def test_the_stores_file_stays_protected(gates):
    assert not gates[0].paths.check(gates[2].store.path, "write").allowed
