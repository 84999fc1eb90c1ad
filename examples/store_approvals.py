"""A run that pauses for approval, and a later one that resumes it. They share only the store."""

import tempfile
from pathlib import Path

from agentguard import ApprovalPending, Blocked, Gate, Policy, ToolSpec
from agentguard.approval import Answer, StoreApprover


def run(store: Path) -> str:
    gate = Gate(Policy(), approver=StoreApprover(wait=False), store=store)
    gate.register("send_email", ToolSpec(category="messaging"))
    try:
        with gate.session(id="ticket-42", user="u17"):
            arguments = {"to": "team@example.com"}
            return gate.call("send_email", arguments, lambda to: f"sent to {to}", call_id="call-1")
    except ApprovalPending:
        return "paused"
    except Blocked as refusal:
        return refusal.decision.rule
    finally:
        gate.store.close()


with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "state.db")
    assert run(store) == "paused"

    # Your own UI, or `agentguard approvals approve ID --store state.db`.
    desk = Gate(Policy(), store=store)
    for request in desk.approvals.pending():
        print(request.preview)
        desk.approvals.answer(request.id, Answer("once", who="operator"))
    desk.store.close()

    assert run(store) == "sent to team@example.com"
    assert run(store) == "approval.spent"
