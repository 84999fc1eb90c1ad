"""What only the disk can tell about an action, such as a protected file that a search opens."""

from __future__ import annotations

import time

from agentguard.core.decision import Finding, Verdict
from agentguard.policy.engine.actions import ActionResolver, CheckedAction
from agentguard.policy.engine.rules import RuleSet, names_tool


def objections(
    resolver: ActionResolver, tool: str, checked: CheckedAction, sets: tuple[RuleSet, ...]
) -> list[Finding]:
    """A file is closed to a search if the sandbox, or a rule, would object to reading it."""
    from agentguard.guards.shell.surveys.site import Site  # Slow to load.

    patterns = [
        rule.paths
        for rules in sets
        for rule in rules.rules
        if rule.kind == "read" and rule.verdict is not Verdict.ALLOW and rule.paths is not None
        if not rule.in_sandbox and names_tool([rule.tool], tool)
        if rule.expires is None or time.time() < rule.expires
    ]

    def ruled_out(path: str) -> bool:
        return any(each.matches(path) for each in patterns)

    site = Site(
        resolver.paths,
        resolver.start,
        checked.confined,
        ruled_out if patterns else None,
        by_tool=checked.kind != "shell",
    )
    return [finding for survey in checked.surveys if (finding := survey.objection(site))]
