"""The flow rule: untrusted content, private data and a way out never meet without a person."""

from __future__ import annotations

from agentguard.core.actions import Run
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Finding, Verdict
from agentguard.policy.categories import LOCAL
from agentguard.policy.compiled import Compiled
from agentguard.policy.effects import Effect, describe


def takes_in_untrusted(spec: ToolSpec, effects: list[Effect]) -> bool:
    return spec.untrusted or any(effect.kind in ("fetch", "submit") for effect in effects)


def reads_private(compiled: Compiled, spec: ToolSpec, effects: list[Effect]) -> bool:
    if spec.private or not compiled.private:
        return spec.private
    return any(_may_read_private(compiled, effect) for effect in effects)


def _may_read_private(compiled: Compiled, effect: Effect) -> bool:
    if isinstance(effect.action, Run):
        # Nobody can tell what a script reads.
        return effect.action.risk in ("executes", "unknown")
    if effect.kind != "read":
        return False
    return not effect.paths or any(
        compiled.private.matches(path) or _is_folder_above(compiled, path)
        for path in effect.paths + effect.names
    )


def _is_folder_above(compiled: Compiled, path: str) -> bool:
    """A search of a folder reads what is under it."""
    from os.path import isdir

    return compiled.private.reaches(path) and isdir(path)


def can_send(spec: ToolSpec, effect: Effect) -> bool:
    if isinstance(effect.action, Run):
        # A confined command's only way out is the proxy, where each connection is judged.
        return effect.action.risk not in (None, "read_only", "writes") and not effect.confined
    if effect.category is None:
        return spec.untrusted or not spec.private
    return effect.category not in LOCAL


def objection(effect: Effect, untrusted: str, private: str) -> Finding:
    reason = (
        f"{describe(effect)} could send data out, after {untrusted} took in untrusted content "
        f"and {private} read private data."
    )
    return Finding(Verdict.ASK, reason, "flow")
