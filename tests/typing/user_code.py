"""Code as a user writes it. `mypy --strict` checks it, and nothing runs it.

An ignore comment marks a mistake that must be caught: strict mode fails on one that is not needed.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any, assert_type

from agentguard import Action, Blocked, Context, Finding, Gate, Policy, Verdict, Write, guarded
from agentguard.approval import Answer, Request
from agentguard.audit import MemorySink


class NoLockFiles:
    def judge(self, action: Action, context: Context, /) -> Finding | None:
        if isinstance(action, Write) and str(action.path).endswith(".lock"):
            return Finding("deny", "Lock files are generated.", "lock_file")
        return None


async def approver(request: Request) -> Answer:
    return Answer.ONCE if request.session.user else Answer("deny", note="Sign in first.")


gate = Gate(Policy(mode="ask"), approver=approver, audit=MemorySink(), guards=[NoLockFiles()])

assert_type(Finding("ask", "Why.", "rule").verdict, Verdict)
Finding("refuse", "Why.", "rule")  # type: ignore[arg-type]


@guarded
def bare(order: str) -> int:
    return 1


@guarded(gate=gate, category="payment")
def raising(order: str) -> int:
    return 1


@guarded(gate=gate, category="payment", on_blocked="return")
def returning(order: str, *, amount: float = 0) -> int:
    return 1


@guarded(gate=gate, reads="path", on_blocked="return")
async def awaited(path: str) -> bytes:
    return b""


@guarded(gate=gate, on_blocked="return")
def rows() -> Iterator[int]:
    yield 1


@guarded(gate=gate, on_blocked="return")
async def arows() -> AsyncIterator[int]:
    yield 1


class Shop:
    @guarded(gate=gate, on_blocked="return")
    def stock(self, item: str) -> int:
        return 1


async def use() -> None:
    assert_type(bare("a"), int)
    assert_type(raising("a"), int)
    assert_type(returning("a", amount=5), int | str)
    assert_type(await awaited("a"), bytes | str)
    assert_type(next(rows()), int | str)
    assert_type(await anext(arows()), int | str)
    assert_type(Shop().stock("a"), int | str)
    assert_type(guarded(bare, on_blocked="return")("a"), int | str)
    assert_type(await guarded(awaited, on_blocked="return")("a"), bytes | str)
    returning(5)  # type: ignore[arg-type]
    guarded(catgory="payment")  # type: ignore[call-overload]

    try:
        async with gate.session(user="bob") as session:
            assert_type(gate.check("refund", {"amount": 5}, session=session).allowed, bool)
    except Blocked as blocked:
        assert_type(blocked.decision.rule, str)


def serve(tenant: str) -> None:
    async def tell(request: Request) -> None:
        assert_type(request.to_dict(), dict[str, Any])

    shop = Gate(Policy(), store="state.db", tenant=tenant, require_session=True, on_pending=tell)
    shop.session(user="bob", attrs={"email": "ann@example.com", "role": "agent"})
    for request in shop.approvals.pending(user="bob"):
        answer = Answer("once", who="maria", roles=["manager"], arguments={"amount": 50})
        if not shop.approvals.answer(request.id, answer):
            assert_type(request.why_not(answer), str | None)
        assert_type(shop.approvals.outcome(request.id).who, str | None)
