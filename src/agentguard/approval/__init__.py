"""Asking a person: requests, answers, and the approvers that carry them."""

from agentguard.approval.answers import Answer, Approver, Request
from agentguard.approval.stored import Approvals, StoreApprover
from agentguard.approval.terminal import TerminalApprover

__all__ = ["Answer", "Approvals", "Approver", "Request", "StoreApprover", "TerminalApprover"]
