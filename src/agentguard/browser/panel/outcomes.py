"""A request's outcome in words. Each comes from the store: none is guessed."""

from __future__ import annotations

from typing import Any

from agentguard.approval.approvals import Outcome
from agentguard.core.text import printable

_ANSWERS = {
    "once": "Allowed once",
    "session": "Allowed for this session",
    "always": "Always allowed",
    "deny": "Denied",
    "never": "Never allowed",
}
# By state: the title, and what to say after the answer.
_APPROVED = {
    "answered": ("Not run yet", "The agent has not picked that up."),
    "ran": ("Went ahead", ""),
    "blocked": ("Not run", "But then: {reason}"),
    "expired": ("Not run", "But the agent did not pick that up in time."),
    "withdrawn": ("Not run", "But the agent had stopped waiting, or was stopped."),
    "unknown": ("Outcome unknown", "The agent has not said whether it went ahead."),
}
_UNANSWERED = {
    "expired": ("Out of time: not run", "Nobody answered in time."),
    "withdrawn": ("Withdrawn: not run", "The agent stopped waiting, or was stopped."),
}
_UNKNOWN = ("Outcome unknown", "The store does not say what became of this request.")


def of_outcome(outcome: Outcome) -> dict[str, Any] | None:
    """None while it waits. It is `expected` if it is just what its answer asked for."""
    if outcome.state == "waiting":
        return None
    refused = outcome.answer in ("deny", "never")
    if outcome.answer is None:
        title, detail = _UNANSWERED.get(outcome.state, _UNKNOWN)
    else:
        title, then = ("Denied: not run", "") if refused else _APPROVED[outcome.state]
        by = f" by {outcome.who}" if outcome.who else ""
        changed = f", with changed {', '.join(outcome.edited)}" if outcome.edited else ""
        kept = f" Stored as a grant: {', '.join(outcome.remembered)}." if outcome.remembered else ""
        then = then.format(reason=outcome.reason)
        detail = f"{_ANSWERS[outcome.answer]}{by}{changed}.{kept} {then}".rstrip()
    expected = refused or outcome.state == "ran"
    return {"title": title, "detail": printable(detail), "expected": expected}
