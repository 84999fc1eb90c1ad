"""What a policy says about one tool, worked out once."""

from __future__ import annotations

from typing import Any

from agentguard.core.calls import ToolSpec, spec_settings
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.policy.engine.arguments import DeclaredArguments
from agentguard.policy.engine.limits import limits_of
from agentguard.policy.engine.rules import names_tool
from agentguard.policy.schema.settings import PolicySettings

_ADDED_UP = ("reads", "writes", "runs", "fetches", "sql", "no_secrets", "searches")
_CODES_OWN = ("cwd", "method", "body")
_ONCE_TRUE = ("untrusted", "private", "recursive", "destructive", "sends")


class CompiledTool:
    """One tool, as the code and a policy together describe it."""

    def __init__(self, policy: PolicySettings, name: str, in_code: ToolSpec | None) -> None:
        self.name = name
        self.spec = _merged(policy, name, in_code)
        self.declared = DeclaredArguments(self.spec, in_code)
        reason = f"The tool {quoted(name)} is set to allow."
        self.allowance = Decision(Verdict.ALLOW, reason, "tool.allow")
        """The decision for when the tool is set to allow."""
        self.limits = [each for each in limits_of(policy) if names_tool([each.settings.tool], name)]
        groups = {
            group: settings
            for group, settings in policy.integrations.items()
            if settings.read_only and names_tool(settings.tools, name)
        }
        self.read_only_in = next(iter(groups), None)
        """The read-only integration that it belongs to."""
        self.is_reader = all(names_tool(settings.readers, name) for settings in groups.values())


def _merged(policy: PolicySettings, name: str, in_code: ToolSpec | None) -> ToolSpec:
    """The code's spec, then the policy's globs, then its exact name.

    A later one can add to what is checked, but cannot take an argument out of sight, nor lift a
    denial.
    """
    keys: dict[str, Any] = spec_settings(in_code) if in_code else {}
    for pattern in sorted(policy.tools, key=lambda pattern: pattern == name):
        if not names_tool([pattern], name):
            continue
        so_far, settings = ToolSpec(**keys), policy.tools[pattern]
        for key in settings.model_fields_set:
            if (value := getattr(settings, key)) is None:
                continue
            if key in _ADDED_UP:
                keys[key] = tuple(dict.fromkeys((*so_far.names(key), *value)))
            elif key in ("targets", "vouches"):
                keys[key] = {**value, **getattr(so_far, key)}
            elif key in _ONCE_TRUE and not value and getattr(so_far, key):
                raise PolicyError(
                    f"tools.{pattern}: `{key} = false` would be ignored for {quoted(name)}, since "
                    "the tool's code or another table says true. Change it there"
                    + (", or list hosts under `flow.trusted_hosts`." if so_far.fetches else ".")
                )
            elif key in _CODES_OWN:
                keys[key] = getattr(in_code, key, None) or value
            elif key != "verdict" or so_far.verdict != "deny":
                keys[key] = value
    return ToolSpec(**keys)
