"""Asking a person: requests, answers, and the approvers that carry them."""

from agentguard.approval.answers import Answer, Approver, Request
from agentguard.approval.approvals import Approvals, Outcome
from agentguard.approval.stored import StoreApprover
from agentguard.approval.terminal import TerminalApprover

__all__ = [
    "Answer",
    "Approvals",
    "Approver",
    "Outcome",
    "Request",
    "StoreApprover",
    "TerminalApprover",
]
