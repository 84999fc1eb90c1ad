"""Sixteen processes that all want more than one limit has."""

import multiprocessing
from contextlib import closing
from decimal import Decimal

import pytest

from agentguard import Blocked, Gate, Policy

RACERS = 16


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("per", ["user", "session"])
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_sixteen_processes_never_pass_a_limit(kind, per, request, tmp_path):
    store = request.getfixturevalue("url") if kind == "postgres" else tmp_path / "state.db"
    limit = {"tool": "refund", "sum": "amount", "max": 500, "per": per, "window": "1d"}
    policy = Policy(mode="allow_all", limits=[limit])
    fork = multiprocessing.get_context("fork")
    start, paid = fork.Barrier(RACERS), fork.Value("i", 0)

    def pay(amount):
        with paid.get_lock():
            paid.value += int(Decimal(str(amount)) * 100)

    def race():
        gate = Gate(policy, store=store, tenant="acme")
        session = gate.session(id="run", user="ann")
        start.wait(120)
        for _ in range(6):
            try:
                gate.call("refund", {"amount": 12.1}, pay, session=session)
            except Blocked as refusal:
                assert refusal.decision.rule == "limit:refund.amount", refusal

    racers = [fork.Process(target=race) for _ in range(RACERS)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0] * RACERS
    assert paid.value == 41 * 1210  # All that fit, and not one more.
    gate = Gate(policy, store=store, tenant="acme")
    with closing(gate.store), gate.session(id="run", user="ann"):
        assert "and 3.9 is left" in gate.check("refund", {"amount": 4}).reason
