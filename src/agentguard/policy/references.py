"""Where a secret may go: `{{secret:NAME}}` among the arguments, and `no_secrets`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.core.values import texts
from agentguard.policy.boundaries import denial
from agentguard.policy.compiled import Compiled
from agentguard.policy.effects import Effect
from agentguard.policy.rules import names_tool
from agentguard.policy.tools import Tool

# Normalising a URL escapes the braces in its path, and the colon in its password.
REFERENCE = re.compile(r"(?:\{\{|%7B%7B)secret(?::|%3A)([\w.-]+)(?:\}\}|%7D%7D)")


WRITES_MARKER = Finding(
    Verdict.ASK,
    "This would write `[REDACTED:...]` to a file, where the real value would be lost. "
    "Change only the lines that need it.",
    "secret.marker",
)


def writes_marker(effects: list[Effect], arguments: Mapping[str, Any]) -> bool:
    """An agent that read a redacted file may write it back whole."""
    for effect in effects:
        if effect.kind == "write":
            return any("[REDACTED:" in text for text in texts(arguments))
    return False


def referenced(value: object) -> frozenset[str]:
    return frozenset(name for text in texts(value) for name in REFERENCE.findall(text))


def misuses(
    compiled: Compiled, tool: Tool, effects: list[Effect], names: Collection[str]
) -> Iterator[Finding]:
    """Objections to giving these secrets to this call."""
    for name in sorted(names):
        secret, shown = compiled.policy.secrets.get(name), quoted(name)
        if secret is None:
            yield denial(f"The policy has no secret named {shown}.", "secret.unknown")
        elif not names_tool(secret.tools, tool.name):
            yield denial(
                f"The secret {shown} is only for {', '.join(secret.tools)}.", "secret.tool"
            )
        elif secret.hosts and not any(effect.kind in ("fetch", "submit") for effect in effects):
            reason = f"The secret {shown} is bound to hosts, and this call names no URL."
            yield denial(reason, "secret.host")
    yield from strays(compiled, effects, names)


def strays(compiled: Compiled, effects: list[Effect], names: Collection[str]) -> Iterator[Finding]:
    """Objections to what a call does while it holds these secrets."""
    for effect in effects:
        if effect.kind in ("read", "write", "shell") and REFERENCE.search(effect.target):
            reason = "A secret cannot stand in a path or a command, where it would be shown."
            yield denial(reason, "secret.place")
        if effect.kind not in ("fetch", "submit"):
            continue
        for name in sorted(compiled.secret_hosts.keys() & names):
            if not effect.host or not compiled.secret_hosts[name].covering(
                effect.host, effect.port
            ):
                hosts = ", ".join(compiled.policy.secrets[name].hosts) or "no host"
                yield denial(f"The secret {quoted(name)} may be sent to {hosts}.", "secret.host")


def in_plain_text(tool: Tool, arguments: Mapping[str, Any]) -> Iterator[Finding]:
    from agentguard.guards.secrets import SecretScanner

    for argument in tool.declared.no_secrets:
        for text in texts(argument.values(arguments)):
            if kinds := dict.fromkeys(secret.kind for secret in SecretScanner().find(text)):
                reason = f"The argument `{argument.name}` holds a secret ({', '.join(kinds)})."
                yield denial(f"{reason} Leave it out, and try again.", "secret.found")
