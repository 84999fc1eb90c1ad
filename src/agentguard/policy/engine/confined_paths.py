"""Which questions about paths a confined command makes needless, and the one that it adds."""

from __future__ import annotations

from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy.engine.actions import CheckedAction

_PRIVATE = ("/tmp/",)
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/")


def left_to_ask(
    checked: CheckedAction, findings: list[Finding], actions: list[CheckedAction]
) -> list[Finding]:
    """The kernel answers for a path that was not worked out, and has a /tmp of its own."""
    outside = any(finding.rule == "path.outside" for finding in findings)
    if outside and _is_moved_into(checked, actions):
        reason = (
            f"What is moved to {quoted(checked.target)} would be lost: a confined command's own "
            "folders are emptied when it ends. Move it inside the workspace."
        )
        return [Finding(Verdict.ASK, reason, "confine.lost"), *findings]
    folders = _PRIVATE + _SYSTEM if checked.kind == "read" else _PRIVATE
    provided = checked.paths and all(f"{path}/".startswith(folders) for path in checked.paths)
    answered = ("path.unknown", "path.outside") if provided else ("path.unknown",)
    return [f for f in findings if not (f.waivable and f.rule in answered)]


def _is_moved_into(checked: CheckedAction, actions: list[CheckedAction]) -> bool:
    """Whether the command may move something from the workspace to this place."""
    sources = (path for each in actions for path in getattr(each.action, "moves", ()))
    return checked.kind == "write" and any(not path.startswith(_PRIVATE) for path in sources)
