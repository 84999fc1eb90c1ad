"""A store that is slow or cannot be written holds up nothing else."""

import asyncio
import threading

import pytest

from agentguard import StoreError
from agentguard.approval import Answer
from agentguard.policy import grants
from agentguard.store import SqliteStore
from tests.support import Person, echo, make_gate


class Watched(SqliteStore):
    def __init__(self, path):
        self.threads, self.full = set(), False
        super().__init__(path)

    def revision(self):
        self.threads.add(threading.current_thread())
        return super().revision()

    def get(self, kind, key):
        self.threads.add(threading.current_thread())
        return super().get(kind, key)

    def swap(self, *arguments):
        if self.full:
            raise StoreError("the disk is full")
        return super().swap(*arguments)


def test_async_calls_leave_the_store_to_other_threads(tmp_path):
    store = Watched(tmp_path / "s.db")
    person = Person(Answer.ALWAYS)
    gate = make_gate(tmp_path, store=store, approver=person, budgets={"*": 9})

    async def lines():
        yield "one"

    async def main():
        async with gate.session(id="s") as session:
            await gate.acall("mail", {}, echo)
            await session.apropose([{"tool": "mail"}])
            return [line async for line in await gate.acall("crm", {}, lines)]

    store.threads.clear()
    assert asyncio.run(main()) == ["one"]
    assert store.threads
    assert threading.current_thread() not in store.threads


def test_a_stop_that_cannot_be_stored_still_stops_its_own_gate(tmp_path):
    gate = make_gate(tmp_path, store=Watched(tmp_path / "s.db"))
    gate.store.full = True
    with pytest.raises(StoreError):
        gate.stop(everywhere=True)
    assert gate.check("crm").rule == "stopped"


def test_a_new_grant_does_not_parse_the_others_again(tmp_path, monkeypatch):
    gate, parsed, parse = make_gate(tmp_path), [], grants.parse
    for number in range(20):
        gate.grants.add(f"write(file{number})")
    gate.check("crm")
    gate.grants.add("category(messaging)")
    monkeypatch.setattr(grants, "parse", lambda *a, **k: parsed.append(a[0]) or parse(*a, **k))
    assert gate.check("mail").allowed
    assert parsed == ["category(messaging)"]
