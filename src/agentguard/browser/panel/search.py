"""One page of the audit, from a log or a feed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeAlias

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from agentguard.audit.reading import Reader
from agentguard.audit.searching import EventQuery, Found, newest_first
from agentguard.browser.panel.feed import Feed, row_of
from agentguard.core.text import printable

_ROWS = 100
_SECONDS = 0.5
"""A search that takes longer answers with how far it got, and the page asks for the rest."""

Position: TypeAlias = Annotated[str, Field(pattern=r"^\w+:\d{1,18}$")]


class LogFile:
    """A JSONL log, which need not exist yet."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(os.path.expanduser(path))

    def version(self) -> str:
        """Changes when a record is added."""
        try:
            found = os.stat(self._path)
        except OSError:
            return ""
        return f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}"

    def newest_first(
        self, query: EventQuery, *, before: str | None, after: str | None
    ) -> Iterator[Found]:
        if not Reader(self._path).exists():
            raise FileNotFoundError("it does not exist yet")
        return newest_first(self._path, query, before=before, after=after)


class AuditSearch(BaseModel):
    """What the page asks for. `before` pages back, and `after` leaves out what it has."""

    model_config = ConfigDict(extra="forbid")

    text: str = Field("", max_length=1000)
    outcome: str = ""
    tool: str = ""
    agent: str = ""
    kind: str = ""
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    before: Position | None = None
    after: Position | None = None

    def run(self, source: LogFile | Feed, always: Mapping[str, str]) -> dict[str, Any]:
        """`top` is where it started, and `next` where to go on, unless nothing is left."""
        chosen = self.model_dump(
            include={"outcome", "tool", "agent", "kind"}, exclude_defaults=True
        )
        equal = {**chosen, **always}
        query = EventQuery(tuple(self.text.split()), equal, self.since, self.until)
        page: dict[str, Any] = {"events": [], "top": None, "next": None, "joins": False}
        rows, deadline = page["events"], time.monotonic() + _SECONDS
        try:
            for position, event in source.newest_first(query, before=self.before, after=self.after):
                page["top"] = page["top"] or position
                page["joins"] = position == self.after
                if event is not None:
                    if len(rows) == _ROWS:
                        return page | {"next": rows[-1]["position"], "joins": False}
                    rows.append(row_of(event) | {"position": position})
                elif time.monotonic() > deadline and position != page["top"]:
                    return page | {"next": position}
        except OSError as error:
            page["problem"] = printable(f"The audit log cannot be read: {error}.")
        return page
