"""Which questions about paths a confined command makes needless, and the one that it adds."""

from __future__ import annotations

from itertools import takewhile

from agentguard.core.actions import target_of
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy.engine.actions import CheckedAction, is_outside

_PRIVATE = ("/tmp/",)
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/")


def left_to_ask(
    checked: CheckedAction, findings: list[Finding], actions: list[CheckedAction]
) -> list[Finding]:
    """The kernel answers for a path that was not worked out, and has a /tmp of its own."""
    if reason := _why_lost(checked, findings, actions):
        return [Finding(Verdict.ASK, reason, "confine.lost"), *findings]
    folders = _PRIVATE + _SYSTEM if checked.kind == "read" else _PRIVATE
    provided = checked.paths and all(f"{path}/".startswith(folders) for path in checked.paths)
    answered = ("path.unknown", "path.outside") if provided else ("path.unknown",)
    return [f for f in findings if not (f.waivable and f.rule in answered)]


def _why_lost(
    checked: CheckedAction, findings: list[Finding], actions: list[CheckedAction]
) -> str | None:
    """If the command may move something from the workspace into a folder that does not last."""
    rules = {finding.rule for finding in findings}
    if checked.kind != "write" or not rules & {"path.outside", "path.unknown"}:
        return None
    if not any(getattr(each.action, "moves", ()) for each in actions):
        return None
    moved, written = _moves_around(checked, actions)
    scratch = [path for path, each in written if path.startswith(_PRIVATE) and is_outside(each)]
    spelled = target_of(checked.action)
    # Each thing that is moved counts as written once. What is written besides is the destination.
    is_destination = [path for path, _ in written].count(spelled) > moved.count(spelled)
    if not is_destination or all(path in scratch for path in moved):
        return None
    where = quoted(checked.target)
    lost = "would be lost" if "path.outside" in rules else "may be lost, as it was not worked out"
    return (
        f"What is moved to {where} {lost}: the sandbox's own folders are emptied when it ends."
        " Copy it, or name a place inside the workspace."
    )


def _moves_around(
    checked: CheckedAction, actions: list[CheckedAction]
) -> tuple[tuple[str, ...], list[tuple[str, CheckedAction]]]:
    """What the simple command that an action belongs to moves, and what it writes."""
    at = next(index for index, each in enumerate(actions) if each is checked)
    start = max((i for i in range(at) if actions[i].kind == "shell"), default=at)
    own = takewhile(lambda each: each.kind != "shell", actions[start + 1 :])
    written = [(target_of(each.action), each) for each in own if each.kind == "write"]
    return getattr(actions[start].action, "moves", ()), written
