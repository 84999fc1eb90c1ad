"""Why a call that needed a person did not get one."""

from __future__ import annotations

from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked

_CAUSES = {
    "no_approver": "This needs a person's approval, and the gate has no approver to ask.",
    "no_terminal": "This needs a person's approval, and there is no terminal to ask at.",
    "timeout": "Nobody answered the request for approval in time.",
    "failed": "Asking for approval failed.",
    "denied": "A person refused this.",
    "unqualified": "The approval does not count.",
    "invalid_edit": "The approver changed an argument to a value that the tool does not take.",
    "spent": "The approval for this call has been used already. Make a new call.",
    "withdrawn": "The request for approval was withdrawn. Make a new call.",
    "changed": "Its session, arguments or file are not those that were shown. Make a new call.",
}


def unapproved(cause: str, detail: str = "") -> Blocked:
    reason = f"The call did not run. {_CAUSES[cause]} {detail}".rstrip()
    return Blocked(refusal(reason, f"approval.{cause}"))
