"""Which questions about paths a confined command makes needless, and the one that it adds."""

from __future__ import annotations

from agentguard.core.actions import Run
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy.effects import Effect

_PRIVATE = ("/tmp/",)
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/")


def left_to_ask(effect: Effect, findings: list[Finding], effects: list[Effect]) -> list[Finding]:
    """The kernel answers for a path that was not worked out, and has a /tmp of its own."""
    outside = any(finding.rule == "path.outside" for finding in findings)
    if outside and _is_moved_into(effect, effects):
        reason = (
            f"What is moved to {quoted(effect.target)} would be lost: a confined command's own "
            "folders are emptied when it ends. Move it inside the workspace."
        )
        return [Finding(Verdict.ASK, reason, "confine.lost"), *findings]
    folders = _PRIVATE + _SYSTEM if effect.kind == "read" else _PRIVATE
    provided = effect.paths and all(f"{path}/".startswith(folders) for path in effect.paths)
    answered = ("path.unknown", "path.outside") if provided else ("path.unknown",)
    return [f for f in findings if not (f.waivable and f.rule in answered)]


def _is_moved_into(effect: Effect, effects: list[Effect]) -> bool:
    """Whether the command has an `mv` that may take something from the workspace to this place."""
    if effect.kind != "write":
        return False
    for run in (each.action for each in effects if isinstance(each.action, Run)):
        if run.words and (run.words[0] or "").rpartition("/")[2] == "mv":
            words = [word or "" for word in run.words[1:]]
            operands = [word for word in words if not word.startswith("-")]
            # With -t the target need not come last, so any operand may be a source.
            sources = operands if any(w.startswith(("-t", "--t")) for w in words) else operands[:-1]
            if any(not source.startswith(_PRIVATE) for source in sources):
                return True
    return False
