"""Tenants that share a store, and gates that require a session."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from agentguard import ApprovalPending, Gate, Policy, guarded
from agentguard.approval import Answer, StoreApprover
from agentguard.audit import MemorySink
from agentguard.cli import main
from agentguard.store import SqliteStore
from tests.support import blocked, echo, never

POLICY = Policy(
    allow=["once", "budgeted"],
    limits=[{"tool": "once", "max": 1}],
    budgets={"budgeted": 1},
)


@pytest.fixture
def gates(tmp_path):
    """Two tenants, and a gate that is in neither."""
    store, approver = SqliteStore(tmp_path / "s.db"), StoreApprover(wait=False)
    yield [Gate(POLICY, store=store, tenant=t, approver=approver) for t in ("acme", "bolt", None)]
    store.close()


def ann(gate):
    return gate.session(id="run", user="ann", agent="support")


def pause(gate):
    with pytest.raises(ApprovalPending) as paused:
        gate.call("mail", {}, never, call_id="c", session=ann(gate))
    return paused.value.id


def cli(gates, *words):
    return CliRunner().invoke(main, [*words, "--store", gates[0].store.path])


@pytest.mark.parametrize("place", [0, 2])
def test_users_of_one_name_share_nothing(gates, place):
    gate, others = gates[place], gates[:place] + gates[place + 1 :]
    id = pause(gate)
    for other in others:
        assert other.approvals.pending() == [] and not other.approvals.answer(id, Answer.ONCE)
    gate.approvals.answer(id, Answer.ALWAYS)
    for tool in ("mail", "once", "budgeted"):
        gate.call(tool, {}, echo, call_id="c", session=ann(gate))

    def verdicts(gate):
        return [gate.check(t, session=ann(gate)).verdict for t in ("mail", "once", "budgeted")]

    assert verdicts(gate) == ["allow", "deny", "deny"]
    ann(gate).stop()
    for other in others:
        assert verdicts(other) == ["ask", "allow", "allow"] and other.grants.list() == []


def test_a_tenant_stops_itself_and_the_operator_stops_all(gates):
    def stopped():
        return [bool(ann(gate)._state.snapshot(fresh=True).stop) for gate in gates]

    gates[0].stop(everywhere=True)
    assert stopped() == [True, False, False]
    assert "Still stopped: all of the tenant acme." in cli(gates, "resume").output
    cli(gates, "resume", "--tenant", "acme")
    assert "give --tenant" in cli(gates, "stop", "--user", "ann").output
    assert stopped() == [False, False, True]
    pause(gates[0]), pause(gates[1])
    cli(gates, "stop", "--user", "ann", "--tenant", "bolt")
    assert stopped() == [False, True, True]
    assert [len(gate.approvals.pending()) for gate in gates] == [1, 0, 0]
    cli(gates, "stop")
    gates[0].resume(everywhere=True)
    assert stopped() == [True] * 3 and gates[0].approvals.pending() == []


def test_the_command_line_lists_every_tenants_grants_and_revokes_in_one(gates):
    (id,) = {gate.grants.add("mail", user="ann") for gate in gates[:2]}
    listed = json.loads(cli(gates, "grants", "list", "--json").output)
    assert [grant["tenant"] for grant in listed] == ["acme", "bolt"]
    assert "give --tenant" in cli(gates, "grants", "revoke", id).output
    assert "Did you mean `acme`?" in cli(gates, "grants", "revoke", id, "--tenant", "acne").output
    assert cli(gates, "grants", "revoke", id, "--tenant", "acme").exit_code == 0
    assert [len(gate.grants.list()) for gate in gates] == [0, 1, 0]


def test_one_tenants_store_can_be_given_to_another_and_stays_protected(gates):
    gates[1].grants.add("mail")
    sink = MemorySink()
    gate = Gate(POLICY, store=gates[0].store, tenant="bolt", audit=sink)
    gate.call("mail", {}, echo)
    assert [event["tenant"] for event in sink.events] == ["bolt", "bolt"]
    assert not gate.paths.check(gate.store.path, "write").allowed


@pytest.mark.parametrize("tenant", ["", " ", "a\nb", "x" * 201, 7])
def test_a_tenant_without_a_usable_name_is_refused(tenant):
    with pytest.raises((TypeError, ValueError), match="tenant"):
        Gate(POLICY, tenant=tenant)


def test_a_call_that_has_lost_its_session_is_blocked():
    gate = Gate(Policy(mode="allow_all"), require_session=True)
    tool = guarded(lambda: "ran", gate=gate, name="tool")
    with gate.session(user="ann") as session, ThreadPoolExecutor() as pool:
        assert tool() == "ran"
        assert pool.submit(gate.call, "tool", {}, tool, session=session).result() == "ran"
        with blocked("session.required", "pass session="):
            pool.submit(tool).result()
    gate.resume()
    assert gate.check("tool").rule == "session.required"
