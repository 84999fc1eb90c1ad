"""Limits: exact, sliding, and charged only for what runs."""

import asyncio
import decimal
import math
import threading
import time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentguard import Blocked, Gate, Policy, PolicyError
from agentguard.approval import Answer
from agentguard.core.ledger import Ledger
from agentguard.store import MemoryStore
from tests.support import Person, blocked, echo, eventually, make_gate, never

DAILY = {"tool": "refund", "sum": "amount", "max": 500, "per": "user", "window": "1d"}
RULE = "limit:refund.amount"
HOUR = 3600


@pytest.fixture
def clock(monkeypatch):
    now = [1_900_000_800.0]  # 2030-03-17 18:00:00 UTC
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def limited(tmp_path, *limits, **keys):
    return make_gate(tmp_path, mode="allow_all", limits=limits or [DAILY], **keys)


def refund(gate, amount, body=echo, **whose):
    return gate.call("refund", {"amount": amount}, body, session=gate.session(**whose))


def test_the_window_slides_and_the_refusal_says_what_is_left_and_when_more_comes(tmp_path, clock):
    gate = limited(tmp_path)
    for amount in (100, 300):
        refund(gate, amount, user="ann")
        clock[0] += 2 * HOUR
    with blocked(RULE) as caught:
        refund(gate, 250, never, user="ann")
    assert caught.value.decision.reason == (
        "This user has a limit of 500 of `amount` in calls to `refund` in any 1d, and 100 is "
        "left. This call needs 250. More comes at 2030-03-18 18:00:00 UTC (in 20 h 0 min), and "
        "enough for this call at 2030-03-18 20:00:00 UTC (in 22 h 0 min)."
    )
    with blocked(RULE, "never fit"):
        refund(gate, 501, never, user="bob")
    clock[0] += 22 * HOUR - 1
    with blocked(RULE, "200 is left"):
        refund(gate, 250, never, user="ann")
    clock[0] += 1
    refund(gate, 500, user="ann")


@pytest.mark.parametrize(
    ("per", "others"),
    [
        ("user", [False, True, False]),
        ("agent", [True, False, False]),
        ("session", [True, True, True]),
        ("all", [False, False, False]),
    ],
)
def test_whose_limit_it_is(tmp_path, per, others):
    gate = limited(tmp_path, {"tool": "re*", "max": 1, "per": per, "window": "1h"})
    first = gate.session(user="ann", agent="a")
    gate.call("refund", {}, echo, session=gate.session(parent=first, agent="helper"))
    assert gate.check("reship", session=first).rule == "limit:re*"
    assert gate.check("lookup", session=first).allowed
    sessions = [
        gate.session(user=u, agent=a) for u, a in (("ann", "b"), ("bob", "a"), ("ann", "a"))
    ]
    assert [gate.check("refund", session=each).allowed for each in sessions] == others


def test_money_is_exact_whatever_the_threads_precision(tmp_path):
    gate = limited(tmp_path, DAILY | {"max": 1000.6})
    with decimal.localcontext(prec=2):
        for amount in (1000, 0.1, 0.2, "0.10", [Decimal("0.15"), 0.05], 0):
            refund(gate, amount)
        with blocked(RULE, "and 0 is left"):
            refund(gate, 1e-30, never)


BAD = [-1, "-1", None, math.nan, math.inf, Decimal("sNaN"), Decimal("1e999999"), True, "1,000", ""]


@pytest.mark.parametrize("arguments", [{}, *({"amount": each} for each in [*BAD, [], [9, -9], {}])])
def test_what_is_no_amount_is_refused_and_buys_no_room(tmp_path, arguments):
    gate = limited(tmp_path)
    refund(gate, 500)
    with blocked("argument.invalid", "`amount` counts towards a limit"):
        gate.call("refund", arguments, never)
    assert gate.check("refund", {"amount": 0.01}).rule == RULE


def test_a_nested_amount_and_a_default_count(tmp_path):
    gate = limited(tmp_path, DAILY, DAILY | {"tool": "order", "sum": "lines.price"})
    gate.call("refund", {}, lambda amount=400: None)
    gate.call("order", {"lines": [{"price": 300}, {"price": 150}]}, echo)
    assert "100 is left" in gate.check("refund", {"amount": 101}).reason
    assert "50 is left" in gate.check("order", {"lines": [{"price": 51}]}).reason


def test_changing_a_limit_forgets_nothing_and_two_on_one_sum_both_hold(tmp_path, clock):
    gate = limited(tmp_path)
    refund(gate, 400)
    clock[0] += 2 * HOUR
    limits = [DAILY | {"max": 600, "window": "2d"}, DAILY | {"max": 150, "window": "60m"}]
    gate.reload(Policy(mode="allow_all", limits=limits))
    refund(gate, 150)
    with blocked(RULE, "in any 60m, and 0 is left"):
        refund(gate, 1, never)
    clock[0] += 30 * HOUR
    with blocked(RULE, "in any 2d, and 50 is left"):
        refund(gate, 51, never)


def test_a_central_limit_holds_and_is_not_charged_twice(tmp_path):
    gate = limited(
        tmp_path, DAILY | {"max": 9000}, central=Policy(mode="allow_all", limits=[DAILY])
    )
    refund(gate, 300)
    with blocked(RULE, "200 is left"):
        refund(gate, 300, never)


def test_only_what_ran_is_charged(tmp_path):
    person = Person(Answer.DENY)
    ask = {"verdict": "ask", "tool": "refund", "when": {"amount": 500}}
    gate = limited(tmp_path, approver=person, rules=[ask])
    with blocked("approval.denied"):
        refund(gate, 500, never)
    assert gate.check("refund", {"amount": 499}).allowed
    with pytest.raises(ZeroDivisionError):
        refund(gate, 499, lambda amount: 1 / 0)
    with blocked(RULE, "1 is left"):
        refund(gate, 500, never)
    assert len(person.asked) == 1


def test_what_others_spend_during_the_wait_counts(tmp_path):
    ask = {"verdict": "ask", "tool": "refund", "when": {"amount": {"gt": 300}}}
    gate = limited(tmp_path, approver=lambda _: refund(gate, 200) and Answer.ONCE, rules=[ask])
    with blocked(RULE, "300 is left"):
        refund(gate, 400, never)


@pytest.mark.parametrize("per", ["user", "session"])
@pytest.mark.parametrize("trouble", ["audit", "stop"])
def test_a_call_that_is_charged_and_then_does_not_run_is_given_back(tmp_path, per, trouble):
    class Sink:
        def emit(self, event):
            if event.get("outcome") == "allowed":
                gate.stop() if trouble == "stop" else 1 / 0

    gate = Gate(Policy(mode="allow_all", limits=[DAILY | {"per": per}]), audit=Sink())
    with pytest.raises(Blocked, match="did not run"):
        asyncio.run(gate.acall("refund", {"amount": 500}, never))
    gate.resume()
    assert gate.check("refund", {"amount": 500}).allowed


class Interrupted:
    """A store in which something else happens just before a limit is first written."""

    def __init__(self, happen):
        self._store, self._happen = MemoryStore(), [happen]

    def __getattr__(self, name):
        return getattr(self._store, name)

    def swap(self, kind, *rest):
        if kind == "limit" and self._happen:
            self._happen.pop()()
        return self._store.swap(kind, *rest)


def test_losing_the_race_for_one_limit_gives_the_other_back(tmp_path):
    store = Interrupted(lambda: refund(gate, 1, user="bob"))
    gate = limited(tmp_path, DAILY, {"tool": "refund", "max": 1}, store=store)
    with blocked("limit:refund", "No more will come"):
        refund(gate, 500, never, user="ann")
    gate.reload(Policy(mode="allow_all", limits=[DAILY]))
    refund(gate, 500, user="ann")


def test_a_call_that_is_cancelled_while_it_is_charged_is_given_back(tmp_path):
    charging, cancelled = threading.Event(), threading.Event()
    gate = limited(tmp_path, store=Interrupted(lambda: (charging.set(), cancelled.wait(30))))

    async def main():
        task = asyncio.create_task(gate.acall("refund", {"amount": 500}, never))
        await asyncio.to_thread(charging.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    asyncio.run(main())
    assert eventually(lambda: gate.store.items("limit"))
    refund(gate, 500)


def test_a_plan_may_leave_the_amount_open(tmp_path):
    gate = make_gate(tmp_path, mode="plan", limits=[DAILY], approver=Person(Answer.ONCE))
    gate.current_session.propose([{"tool": "refund", "patterns": {"amount": "*"}, "times": 2}])
    gate.call("refund", {"amount": 400}, echo)
    assert gate.check("refund", {"amount": 400}).rule == RULE


@pytest.mark.parametrize(
    "change",
    [
        *({"window": each} for each in ("1M", "0d", "day", 60, "-1h")),
        *({"max": each} for each in (-1, math.nan, math.inf, "lots", True)),
        {"per": "tenant"},
        {"sum": ""},
        {"tool": "refund, pay"},
        {"windw": "1d"},
    ],
    ids=str,
)
def test_a_limit_that_is_written_wrongly_is_refused(change):
    with pytest.raises(PolicyError, match="limits"):
        Policy(limits=[DAILY | change])


STEPS = st.tuples(st.sampled_from([0, 0.01, 0.15, 3, 9.99, 60]), st.integers(1, 9), st.booleans())


@given(st.lists(STEPS, max_size=40), st.sampled_from([0, 199]))
def test_a_ledger_never_counts_less_than_a_plain_list_nor_for_much_longer(steps, earlier):
    plain, now = [(960 + place / 5, Decimal(1)) for place in range(earlier)], 1000.0
    ledger, slack = Ledger(tuple(plain)), 1.02 if earlier else 1
    for wait, amount, undo in steps:
        now += wait
        ledger = Ledger.of(ledger.plus(Decimal(amount), now, [10, 100]).record())
        plain.append((now, amount))
        if undo:
            when, amount = plain.pop(-min(2, len(plain)))
            ledger = ledger.minus(Decimal(amount), when, now)
        for window in (10, 100):
            exact = sum(part for when, part in plain if now - when < window)
            late = sum(part for when, part in plain if now - when < window * slack)
            assert exact <= ledger.used(window, now) <= late


def test_a_busy_ledger_stays_small():
    ledger = Ledger(tuple((float(second), Decimal(1)) for second in range(80_000)))
    ledger = ledger.plus(Decimal(1), 80_000.0, [86_400])
    assert len(ledger.entries) <= 101 and ledger.used(86_400, 80_000.0) == 80_001
