"""Gates in many processes, with one PostgreSQL between them."""

import multiprocessing
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from agentguard import ApprovalPending, Blocked, Gate, Policy
from agentguard.approval import Answer, StoreApprover
from tests.postgres_server import PASSWORD, eventually, retried

pytest.importorskip("psycopg")

from agentguard.audit.postgres import PostgresSink
from agentguard.store.postgres import PostgresStore
from agentguard.store.postgres.database import Database

fork = multiprocessing.get_context("fork")


def refusal(gate, **options):
    try:
        gate.call("work", {}, lambda: None, **options)
    except Blocked as blocked:
        return blocked
    return None


@contextmanager
def workers(number, function):
    processes = [fork.Process(target=function, args=(n,)) for n in range(number)]
    for process in processes:
        process.start()
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.join()


def test_of_eight_processes_that_race_for_an_approval_one_runs(url):
    rounds = 5
    ran, start = fork.Array("i", rounds), fork.Barrier(8)

    def new_gate():
        return Gate(Policy(), store=url, approver=StoreApprover(wait=False))

    def attempt(gate, round):
        return refusal(gate, call_id=f"call{round}", session=gate.session(id="run"))

    def race(_):
        gate = new_gate()
        for round in range(rounds):
            start.wait()
            if not attempt(gate, round):
                with ran.get_lock():
                    ran[round] += 1

    gate = new_gate()
    with closing(gate.store):
        for round in range(rounds):
            pending = attempt(gate, round)
            assert isinstance(pending, ApprovalPending)
            gate.approvals.answer(pending.id, Answer.ONCE)
    with workers(8, race) as processes:
        eventually(lambda: all(process.exitcode == 0 for process in processes))
    assert list(ran) == [1] * rounds


def test_a_stop_from_the_command_line_reaches_twenty_workers(url):
    running, stopped = 1, 2
    states = fork.RawArray("i", 20)

    def work(number):
        gate = Gate(Policy(allow=["work"]), store=PostgresStore(url, timeout=60))
        while True:
            blocked = refusal(gate)
            states[number] = stopped if blocked and "stopped" in str(blocked) else int(not blocked)
            time.sleep(0.02)

    with workers(20, work):
        eventually(lambda: set(states) == {running})
        for command, state in [("stop", stopped), ("resume", running)]:
            subprocess.run(
                [sys.executable, "-m", "agentguard", command, "--store", url], check=True
            )
            eventually(lambda state=state: set(states) == {state})


def test_an_allowed_call_makes_no_query(url, monkeypatch):
    gate = Gate(Policy(allow=["work"]), store=url)
    statements, run = [], Database.run

    def counted(database, statement, *values, **options):
        statements.append(statement)
        return run(database, statement, *values, **options)

    with closing(gate.store):
        monkeypatch.setattr(Database, "run", counted)
        assert not refusal(gate)
        assert any("agentguard_records" in statement for statement in statements)
        statements.clear()
        assert not any(refusal(gate) for _ in range(1000))
    # What is left is the heartbeat, once a second.
    assert all("agentguard_revision" in statement for statement in statements)
    assert len(statements) < 50


def test_calls_are_blocked_through_an_outage_and_then_resume(postgres, url):
    with closing(retried(lambda: PostgresStore(url, timeout=1))) as store:
        gate = Gate(Policy(allow=["work"]), store=store)
        eventually(lambda: not refusal(gate))
        with postgres.stopped():
            reason = str(eventually(lambda: refusal(gate)))
            assert all(refusal(gate) for _ in range(20))
        assert "PostgreSQL has been unreachable for over 1 s" in reason
        assert PASSWORD not in reason
        eventually(lambda: not refusal(gate))


def test_a_call_that_the_sink_cannot_record_does_not_run(postgres, url):
    with closing(retried(lambda: PostgresSink(url, timeout=3))) as sink:
        gate = Gate(Policy(allow=["work"]), audit=sink)
        with postgres.stopped():
            assert "unreachable" in str(refusal(gate))
        assert not refusal(gate)
    query = "SELECT event->>'kind', event->>'outcome' FROM agentguard_audit ORDER BY number"
    assert postgres.sql(url, query) == [("decision", "allowed"), ("result", "ok")]
