"""From recorded calls to the narrowest rules that allow them."""

from __future__ import annotations

import glob
import math
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any

from agentguard.audit.formats import Record
from agentguard.cli.common.audit_replay import (
    ALTERED,
    FROM_STATE,
    NUMBER,
    RAN,
    recorded_action,
    recorded_arguments,
    recorded_spec,
)
from agentguard.core.actions import Query, Run
from agentguard.core.calls import SessionInfo, ToolSpec
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.core.values import fingerprint, leaves
from agentguard.guards.paths.patterns import escape
from agentguard.policy import Policy
from agentguard.policy.active import ActivePolicies
from agentguard.policy.engine.actions import CheckedAction, is_whole_command
from agentguard.policy.engine.arguments import BadArgument
from agentguard.policy.engine.conditions import Conditions
from agentguard.policy.engine.inputs import DecisionInput, SessionSnapshot
from agentguard.policy.engine.rules import parse
from agentguard.policy.engine.suggested_rules import place_of
from agentguard.policy.schema import files
from agentguard.policy.schema.categories import DEFAULTS
from agentguard.policy.schema.presets import overlay, preset_settings

# Such numbers name or count off something, so that the largest one seen is no bound.
_NOT_AN_AMOUNT = re.compile(r"(?i:(\b|_)(id|number|no|page|offset|limit|line|year|zip)s?$)|Ids?$")
# Under such a name, digits are an amount even as text.
_MONEY = re.compile(r"(?i)(amount|price|total|cost)s?$")
_MOST_VALUES = 50


@dataclass
class _Seen:
    """The calls that need one rule, each by its arguments."""

    ran: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    refused: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    spec: ToolSpec = field(default_factory=ToolSpec)


class Suggestion:
    """Takes in a log's records one by one."""

    def __init__(self, base: dict[str, Any], file: str | None, warn: Callable[[str], None]) -> None:
        self._keys, self._warn = _allowing_nothing(base), warn
        self._folder = os.path.dirname(os.path.abspath(file or "policy"))
        self._policies = lru_cache(maxsize=32)(self._compile)
        self._policies(None)
        self._seen: dict[tuple[str | None, str], _Seen] = {}
        self._left_out: Counter[str] = Counter()

    def add(self, record: Record) -> None:
        if record["kind"] not in ("decision", "action") or "actions" not in record:
            return
        try:
            ran = record["outcome"] in RAN and record["verdict"] != Verdict.DENY
            if record["outcome"] == "observed" and not ran:
                self._left_out[f"{quoted(record['tool'])}: the policy would have denied it"] += 1
            # A limit or the flow rule would object again, whatever is allowed.
            if ran or (record["outcome"] != "pending" and not FROM_STATE.match(record["rule"])):
                self._add(record, ran)
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            self._warn(f"Skipped record {record.get('seq')}: it cannot be decided ({error!r}).")

    def policy_keys(self) -> dict[str, Any]:
        keys = self._keys
        for (agent, rule), seen in sorted(
            self._seen.items(), key=lambda p: (p[0][0] or "", p[0][1])
        ):
            if not seen.ran:
                continue
            lists = keys.setdefault("agents", {}) if agent else None
            lists = keys if lists is None else lists.setdefault(agent, dict(lists.get("*", {})))
            # Only a rule on a whole tool or category needs its arguments bounded.
            whole = "(" not in rule or rule.startswith("category(")
            when = _bounds(seen) if whole else _methods(seen) if rule.startswith("fetch(") else {}
            if re.match(r"sql\((?!transaction|lock)\w+\)", rule):
                when = _statements(seen)
            if when is None:
                self._left_out[f"{quoted(rule)}: no condition parts it from other calls"] += 1
            elif when:
                written = {
                    "verdict": "allow",
                    "action" if "(" in rule else "tool": rule,
                    "when": when,
                }
                lists["rules"] = [*lists.get("rules", ()), written]
            else:
                lists["allow"] = [*lists.get("allow", ()), rule]
        for cause, count in self._left_out.items():
            self._warn(f"Left out {count} of {cause}.")
        if not any(seen.ran for seen in self._seen.values()):
            self._warn("No call in this log can be allowed, so this policy asks about everything.")
        return keys

    def _compile(self, workspace: str | None) -> ActivePolicies:
        keys = files.anchored(self._keys, self._folder)
        # Any category that a recorded call ran under can be opened for it.
        keys["categories"] = dict.fromkeys(DEFAULTS, "ask") | keys["categories"]
        keys["workspace"] = workspace or keys.get("workspace", self._folder)
        return ActivePolicies(Policy(**keys), None, (), ())

    def _add(self, record: Record, ran: bool) -> None:
        tool, arguments, agent = record["tool"], recorded_arguments(record), record.get("agent")
        folder = record.get("workspace")
        policies = self._policies(folder if folder and os.path.isdir(folder) else None)
        action = recorded_action(record) if record["kind"] == "action" else None
        if record["kind"] == "action" and action is None:
            return
        call = DecisionInput(tool, arguments, "", recorded_spec(record), action=action)
        session = SessionSnapshot(
            SessionInfo("", agent, record.get("user")),
            record.get("chat"),
            (agent,),
            attrs=record.get("attrs", {}),
        )
        evaluation = policies.decide(call, session)
        actions = [checked for checked in evaluation.actions if not is_whole_command(checked)]
        rules = [_exact_rule(checked, tool, policies) for checked in actions]
        if ran and (cause := _cannot_allow(record, evaluation.decision.verdict, actions, rules)):
            self._left_out[f"{quoted(tool)}: {cause}"] += 1
            return
        for checked, rule in zip(actions, rules, strict=True):
            seen = self._seen.setdefault((agent, rule or ""), _Seen())
            seen.spec = evaluation.spec
            if action is None or not seen.ran:  # An action's record holds no arguments.
                (seen.ran if ran else seen.refused)[fingerprint(arguments)] = arguments
            if ran and DEFAULTS.get(checked.category or "") is Verdict.DENY:
                self._keys["categories"].setdefault(checked.category, "ask")


def _allowing_nothing(base: dict[str, Any]) -> dict[str, Any]:
    """The keys of a policy, less all that lets a call run unasked."""
    name = base.get("extends")
    keys = overlay(preset_settings(name), base) if isinstance(name, str) else dict(base)
    Policy(**{k: v for k, v in keys.items() if k in ("categories", "agents", "rules", "tools")})
    for key in ("extends", "observe", "auto_approve", "mode"):
        keys.pop(key, None)
    for lists in (keys, *keys.get("agents", {}).values()):
        lists.pop("allow", None)
        if kept := [r for r in lists.pop("rules", ()) if r["verdict"].strip().lower() != "allow"]:
            lists["rules"] = kept
    for tool in keys.get("tools", {}).values():
        if tool.get("verdict", "").strip().lower() == "allow":
            del tool["verdict"]
    asking = {name: "ask" for name, verdict in DEFAULTS.items() if verdict is Verdict.ALLOW}
    given = {
        name: "deny" if v.lower() == "deny" else "ask"
        for name, v in keys.get("categories", {}).items()
    }
    network = {k: v for k, v in keys.get("network", {}).items() if k != "allow" and v != "allow"}
    keys |= {"categories": asking | given, "network": network}
    return {"version": 1} | {key: value for key, value in keys.items() if value != {}}


def _cannot_allow(
    record: Record, verdict: Verdict, actions: list[CheckedAction], rules: list[str | None]
) -> str | None:
    if verdict is Verdict.DENY:
        return "a boundary denies it"
    recorded = {each["type"] for each in record["actions"]} - {"use"}
    if not recorded <= {"run" if checked.kind == "shell" else checked.kind for checked in actions}:
        return "its tool is described in a policy, so give that with --policy"
    if not all(rules) or any(not f.waivable for checked in actions for f in checked.findings):
        return "no narrow rule can allow it"
    return None


def _exact_rule(checked: CheckedAction, tool: str, policies: ActivePolicies) -> str | None:
    name, action, subject = glob.escape(tool), checked.action, None
    if isinstance(action, Run):
        words = [word for word in action.words if word is not None]
        subject = shlex.join(words) if len(words) == len(action.words) else None
    elif checked.kind in ("read", "write"):
        # A rule on a folder would cover all that lies in it.
        one_file = len(checked.paths) == 1 and not os.path.isdir(checked.paths[0])
        subject = escape(checked.paths[0], policies.paths.root) if one_file else None
    elif checked.kind == "fetch":
        subject = place_of(checked)
    elif isinstance(action, Query) and checked.category != "database_delete":
        subject = action.verb and f"{action.verb} {glob.escape(action.name)}".strip()
    elif checked.kind in ("use", "sql"):
        rule = f"category({checked.category}) in {name}" if checked.category else name
        return rule if _covers(rule, checked, policies) else None
    rule = f"{checked.kind}({subject}) in {name}"
    usable = subject and subject.isprintable() and not ALTERED.search(subject)
    return rule if usable and _covers(rule, checked, policies) else None


def _covers(rule: str, checked: CheckedAction, policies: ActivePolicies) -> bool:
    try:
        return (
            rule.isprintable() and parse(rule, Verdict.ALLOW, policies.paths).test(checked) is True
        )
    except PolicyError:
        return False


def _bounds(seen: _Seen) -> dict[str, Any] | None:
    """Conditions that every call which ran meets, and no refused one. None if there are none."""
    ran = list(seen.ran.values())
    when: dict[str, Any] = dict(_amounts(ran))
    refused = [arguments for key, arguments in seen.refused.items() if key not in seen.ran]
    columns = dict(_columns(ran))
    for name, values in columns.items():
        if len(values) == 1 and isinstance(values[0], bool):
            when[name] = {"eq": values[0]}
    # The arguments with the fewest values are the likeliest to be choices, not free text.
    for name, values in sorted(columns.items(), key=lambda column: len(column[1])):
        passing = [arguments for arguments in refused if _meets(arguments, when)]
        listable = len(values) <= _MOST_VALUES and not any(ALTERED.search(str(v)) for v in values)
        if listable and not all(_meets(each, {name: {"in": values}}) for each in passing):
            when[name] = {"in": values}
    return None if any(_meets(arguments, when) for arguments in refused) else when


def _amounts(calls: list[Mapping[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A bound for each argument or field that has held an amount, if only in some of the calls."""
    columns: dict[str, list[Any]] = {}
    given: Counter[str] = Counter()
    for call in calls:
        found = list(leaves({name: value for name, value in call.items() if "." not in name}))
        given.update({name for name, _ in found})
        for name, value in found:
            columns.setdefault(name, []).append(value)
    for name, values in columns.items():
        numbers = [v for v in values if type(v) in (int, float, Decimal) and abs(v) < math.inf]
        others = list(dict.fromkeys(v for v in values if isinstance(v, str | bool)))
        if _MONEY.search(name):
            numbers += [Decimal(v) for v in others if NUMBER.fullmatch(str(v))]
        if not numbers or _NOT_AN_AMOUNT.search(name):
            continue
        tests: list[dict[str, Any]] = [{"gte": min(0, *numbers), "lte": max(numbers)}]
        if listable := [v for v in others if not ALTERED.search(str(v))][:_MOST_VALUES]:
            tests.append({"in": listable})
        if None in values or given[name] < len(calls):
            tests.append({"exists": False})
        yield name, tests[0] if len(tests) == 1 else {"any": tests}


def _statements(seen: _Seen) -> dict[str, Any] | None:
    """`SELECT 1` names no table, so its rule alone would cover them all."""
    names = [name.rstrip("?") for name in seen.spec.names("sql")]
    found = {name: texts for name, texts in _columns(list(seen.ran.values())) if name in names}
    return {name: {"in": texts} for name, texts in found.items()} or None


def _methods(seen: _Seen) -> dict[str, Any]:
    """`fetch(HOST)` allows any method, so a tool that takes one is held to those that it used."""
    ran, (method, body) = list(seen.ran.values()), (seen.spec.method, seen.spec.body)
    when: dict[str, Any] = {
        name: {"in": v} for name, v in _columns(ran) if name == (method or "").rstrip("?")
    }
    if body and all(call.get(body.rstrip("?")) is None for call in ran):
        when[body.rstrip("?")] = {"exists": False}
    return when


def _columns(calls: list[Mapping[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    """Each argument that every call gives as one plain value or a list of them, with its values."""
    for name in calls[0]:
        given = [call.get(name) for call in calls]
        items = [
            item
            for value in given
            for item in (value or [None] if isinstance(value, list) else [value])
        ]
        if "." not in name and all(isinstance(item, str | int | float | Decimal) for item in items):
            yield name, list(dict.fromkeys(items))


def _meets(arguments: Mapping[str, Any], when: Mapping[str, Any]) -> bool:
    try:
        return Conditions(when, "when").hold(arguments, {}, {}, allowing=True) is True
    except BadArgument:
        return False
