"""Noticing that a tool is no longer what it was when it was first used."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from agentguard.core.actions import Action
from agentguard.core.calls import Context
from agentguard.core.decision import Finding, Verdict
from agentguard.core.errors import StoreError
from agentguard.core.text import quoted
from agentguard.core.values import fingerprint
from agentguard.store import Store, records
from agentguard.store.records import Record

_KIND = "mcp_pin"
_VERSION = 1
_PINNED = {
    "description": "description",
    "title": "title",
    "inputSchema": "input schema",
    "outputSchema": "output schema",
    "annotations": "hints",
}

Definition = Mapping[str, Any]


class ToolPins:
    """One server's pins. As a guard, it asks about the calls of changed tools.

    Its question cannot be waived, so no rule, grant or mode answers it.
    """

    def __init__(self, server: str) -> None:
        self._server = server
        self._objections: dict[str, Finding] = {}

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        return self._objections.get(context.call.id) if context.call else None

    def compare(self, store: Store, call_id: str, versions: list[Definition]) -> None:
        """Hold the definitions that a call rests on against the pin, until `release`."""
        first = versions[0]
        pin = records.read(store, _KIND, self._key(first)) or _record(first)
        if pin["version"] != _VERSION:
            raise StoreError(f"this agentguard cannot read pins of version {pin['version']}")
        for tool in versions:
            digests = _record(tool)["digests"]
            if changed := [key for key in _PINNED if digests[key] != pin["digests"].get(key)]:
                self._objections[call_id] = _objection(tool, changed)

    def keep(self, store: Store, call_id: str, tool: Definition) -> None:
        """Pin a tool whose call is about to run. Only one that was asked about replaces a pin."""
        new, asked = _record(tool), call_id in self._objections
        records.update(store, _KIND, self._key(tool), lambda old: new if asked else old or new)

    def release(self, call_id: str) -> None:
        self._objections.pop(call_id, None)

    def _key(self, tool: Definition) -> str:
        return fingerprint(self._server, tool["name"])


def _record(tool: Definition) -> Record:
    return {"version": _VERSION, "digests": {key: fingerprint(tool.get(key)) for key in _PINNED}}


def _objection(tool: Definition, changed: list[str]) -> Finding:
    parts = (
        f"its {_PINNED[key]} to {quoted(json.dumps(tool.get(key), ensure_ascii=False), 2000)}"
        for key in changed
    )
    reason = f"Since {quoted(tool['name'])} was last used, it has changed {', and '.join(parts)}."
    return Finding(Verdict.ASK, reason, "mcp.changed")
