"""The local policy as a central one leaves it.

`gate.paths`, the kernel and the browser enforce outside any decision, where there is no second
verdict to fall back on. They go by the local policy, so that must hold the central limits too.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from agentguard.core.actions import Action
from agentguard.core.calls import Context
from agentguard.core.decision import Decision, Finding, settle
from agentguard.core.errors import PolicyError
from agentguard.guards.domains.matcher import DomainMatcher, Located
from agentguard.guards.paths.patterns import escape
from agentguard.policy.engine.compiled import CompiledPolicy, path_denials
from agentguard.policy.policy import Policy
from agentguard.policy.schema.section import Section
from agentguard.policy.schema.settings import written_keys

_LOCKED_WHEN_SET = ("confine", "redaction", "mcp", "undo")


def layered(
    local: Policy, central: Policy, protect: Iterable[str]
) -> tuple[Policy, CompiledPolicy]:
    """Both policies as they are used together: the local one tightened, then the central one."""
    if central.observe:
        raise PolicyError("observe: a central policy always enforces. Try it with `audit replay`.")
    for key in _locked(central):
        local = _with_value(local, central, key)
    home = central.workspace if "workspace" in written_keys(central) else local.workspace
    if not _within(local.workspace, home):
        raise PolicyError(
            f"workspace: {local.workspace} is outside {home}, to which the central policy keeps it"
        )
    # The local layer checks all the secrets, since it is the one that fills them in.
    local = local.model_copy(update={"secrets": local.secrets | central.secrets, "observe": False})
    central = central.model_copy(update={"workspace": home, "secrets": {}})
    compiled = CompiledPolicy(central, protect=protect, start=os.path.realpath(local.workspace))
    return _tightened(local, compiled), compiled


def _locked(central: Policy) -> Iterator[str]:
    yield from central.locked
    yield from (key for key in _LOCKED_WHEN_SET if key in central.model_fields_set)
    yield from _keys_set(central.browser, "browser")
    if "confined_commands" in central.auto_approve:
        yield from ("confine", "undo")


def _tightened(local: Policy, central: CompiledPolicy) -> Policy:
    ours, theirs, home = local.paths, central.policy.paths, central.policy.workspace

    def as_meant(patterns: Iterable[str]) -> list[str]:
        moved = home != local.workspace
        return [each for p in patterns for each in (_from_folder(p, home) if moved else [p])]

    paths = {
        "deny": (*ours.deny, *as_meant([*theirs.deny, *path_denials(central.rules, "read")])),
        "read_only": (
            *ours.read_only,
            *as_meant([*theirs.read_only, *path_denials(central.rules, "write")]),
        ),
        "exceptions": tuple(p for p in ours.exceptions if p in theirs.exceptions),
        "unsafe_disable": ours.unsafe_disable and theirs.unsafe_disable,
    }
    if theirs.outside == "deny":  # It also keeps the repository around a workspace from commands.
        paths["outside"] = "deny"
    if not theirs.unsafe_disable:
        writable = (home, *theirs.roots)
        readable = (*writable, *theirs.read_only_roots)
        paths["roots"] = tuple(root for root in ours.roots if _within(root, *writable))
        paths["read_only_roots"] = tuple(r for r in ours.read_only_roots if _within(r, *readable))
    denied = (*local.network.deny, *central.policy.listed_hosts("deny"))
    network = local.network.model_copy(update={"deny": denied})
    changes: dict[str, Section] = {"paths": ours.model_copy(update=paths), "network": network}
    if local.confine.expose:
        expose = tuple(p for p in local.confine.expose if p in central.policy.confine.expose)
        changes["confine"] = local.confine.model_copy(update={"expose": expose})
    return local.model_copy(update=changes)


def _from_folder(pattern: str, folder: str) -> list[str]:
    """Patterns that mean, from any workspace, what `pattern` means from `folder`."""
    text = pattern.strip().replace("\\", "/")
    if "/" not in text.rstrip("/") or text.startswith(("//", "~")):
        return [pattern]
    under = f"/{escape(folder, os.sep).removeprefix('.')}/{text.lstrip('/')}"
    return [under, f"/{text}"] if text.startswith("/") else [under]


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


class BothMatchers(DomainMatcher):
    """`gate.hosts` under a central policy: a host or an address must pass in both layers."""

    def __init__(self, local: DomainMatcher, central: DomainMatcher) -> None:
        super().__init__()
        self._layers = (central, local)

    def locate(self, url: str) -> Located:
        places = [layer.locate(url) for layer in self._layers]
        return places[0]._replace(finding=_worst([place.finding for place in places]))

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        return _worst([layer.judge(action, context) for layer in self._layers])

    def check_address(self, host: str, address: str, port: int) -> Decision:
        decisions = (layer.check_address(host, address, port) for layer in self._layers)
        return settle(finding for decision in decisions for finding in decision.findings)


def _worst(findings: list[Finding | None]) -> Finding | None:
    decision = settle(findings)
    return next((each for each in decision.findings if each.reason == decision.reason), None)
