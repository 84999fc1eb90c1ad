"""What mode `auto` allows without a prompt: only what is neither a leak nor a lasting loss."""

from __future__ import annotations

from agentguard.core.actions import Run, Write
from agentguard.core.decision import Decision, Verdict
from agentguard.guards.paths.resolve import within
from agentguard.policy.engine import deletions
from agentguard.policy.engine.actions import CheckedAction
from agentguard.policy.engine.compiled import CompiledPolicy

_ONLY_READS = Decision(Verdict.ALLOW, "The command only reads.", "auto.read_only_commands")
_INSIDE = Decision(Verdict.ALLOW, "The write stays inside the workspace.", "auto.workspace_writes")
_REBUILDABLE = Decision(
    Verdict.ALLOW, "The command deletes only what a tool makes again.", "auto.rebuildable"
)
_CONFINED = Decision(
    Verdict.ALLOW, "The command runs confined by the kernel.", "auto.confined_commands"
)


def allowance(compiled: CompiledPolicy, checked: CheckedAction, undoable: bool) -> Decision | None:
    """For an action that nothing objects to. `undoable` says that its tool gets checkpoints."""
    action, chosen = checked.action, compiled.automatic
    confined = checked.confined and "confined_commands" in chosen
    if isinstance(action, Run):
        if action.risk == "read_only" and "read_only_commands" in chosen:
            return _ONLY_READS
        if "workspace_writes" in chosen or confined:
            held = compiled.policy.undo.enabled and (checked.confined or undoable)
            if deletions.only_rebuildable(action, compiled.resolver, checkpointed=held):
                return _REBUILDABLE
        return _CONFINED if confined and not action.discards else None
    if isinstance(action, Write):
        box, whole_tree = compiled.resolver.paths, action.recursive and not action.inferred
        inside = checked.paths and all(within(p, (box.root, *box.roots)) for p in checked.paths)
        if "workspace_writes" in chosen and inside and not whole_tree:
            return _INSIDE
        return _CONFINED if confined else None
    return None
