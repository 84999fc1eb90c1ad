"""A gate's state as data for the page. Every text in it has only visible characters."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from agentguard.approval.answers import PLAN_TOOL, Answer, Request, who_may_approve
from agentguard.browser.panel.denials import LearnedDenials
from agentguard.core.decision import Verdict
from agentguard.core.text import printable
from agentguard.policy import Policy
from agentguard.policy.engine.rules import HOST
from agentguard.policy.grants import Grant
from agentguard.store.session_grants import SessionGrant

_MAX_HOSTS = 500
_MAX_EDITED = 10_000
# A step's own lines are indented, and its line breaks are escaped, so it cannot forge a heading.
_NEXT_STEP = re.compile(r"\n(?=\d+\. )")
_LEARNED_HOST = re.compile(rf"{HOST}\((.*)\)")


def key_of(tenant: str, request: Request) -> str:
    """Two tenants' requests can have the same id."""
    return f"{request.id}@{tenant}"


def of_request(tenant: str, request: Request, approval: Answer) -> dict[str, Any]:
    decision, editable = request.decision, request.call.arguments if request.editable else {}
    reasons = [finding.reason for finding in decision.findings] or [decision.reason]
    return {
        "key": key_of(tenant, request),
        "id": request.id,
        "tenant": tenant,
        "tool": printable(request.call.tool),
        **{key: printable(getattr(request.session, key) or "") for key in ("agent", "user")},
        "session": printable(request.session.id),
        "reasons": _texts(dict.fromkeys(reasons)),
        "preview": printable(request.preview, keep="\n\t"),
        "steps": [printable(step, keep="\n\t") for step in steps_of(request)],
        "options": [option.choice for option in request.options],
        "needs": printable(who_may_approve(decision) or ""),
        "why_not": printable(request.why_not(approval) or ""),
        "editors": [_editor(name, value) for name, value in editable.items()],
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


def _editor(name: str, value: object) -> dict[str, Any]:
    """A value that cannot be shown just as it is has no `text`, and can only be replaced whole."""
    is_text = isinstance(value, str)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    exact = len(text) <= _MAX_EDITED and printable(text, keep="\n\t") == text
    shown = text if exact and "[REDACTED:" not in text else None
    # `name` only ever travels back to the server.
    return {"name": name, "label": printable(name), "is_text": is_text, "text": shown}


def of_grants(tenant: str, grants: list[Grant]) -> Iterator[dict[str, Any]]:
    denials = LearnedDenials(grants)
    for grant in grants:
        host = _LEARNED_HOST.fullmatch(grant.rule)
        allows = grant.verdict is Verdict.ALLOW
        yield {
            "id": grant.id,
            "tenant": tenant,
            "is_host": bool(host),
            "text": printable(host[1] if host else grant.rule),
            "verdict": grant.verdict.value,
            "user": printable(grant.user or ""),
            "by": printable(grant.by or ""),
            "expires": grant.expires and grant.expires.timestamp(),
            "outweighed": denials.over(host[1], grant.user) if host and allows else None,
        }


def of_session_grant(tenant: str, grant: SessionGrant) -> dict[str, Any]:
    return {
        "id": grant.id,
        "tenant": tenant,
        "text": printable(grant.rule),
        "verdict": "allow",
        "user": printable(grant.session.user or ""),
        "session": printable(grant.session.id),
        "by": printable(grant.by or ""),
        "expires": grant.expires,
    }


def of_policy(policy: Policy) -> dict[str, Any]:
    view: dict[str, Any] = {"unknown": policy.network.unknown, "observe": policy.observe}
    view["loopback"] = policy.network.loopback
    for name in ("allow", "deny"):
        hosts = list(policy.listed_hosts(name))
        view[name] = {"hosts": _texts(hosts[:_MAX_HOSTS]), "count": len(hosts)}
    return view


def of_stop(tenant: str, target: str, reason: str | None) -> dict[str, str]:
    # `target` only ever travels back to the server.
    name, reason = printable(target), printable(reason or "")
    return {"tenant": tenant, "target": target, "name": name, "reason": reason}


def _texts(texts: Iterable[str]) -> list[str]:
    return [printable(text) for text in texts]
