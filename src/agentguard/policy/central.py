"""An administrator's policy, which lies under the local one.

Every call is decided under both and gets the stricter verdict, so nothing local can loosen it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from agentguard.core.decision import STRICTNESS
from agentguard.core.errors import PolicyError
from agentguard.policy.base import Section
from agentguard.policy.deciding import Assessment
from agentguard.policy.model import Policy

# Tables that are enforced outside a decision, where there is no second verdict to fall back on.
_LOCKED_WHEN_SET = ("confine", "redaction", "mcp")


def layered(local: Policy, central: Policy) -> tuple[Policy, Policy]:
    """Both policies as they are used together: the local one tightened, then the central one."""
    if central.observe:
        raise PolicyError("observe: a central policy always enforces. Try it with `audit replay`.")
    given = central.model_fields_set
    whole = (key for key in _LOCKED_WHEN_SET if key in given)
    for key in (*central.locked, *whole, *_keys_set(central.browser, "browser")):
        local = _with_value(local, central, key)
    if "workspace" in given and not _within(local.workspace, central.workspace):
        raise PolicyError(
            f"workspace: {local.workspace} is outside {central.workspace}, "
            "to which the central policy keeps it"
        )
    central = central.model_copy(update={"workspace": local.workspace})
    return _tightened(local, central), central


def stricter(local: Assessment, central: Assessment, given: Mapping[str, Any]) -> Assessment:
    """One assessment from both layers'. The central one is named when they agree."""
    by_local = STRICTNESS[local.decision.verdict] > STRICTNESS[central.decision.verdict]
    chosen, other = (local, central) if by_local else (central, local)
    findings = tuple(dict.fromkeys(chosen.decision.findings + other.decision.findings))
    budgets = dict(local.budgets or {})
    for pattern, most in (central.budgets or {}).items():
        budgets[pattern] = min(most, budgets.get(pattern, most))
    checked = {k: value for k, value in central.arguments.items() if value is not given.get(k)}
    returns = central.spec.returns or (None if local.spec.returns == "raw" else local.spec.returns)
    return Assessment(
        replace(chosen.decision, findings=findings, layer="local" if by_local else "central"),
        {**local.arguments, **checked},
        replace(local.spec, returns=returns),
        max(local.effects, central.effects, key=len),
        [*local.asking, *central.asking],
        budgets,
        central.step if local.step is None else local.step,
        local.untrusted or central.untrusted,
        local.private or central.private,
        local.secrets,
    )


def _tightened(local: Policy, central: Policy) -> Policy:
    """`gate.paths`, `gate.hosts` and the kernel go by the local policy, so it must hold both."""
    ours, theirs = local.paths, central.paths
    writable = (central.workspace, *theirs.roots)
    paths = {
        "deny": (*ours.deny, *theirs.deny),
        "read_only": (*ours.read_only, *theirs.read_only),
        "exceptions": tuple(pattern for pattern in ours.exceptions if pattern in theirs.exceptions),
        "unsafe_disable": ours.unsafe_disable and theirs.unsafe_disable,
    }
    if not theirs.unsafe_disable:
        paths["roots"] = tuple(root for root in ours.roots if _within(root, *writable))
        paths["read_only_roots"] = tuple(
            root
            for root in ours.read_only_roots
            if _within(root, *writable, *theirs.read_only_roots)
        )
    denied = central.listed_hosts("deny")
    changes = {
        "paths": ours.model_copy(update=paths),
        "network": local.network.model_copy(update={"deny": (*local.network.deny, *denied)}),
        "deny": (*local.deny, *central.deny),
        "rules": (*local.rules, *(rule for rule in central.rules if rule.verdict == "deny")),
        "secrets": local.secrets | central.secrets,
        "observe": False,
    }
    return local.model_copy(update=changes)


def _keys_set(value: object, key: str) -> Iterator[str]:
    """The dotted key of each value that a table spells out."""
    if isinstance(value, Section):
        for name in value.model_fields_set:
            yield from _keys_set(getattr(value, name), f"{key}.{name}")
    else:
        yield from (f"{key}.{name}" for name in value) if isinstance(value, dict) else [key]


def _with_value(target: Any, source: Any, key: str) -> Any:
    """`target`, with what `source` has under the dotted `key`."""
    if not isinstance(source, Section):
        return {k: v for k, v in target.items() if k != key} | {
            k: source[k] for k in {key} & source.keys()
        }
    name, _, rest = key.partition(".")
    value = getattr(source, name)
    if rest:
        value = _with_value(getattr(target, name), value, rest)
    return target.model_copy(update={name: value})


def _within(path: str, *folders: str) -> bool:
    starts = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
    return os.path.join(os.path.realpath(path), "").startswith(starts)
