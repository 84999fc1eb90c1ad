"""The flow rule: untrusted content, private data and a way out never meet without a person."""

from __future__ import annotations

from os.path import isdir

from agentguard.core.actions import Run
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Finding, Verdict
from agentguard.policy.engine.actions import CheckedAction, describe
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.schema.categories import LOCAL


def takes_in_untrusted(spec: ToolSpec, actions: list[CheckedAction]) -> bool:
    return spec.untrusted or any(checked.kind in ("fetch", "submit") for checked in actions)


def reads_private(compiled: CompiledPolicy, spec: ToolSpec, actions: list[CheckedAction]) -> bool:
    if spec.private or not compiled.private:
        return spec.private
    return any(_may_read_private(compiled, checked) for checked in actions)


def _may_read_private(compiled: CompiledPolicy, checked: CheckedAction) -> bool:
    if isinstance(checked.action, Run):
        # Nobody can tell what a script reads.
        return checked.action.risk in ("executes", "unknown")
    if checked.kind != "read":
        return False
    return not checked.paths or any(
        compiled.private.matches(path) or _is_folder_above(compiled, path)
        for path in checked.paths + checked.names
    )


def _is_folder_above(compiled: CompiledPolicy, path: str) -> bool:
    """A search of a folder reads what is under it."""
    return compiled.private.reaches(path) and isdir(path)


def can_send(spec: ToolSpec, checked: CheckedAction) -> bool:
    if isinstance(checked.action, Run):
        # A confined command's only way out is the proxy, where each connection is judged.
        return checked.action.risk not in (None, "read_only", "writes") and not checked.confined
    if checked.category is None:
        return spec.untrusted or not spec.private
    return checked.category not in LOCAL


def objection(checked: CheckedAction, untrusted: str, private: str) -> Finding:
    reason = (
        f"{describe(checked)} could send data out, after {untrusted} took in untrusted content "
        f"and {private} read private data."
    )
    return Finding(Verdict.ASK, reason, "flow")
