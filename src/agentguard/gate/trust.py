"""What a session knows about where values came from: bounded tables of salted digests.

A stored session keeps each table in a record of its own, and in its main record only the salt and
each table's count of changes. So a table is read when it is first needed, and again only after
another process has added to it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import groupby, islice
from typing import Any, TypeAlias

from agentguard.core.errors import StoreError
from agentguard.policy.engine import tokens
from agentguard.policy.engine.targets import items_of
from agentguard.store import records
from agentguard.store.locks import fork_safe_lock
from agentguard.store.protocol import Store
from agentguard.store.records import Record

Entries: TypeAlias = dict[str, str]
"""From a digest to the tool that it came from, the oldest first."""

# Each has a bound of its own, so that no flood of pages can push out what the user said.
LIMITS = {
    "words": 40_000,  # The single tokens of trusted text.
    "phrases": 40_000,  # Its runs of several tokens.
    "approved": 4_000,  # Targets that a person said yes to.
    "granted": 4_000,  # The targets of each answer for the session.
    "vouched": 20_000,
    "links": 20_000,  # As pages gave them.
    "seen": 10_000,  # Addresses and numbers in untrusted results, only to explain a prompt.
    "written": 20_000,  # What the agent gave to tools that may keep it.
}

_KIND = "trust"
_VERSION = 1
_DIGITS = 16


class TrustTables:
    """The tables of one session. When one is full, its oldest entries make room."""

    def __init__(
        self,
        store: Store | None,
        change_session: Callable[[Callable[[Record], Record]], None],
    ) -> None:
        """Without a `store`, the tables stay in this process."""
        self._store = store
        self._change_session = change_session
        self._tables: dict[tuple[str, str], tuple[int, Entries]] = {}
        self._lock = fork_safe_lock()

    def reader(self, head: Record, attrs: Mapping[str, Any]) -> Callable[[str, str], str | None]:
        """`SessionSnapshot.trust`. `head` is the main record's part."""
        named = cache(lambda: _named_by(tuple(attrs.values()))) if attrs else frozenset[str]

        def look_up(table: str, form: str) -> str | None:
            if table == "attrs":
                return table if form in named() else None
            if table not in head:
                return None
            # This one only ever withholds trust, so what it has lost could have been anything.
            if table == "written" and table in head["overflowed"]:
                return table
            return self._entries(head, table).get(_digest(head["salt"], form))

        return look_up

    def add(
        self, read_head: Callable[[], Record], source: str, forms: Mapping[str, Iterable[str]]
    ) -> None:
        """Add entries, by table. One that is there already keeps its first source."""
        counts, overflowed, head = {}, [], Record()
        for table, given in forms.items():
            if not (batch := _distinct(given, LIMITS[table] + 1)):
                continue
            head = head or read_head() or self._salted()
            known = self._entries(head, table)
            digests = (_digest(head["salt"], form) for form in batch)
            if new := [digest for digest in digests if digest not in known]:
                # Sorted, since the order of the words would tell much of the text.
                entries = dict.fromkeys(sorted(new[: LIMITS[table]]), source)
                counts[table], lost = self._append(head["salt"], table, entries)
                overflowed += [table] * (lost or len(new) > LIMITS[table])

        def announce(state: Record) -> Record:
            old = state["trust"]
            newest = {table: max(count, old.get(table, 0)) for table, count in counts.items()}
            lost = sorted({*old.get("overflowed", ()), *overflowed})
            return state | {"trust": old | newest | {"overflowed": lost}}

        if counts:
            self._change_session(announce)

    def _salted(self) -> Record:
        head: Record = {}

        def change(state: Record) -> Record:
            nonlocal head
            head = {"salt": os.urandom(16).hex()} | state["trust"]
            return state | {"trust": head}

        self._change_session(change)
        return head

    def _entries(self, head: Record, table: str) -> Entries:
        key = (head["salt"], table)
        count, entries = self._tables.get(key, (0, {}))
        if self._store is not None and count < head.get(table, 0):
            record = records.read(self._store, _KIND, ":".join(key))
            _, entries = self._tables[key] = _parsed(record)
        return entries

    def _append(self, salt: str, table: str, new: Entries) -> tuple[int, bool]:
        """Returns the table's count of changes, and whether anything had to make room."""
        key, limit = (salt, table), LIMITS[table]
        result, lost = (0, new), False

        def extended(count: int, entries: Entries) -> None:
            nonlocal result, lost
            if lost := len(entries) + len(new) > limit:
                # A quarter at a time, so that a full table is not rebuilt for each entry.
                kept = max(limit * 3 // 4 - len(new), 0)
                entries = dict(islice(entries.items(), max(len(entries) - kept, 0), None))
            entries.update({digest: name for digest, name in new.items() if digest not in entries})
            result = count + 1, entries

        def change(record: Record | None) -> Record:
            count, entries = self._tables.get(key, (0, {}))
            is_current = record is not None and record["changes"] == count
            extended(*((count, dict(entries)) if is_current else _parsed(record)))
            runs = groupby(result[1], key=result[1].__getitem__)
            digests = [[source, "".join(run)] for source, run in runs]
            return {"version": _VERSION, "changes": result[0], "digests": digests}

        if self._store is None:
            with self._lock:
                extended(*self._tables.get(key, (0, {})))
                self._tables[key] = result
        else:
            records.update(self._store, _KIND, ":".join(key), change)
            self._tables[key] = result
        return result[0], lost


def discard(store: Store, head: Record) -> None:
    """Delete the tables of a session that has expired."""
    for table in LIMITS.keys() & head.keys():
        records.update(store, _KIND, f"{head['salt']}:{table}", lambda _: None)


def _digest(salt: str, form: str) -> str:
    data = form.encode(errors="surrogatepass")
    return blake2b(data, key=salt.encode(), digest_size=_DIGITS // 2).hexdigest()


def _distinct(forms: Iterable[str], most: int) -> list[str]:
    found: dict[str, None] = {}
    for form in forms:
        found[form] = None
        if len(found) == most:
            break
    return list(found)


def _parsed(record: Record | None) -> tuple[int, Entries]:
    if record is None:
        return 0, {}
    if record["version"] != _VERSION:
        raise StoreError(f"a session, of version {record['version']}, needs a newer agentguard")
    return record["changes"], {
        run[start : start + _DIGITS]: source
        for source, run in record["digests"]
        for start in range(0, len(run), _DIGITS)
    }


@lru_cache(maxsize=256)
def _named_by(attributes: tuple[object, ...]) -> frozenset[str]:
    """Never stored, so that an attribute which is replaced names nothing any more."""
    texts = filter(None, map(tokens.as_text, items_of(attributes)))
    readers = (tokens.forms_of_words, tokens.forms_of_phrases)
    return frozenset(form for text in texts for read in readers for form in read(text))
