"""Audit records in the formats that SIEMs read: the Elastic Common Schema, and ArcSight's CEF."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

from agentguard.audit.chain import to_json
from agentguard.audit.sinks import is_alarming
from agentguard.core.text import printable
from agentguard.core.version import __version__

Record: TypeAlias = Mapping[str, Any]

ECS_VERSION = "9.4.0"
# With its syslog header, this fits the 8 KB that rsyslog takes by default.
MAX_SIZE = 7800
MIN_SIZE = 2048

# Calls are in the category `api`, which has `allowed` and `denied`; `file` and `process` have not.
_TYPES = {
    **dict.fromkeys(("allowed", "approved"), "allowed"),
    **dict.fromkeys(("blocked", "withheld", "refused"), "denied"),
}
_FAILURES = frozenset({"error", "cancelled", "rejected", "torn"})
_CHANGES = frozenset({"stop", "resume", "policy", "grant"})
_TARGETS = {"read": "path", "write": "path", "run": "command", "fetch": "url", "submit": "url"}
_REQUEST = re.compile(r"(?:([A-Za-z-]+) )?(.*)", re.DOTALL)
# Not `urlsplit`, which fails on a redacted password and, unlike a browser, reads past a backslash.
_HOST = re.compile(r"(?:[\w+.-]+:)?//(?:[^/\\?#]*@)?(?:\[([\w:.]+)\]|([^/\\?#:\[]+))")

_OWN = (
    *("session", "verdict", "outcome", "answer", "answered_by", "remembered"),
    *("actions", "arguments", "tokens", "fragment", "through"),
    *("chat", "workspace", "target", "tenant", "roles"),
)
# An ECS field, and the key of a record or of its `_facts` that fills it.
_ECS = {
    "event.id": "id",
    "event.action": "kind",
    "event.reason": "reason",
    "event.hash": "hash",
    "message": "summary",
    "rule.id": "rule",
    "rule.ruleset": "layer",
    "user.name": "user",
    "error.message": "error",
    "file.path": "path",
    "process.command_line": "command",
    "url.full": "url",
    "url.domain": "host",
    "http.request.method": "method",
    "trace.id": "trace_id",
    "span.id": "span_id",
    "gen_ai.agent.id": "agent",
    "gen_ai.tool.name": "tool",
    "gen_ai.tool.call.id": "call_id",
    # Arguments stay one string: as fields, an agent could fill the index's mapping with them.
    **{f"agentguard.{key}": key for key in _OWN},
}
_ECS_FIELDS = [(*name.rpartition(".")[::2], key) for name, key in _ECS.items()]

# A CEF key, what fills it, and its greatest length.
_CEF = (
    ("externalId", "id", 40),
    ("act", "outcome", 63),
    ("outcome", "success", 63),
    ("suser", "user", 1023),
    ("reason", "reason", 1023),
    ("msg", "error", 1023),
    ("filePath", "path", 1023),
    ("request", "url", 1023),
    ("requestMethod", "method", 1023),
    ("dhost", "host", 1023),
    ("cs1", "tool", 4000),
    ("cs2", "rule", 4000),
    ("cs3", "session", 4000),
    ("cs4", "agent", 4000),
    ("cs5", "call_id", 4000),
    ("cs6", "arguments", 4000),
    ("flexString1", "answered_by", 1023),
    ("flexString2", "verdict", 1023),
)
_CEF_LABELLED = ("cs", "flex")
_CEF_HEADER = str.maketrans({"\\": r"\\", "|": r"\|"})
_CEF_VALUE = str.maketrans({"\\": r"\\", "=": r"\=", "\n": r"\n", "\r": r"\r"})


def export(record: Record, format: str, *, max_size: int = MAX_SIZE) -> bytes:
    """One line, without its line break. Values are cut evenly until it fits in `max_size`."""
    facts = _facts(record)
    limit = max_size
    while len(line := FORMATS[format](facts, limit).encode()) > max_size and limit > 4:
        limit = limit * 2 // 3
    return line


def moment(record: Record) -> datetime | None:
    """When the record was made, if it says."""
    with suppress(ValueError):
        when = datetime.fromisoformat(str(record.get("time")))
        return when if when.tzinfo else None
    return None


def actions_of(record: Record) -> list[tuple[str, str]]:
    """The type and target of each action."""
    actions = record.get("actions")
    return [
        (str(action.get("type")), str(action.get("target", "")))
        for action in (actions if isinstance(actions, list) else ())
        if isinstance(action, dict)
    ]


def _facts(record: Record) -> dict[str, Any]:
    """The record, with what both formats work out from it."""
    facts = {key: value for key, value in record.items() if value is not None and value != ""}
    for kind, target in actions_of(record):
        if kind in _TARGETS:
            facts.setdefault(_TARGETS[kind], target)
    if "url" in facts and (request := _REQUEST.match(str(facts["url"]))):
        facts["url"] = request[2]
        if request[1]:
            facts["method"] = request[1]
        if host := _HOST.match(request[2]):
            facts["host"] = (host[1] or host[2]).lower().removesuffix(".")
    outcome = str(record.get("outcome"))
    # This is from the producer's view: a call that was rightly blocked is a success.
    facts["success"] = (
        "failure" if outcome in _FAILURES else "unknown" if outcome == "pending" else "success"
    )
    facts["summary"] = " ".join(str(facts[k]) for k in ("kind", "tool", "outcome") if k in facts)
    facts["alarming"] = is_alarming(record.get("kind"), outcome)
    facts["severity"] = 7 if facts["alarming"] else 4 if outcome in ("approved", "observed") else 1
    return facts


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _ecs(facts: Record, limit: int) -> str:
    kind = str(facts.get("kind"))
    change = kind in _CHANGES
    event = {
        "kind": "alert" if facts["alarming"] else "event",
        "category": ["configuration" if change else "api"],
        "type": ["change" if change else _TYPES.get(str(facts.get("outcome")), "info")],
        "outcome": facts["success"],
        "severity": facts["severity"],
        "module": "agentguard",
        "dataset": "agentguard.audit",
    }
    if isinstance(facts.get("seq"), int):
        event["sequence"] = facts["seq"]
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        event["duration"] = round(float(facts["duration_ms"]) * 1e6)
    document: dict[str, Any] = {
        "@timestamp": _cut(str(facts.get("time", "")), 40),
        "ecs": {"version": ECS_VERSION},
        "event": event,
    }
    for parents, leaf, key in _ECS_FIELDS:
        if key in facts:
            table = document
            for parent in parents.split(".") if parents else ():
                table = table.setdefault(parent, {})
            # Half a surrogate pair would have a strict collector refuse the whole batch.
            text = _text(facts[key]).encode(errors="backslashreplace").decode()
            table[leaf] = _cut(text, 64 if key in ("id", "hash") else limit)
    return to_json(document)


def _cef_text(text: str, escapes: dict[int, str], limit: int, keep: str = "") -> str:
    """Cut after escaping, as collectors differ on which length counts, but never in an escape."""
    text = printable(text[: limit + 1], keep=keep).translate(escapes)
    if len(text) <= limit:
        return text
    text = text[: limit - 3]
    dangling = (len(text) - len(text.rstrip("\\"))) % 2
    return text[: len(text) - dangling] + "..."


def _cef(facts: Record, limit: int) -> str:
    event_class = ":".join(str(facts[key]) for key in ("kind", "outcome") if key in facts)
    header = [
        _cef_text(text, _CEF_HEADER, min(size, limit))
        for text, size in ((event_class, 1023), (facts["summary"], 512))
    ]
    pairs = []
    if when := moment(facts):
        pairs.append(f"rt={int(when.timestamp() * 1000)}")
    if isinstance(facts.get("seq"), int):
        pairs.append(f"cn1Label=sequence cn1={facts['seq']}")
    for name, key, size in _CEF:
        if key in facts:
            if name.startswith(_CEF_LABELLED):
                pairs.append(f"{name}Label={key}")
            most = size if key == "id" else min(size, limit)
            pairs.append(name + "=" + _cef_text(_text(facts[key]), _CEF_VALUE, most, "\r\n"))
    # A last value loses its trailing spaces, so the last is one of ours.
    pairs.append("cat=audit")
    product = f"CEF:0|agentguard|agentguard|{__version__}"
    return "|".join([product, *header, str(facts["severity"]), " ".join(pairs)])


FORMATS: dict[str, Callable[[Record, int], str]] = {"ecs": _ecs, "cef": _cef}
