"""The hook that runs after a call, which notes its end, and filters and audits its result."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from agentguard.adapters.results import map_values
from agentguard.core.errors import Blocked
from agentguard.gate import Gate, pipeline
from agentguard.gate.api import state_of
from agentguard.guards.redaction import redact
from agentguard.hooks.answering import evaluate
from agentguard.hooks.protocol import BadPayload, Payload, agent_named


def after(gate: Gate, name: str, payload: Payload) -> dict[str, Any] | None:
    """What the hook prints. None leaves the result as it is."""
    state = state_of(gate)
    notes = state.checkpoints.end_for_host(state.policies)
    output = _filtered(gate, name, payload)
    if not notes:
        return output
    output, said = output or {}, redact("\n".join(f"agentguard: {note}" for note in notes))
    own = {"hookEventName": payload.fields["hook_event_name"], "additionalContext": said}
    return output | {"hookSpecificOutput": output.get("hookSpecificOutput", {}) | own}


def _filtered(gate: Gate, name: str, payload: Payload) -> dict[str, Any] | None:
    agent = agent_named(name)
    result = agent.result(payload)
    try:
        session = state_of(face := gate.session(agent=name, id=payload.session))
        call = pipeline.bind(session.gate, session.gate.tool(payload.tool), {}, payload.id, session)
        call.evaluation = call.evaluation._replace(spec=gate.spec(payload.tool))
        session.memory.has_run(call.input.id)
        if payload.tool not in agent.SHELL_TOOLS:
            # The flow rule learns from a page's or a search's result which links were given.
            with suppress(BadPayload):
                judged = agent.judged(payload)
                if call.evaluation.spec.vouches or (judged.spec and judged.spec.untrusted):
                    call.evaluation = evaluate(face, judged)
        call.started = time.perf_counter() - payload.fields.get("duration_ms", 0) / 1000
        if error := payload.fields.get("error"):  # Claude's, which takes no other in its place.
            pipeline.fail(call, RuntimeError(error))
            return None
        shown = pipeline.finish(call, result, session.closed())
    except Blocked as blocked:
        # Claude keeps the original if what replaces it has another shape.
        reason = str(blocked)
        shown = map_values(result, lambda text, key: text if key == "type" else reason)
    return None if shown == result else agent.replace_result(shown)
