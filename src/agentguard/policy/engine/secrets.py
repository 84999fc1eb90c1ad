"""Where a secret may go: `{{secret:NAME}}` among the arguments, and `no_secrets`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from agentguard.core.actions import Submit
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.core.values import texts
from agentguard.guards.domains.addresses import reach_of
from agentguard.policy.engine.actions import CheckedAction, is_whole_command
from agentguard.policy.engine.boundaries import denial, only_reads
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.compiled_tool import CompiledTool
from agentguard.policy.engine.rules import names_tool

# Normalising a URL escapes the braces in its path, and the colon in its password.
REFERENCE = re.compile(r"(?:\{\{|%7B%7B)secret(?::|%3A)([\w.-]+)(?:\}\}|%7D%7D)")

# As it is, in a form's encoding, and escaped for HTML, Markdown or a shell.
_MARKER = re.compile(
    r"REDACTED(?:(?<=\[REDACTED)|(?<=%5[Bb]REDACTED)|(?<=;REDACTED))\\?(?::|%3[Aa])"
)
WRITES_MARKER = Finding(
    Verdict.ASK,
    "The call holds `[REDACTED:...]`. If that is written in place of the real value, the value "
    "is lost. Change only the parts that need it.",
    "secret.marker",
)


def of_call(
    compiled: CompiledPolicy,
    tool: CompiledTool,
    actions: list[CheckedAction],
    names: Collection[str],
) -> list[Finding]:
    """Objections to filling in these secrets for a call."""
    return [*_misused(compiled, tool, actions, names), *of_running(compiled, actions, names)]


def of_running(
    compiled: CompiledPolicy, actions: list[CheckedAction], names: Collection[str]
) -> list[Finding]:
    """Objections to what a call does while it holds these secrets."""
    return list(_misplaced(compiled, actions, names)) if names else []


def referenced(value: object) -> frozenset[str]:
    return frozenset(name for text in texts(value) for name in REFERENCE.findall(text))


def writes_marker(actions: list[CheckedAction], arguments: Mapping[str, Any]) -> bool:
    """An agent that read something redacted may write it back whole, by any road."""
    for checked in actions:
        if not only_reads(checked) and not is_whole_command(checked):
            return any(map(_MARKER.search, texts(arguments)))
    return False


def _misused(
    compiled: CompiledPolicy,
    tool: CompiledTool,
    actions: list[CheckedAction],
    names: Collection[str],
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
        elif secret.hosts and not any(checked.kind in ("fetch", "submit") for checked in actions):
            reason = f"The secret {shown} is bound to hosts, and this call names no URL."
            yield denial(reason, "secret.host")


def _misplaced(
    compiled: CompiledPolicy, actions: list[CheckedAction], names: Collection[str]
) -> Iterator[Finding]:
    for checked in actions:
        if checked.kind in ("read", "write", "shell") and REFERENCE.search(checked.target):
            reason = "A secret cannot stand in a path or a command, where it would be shown."
            yield denial(reason, "secret.place")
        if checked.kind not in ("fetch", "submit"):
            continue
        for name in sorted(compiled.secret_hosts.keys() & names):
            if not checked.host or not compiled.secret_hosts[name].covering(
                checked.host, checked.port
            ):
                hosts = ", ".join(compiled.policy.secrets[name].hosts) or "no host"
                yield denial(f"The secret {quoted(name)} may be sent to {hosts}.", "secret.host")
            elif not _is_sealed(checked):
                reason = f"The secret {quoted(name)} would travel in the clear. Use https."
                yield denial(reason, "secret.insecure")


def _is_sealed(checked: CheckedAction) -> bool:
    """Whether nobody on the way can read a request."""
    action = checked.action
    url = action.form.action if isinstance(action, Submit) else getattr(action, "url", "")
    return url.lstrip().lower().startswith("https://") or reach_of(checked.host or "") == "loopback"


def in_plain_text(tool: CompiledTool, arguments: Mapping[str, Any]) -> Iterator[Finding]:
    from agentguard.guards.secrets import SecretScanner  # Slow to load.

    for argument in tool.declared.no_secrets:
        for text in texts(argument.values(arguments)):
            if kinds := dict.fromkeys(secret.kind for secret in SecretScanner().find(text)):
                reason = f"The argument `{argument.name}` holds a secret ({', '.join(kinds)})."
                yield denial(f"{reason} Leave it out, and try again.", "secret.found")
