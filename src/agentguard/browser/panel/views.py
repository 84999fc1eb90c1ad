"""A gate's state as data for the page. Every text in it has only visible characters."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from agentguard.approval.answers import PLAN_TOOL, Request
from agentguard.core.text import printable
from agentguard.policy import Policy
from agentguard.policy.engine.rules import HOST
from agentguard.policy.grants import Grant

_MAX_HOSTS = 500
# A step's own lines are indented, and its line breaks are escaped, so it cannot forge a heading.
_NEXT_STEP = re.compile(r"\n(?=\d+\. )")
_LEARNED_HOST = re.compile(rf"{HOST}\((.*)\)")


def of_request(request: Request) -> dict[str, Any]:
    decision = request.decision
    reasons = [finding.reason for finding in decision.findings] or [decision.reason]
    return {
        "id": request.id,
        "tool": printable(request.call.tool),
        **{key: printable(getattr(request.session, key) or "") for key in ("agent", "user")},
        "session": printable(request.session.id),
        "reasons": _texts(dict.fromkeys(reasons)),
        "preview": printable(request.preview, keep="\n\t"),
        "steps": [printable(step, keep="\n\t") for step in steps_of(request)],
        "options": [option.choice for option in request.options],
        "would_allow": _texts(request.would_allow),
        "would_deny": _texts(request.would_deny),
        "deadline": request.deadline.timestamp(),
    }


def steps_of(request: Request) -> list[str]:
    """The preview of each step of a plan. Other requests have none."""
    if (request.call.tool, request.decision.rule) != (PLAN_TOOL, "plan.propose"):
        return []
    shown = _NEXT_STEP.split(request.preview)
    return shown if len(shown) == len(request.call.arguments["steps"]) else []


def of_grant(grant: Grant) -> dict[str, Any]:
    host = _LEARNED_HOST.fullmatch(grant.rule)
    return {
        "id": grant.id,
        "is_host": bool(host),
        "text": printable(host[1] if host else grant.rule),
        "verdict": grant.verdict.value,
        "user": printable(grant.user or ""),
        "by": printable(grant.by or ""),
        "expires": grant.expires and grant.expires.timestamp(),
    }


def of_policy(policy: Policy) -> dict[str, Any]:
    view: dict[str, Any] = {"unknown": policy.network.unknown, "observe": policy.observe}
    view["loopback"] = policy.network.loopback
    for name in ("allow", "deny"):
        hosts = list(policy.listed_hosts(name))
        view[name] = {"hosts": _texts(hosts[:_MAX_HOSTS]), "count": len(hosts)}
    return view


def of_stop(target: str, reason: str | None) -> dict[str, str]:
    # `target` only ever travels back to the server.
    return {"target": target, "name": printable(target), "reason": printable(reason or "")}


def _texts(texts: Iterable[str]) -> list[str]:
    return [printable(text) for text in texts]
