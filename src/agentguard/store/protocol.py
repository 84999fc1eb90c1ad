"""The one protocol that every store keeps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, runtime_checkable


class Store(Protocol):
    """Text records, by kind and key, with one atomic operation to change them.

    Grants, approvals and stops are built on this once, so a new back end needs nothing else.
    Every method is safe across threads, and raises `StoreError` when the store cannot answer.
    """

    def get(self, kind: str, key: str) -> str | None:
        """The record as it is now, or None."""

    def items(self, kind: str) -> dict[str, str]:
        """All the records of one kind as they are now, by key."""

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        """Replace `old` with `new` if the record is still `old`. None means absent."""

    def revision(self) -> int:
        """A number that changes when any record does.

        The gate reads it on every call, so it must not cost a query each time. It shows this
        object's own changes at once, and other processes' within half a second.
        """

    def close(self) -> None:
        """Release connections and threads."""


@runtime_checkable
class DeletesInBulk(Protocol):
    """What a store adds if each change costs it a commit. Pruning otherwise swaps one by one."""

    def discard(self, kind: str, records: Mapping[str, str], /) -> None:
        """Delete, in one commit, each of these records that still has the given value."""
