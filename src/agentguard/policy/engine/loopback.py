"""This machine is open to a plain request, but not to one that a public page may have caused."""

from __future__ import annotations

from agentguard.core.decision import Finding, Verdict
from agentguard.guards.domains.addresses import reach_of
from agentguard.policy.engine.actions import CheckedAction, describe
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.flow import is_listed
from agentguard.policy.engine.inputs import DecisionInput, Evaluation, SessionSnapshot
from agentguard.policy.engine.rules import RuleSet


def ports_of(actions: list[CheckedAction]) -> frozenset[int]:
    """The ports of this machine that a call uses. A confined command has a loopback of its own."""
    ports = [c.port for c in actions if c.host and c.port and reach_of(c.host) == "loopback"]
    return frozenset(() if ports and any(checked.confined for checked in actions) else ports)


def may_be_redirected(evaluation: Evaluation) -> bool:
    """Whether a public host may choose the next request. A command's are all its own."""
    return not evaluation.spec.runs and any(
        checked.host and reach_of(checked.host) == "public" for checked in evaluation.actions
    )


def objection(
    compiled: CompiledPolicy,
    call: DecisionInput,
    checked: CheckedAction,
    session: SessionSnapshot,
    sets: tuple[RuleSet, ...],
) -> Finding | None:
    """For an action that uses one of `ports_of`."""
    if not checked.host or reach_of(checked.host) != "loopback":
        return None
    if call.from_public:
        entry = compiled.resolver.hosts.entry_for(checked.host, checked.port)
        if entry and entry.endswith(f":{checked.port}"):
            return None
        reason = (
            f"{describe(checked)} goes to this machine, and a public page led to it. Only the "
            f"operator can allow that, by listing `{checked.host}:{checked.port}` under "
            "`network.allow`."
        )
        return Finding(Verdict.DENY, reason, "host.redirect")
    if not session.public or checked.port in session.ports:
        return None
    sites = (compiled.resolver.hosts.locate(s.url) for s in compiled.policy.browser.sites.values())
    is_site = any((site.host, site.port) == (checked.host, checked.port) for site in sites)
    if is_site or is_listed(compiled, call.tool, checked, sets):
        return None
    reason = (
        f"{describe(checked)} goes to a port of this machine that the session has not used, "
        f"after {session.public} read a public page."
    )
    return Finding(Verdict.ASK, reason, "host.new_port")
