"""The one protocol that every store keeps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, runtime_checkable


class Store(Protocol):
    """The protocol of a store, which keeps text records by kind and key.

    Grants, approvals, limits and stops are all built on these methods, so a store of your own needs
    no others. Every method must be safe across threads, and raise `StoreError` when the store
    cannot answer.
    """

    def get(self, kind: str, key: str) -> str | None:
        """Read one record.

        Args:
            kind: The kind of the record.
            key: The key of the record.

        Returns:
            The record as it is now, or None if there is none.
        """

    def items(self, kind: str) -> dict[str, str]:
        """Read all the records of one kind.

        Args:
            kind: The kind of the records.

        Returns:
            The records as they are now, by key.
        """

    def swap(self, kind: str, key: str, old: str | None, new: str | None) -> bool:
        """Change a record in one atomic step, unless someone else has changed it first.

        Args:
            kind: The kind of the record.
            key: The key of the record.
            old: The value that the record must still have, or None if it must be absent.
            new: The new value, or None to delete the record.

        Returns:
            Whether the record still had the value `old`, and so was changed.
        """

    def revision(self) -> int:
        """Tell whether anything has changed.

        The gate calls this for every tool call, so it must not cost a query each time.

        Returns:
            A number that changes when any record does. It shows this object's own changes at once,
            and those of other processes within half a second.
        """

    def close(self) -> None:
        """Release the store's connections and threads."""


@runtime_checkable
class DeletesInBulk(Protocol):
    """What a store adds if each change costs it a commit. Pruning otherwise swaps one by one."""

    def discard(self, kind: str, records: Mapping[str, str], /) -> None:
        """Delete, in one commit, each of these records that still has the given value."""
