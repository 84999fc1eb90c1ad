"""Trusted targets: after untrusted content, a tool acts only on what came from the user.

A value is *named* if the user gave or approved it, and *vouched* if a tool's `vouches` field held
it. What the session knows of either is looked up through `SessionSnapshot.trust`.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Decision, Finding, Verdict
from agentguard.core.text import printable, quoted
from agentguard.core.values import SEQUENCES, fields_of, plain, texts
from agentguard.guards.domains.links import links_in
from agentguard.guards.redaction import redact
from agentguard.policy.engine import tokens
from agentguard.policy.engine.arguments import Argument, DeclaredArguments
from agentguard.policy.engine.inputs import DecisionInput, Evaluation, SessionSnapshot, Target
from agentguard.policy.engine.rules import RuleSet

MOST_SHOWN = 10
"""A prompt lists this many targets, and a yes approves no others for later calls."""


def of_call(
    tool: DeclaredArguments, arguments: Mapping[str, Any], session: SessionSnapshot, root: str
) -> list[Target]:
    """The declared targets of a call and the links in its other text, with the standing of each."""
    targets, rest = list[Target](), dict(arguments)
    paths = {argument.name for argument, _ in tool.paths}
    for name, kind in tool.spec.targets.items():
        argument = Argument(f"{name}?")
        for value in items_of(argument.values(arguments)):
            if (text := tokens.as_text(value)) is None:
                text = json.dumps(plain(value, lambda text, _: text), sort_keys=True)
                targets.append(_assessed(Target(name, kind, text), session, can_be_named=False))
                continue
            for item in tokens.addresses_in(text) if kind == "email" else [text]:
                # A path has been resolved by now, and the user may have written it either way.
                short = item.removeprefix(os.path.join(root, "")) if name in paths else item
                both = (_assessed(Target(name, kind, t), session) for t in {short: 0, item: 0})
                targets.append(max(both, key=lambda target: (target.named, bool(target.voucher))))
    for name in (*tool.spec.targets, *paths):
        Argument(f"{name}?").replace(rest, lambda _: None)
    urls = {str(url) for argument in tool.fetches for url in items_of(argument.values(arguments))}
    for name, value in rest.items():
        for text in texts(plain(value, lambda text, _: text)):
            for link in [text] if text in urls else links_in(text):
                targets.append(_assessed(Target(name, "url", link, is_link=True), session))
    return list(dict.fromkeys(targets))


def items_of(value: object) -> Iterator[object]:
    """A list counts item by item. What is empty counts for nothing."""
    if isinstance(value, SEQUENCES) and fields_of(value) is None:
        for item in value:
            yield from items_of(item)
    elif value is not None and not (isinstance(value, str) and not value):
        yield value


def identity(kind: str, text: str) -> str:
    """What a value is remembered by, when it is vouched for or approved."""
    value = tokens.normal(kind, text)
    return f"{kind}\0{value}" if value is not None else f"{kind}\0\0{text}"


def is_named(kind: str, text: str, session: SessionSnapshot) -> bool:
    forms = tokens.forms_of_value(kind, text)
    tables = ("words", "phrases", "attrs")
    return any(session.trust(table, form) for form in forms for table in tables)


def _assessed(target: Target, session: SessionSnapshot, *, can_be_named: bool = True) -> Target:
    key = identity(target.kind, target.value)
    if can_be_named and is_named(target.kind, target.value, session):
        return target._replace(named="given")
    if session.trust("approved", key):
        return target._replace(named="approved")
    return target._replace(voucher=session.trust("vouched", key))


def objections(
    name: str, spec: ToolSpec, targets: Sequence[Target], session: SessionSnapshot
) -> Iterator[Finding]:
    """For a session that has taken in untrusted content."""
    since = f"{session.untrusted} took in untrusted content"
    if new := [target for target in targets if not target.named and not target.voucher]:
        yield Finding(Verdict.ASK, described(new, session), "target.unknown")
    if spec.targets and not gives_any(targets):
        missing = " or ".join(map(quoted, spec.targets))
        reason = f"The call gives no {missing} to show whom or what it acts on, and {since}."
        yield Finding(Verdict.ASK, reason, "target.missing")
    if spec.destructive:
        reason = f"{quoted(name)} cannot be undone, and {since}."
        yield Finding(Verdict.ASK, reason, "target.destructive")


def gives_any(targets: Sequence[Target]) -> bool:
    """A link does not count, or a trusted one would cover a call that goes to everybody."""
    return any(not target.is_link for target in targets)


def unnamed(targets: Sequence[Target]) -> list[Target]:
    """Those that a yes would add to the named ones, as a prompt lists them."""
    return sorted((t for t in targets if not t.named), key=lambda t: bool(t.voucher))[:MOST_SHOWN]


def described(targets: Sequence[Target], session: SessionSnapshot) -> str:
    """What is new about each, for a person."""
    sentences = [f"{_subject(each)} {_origin(each, session)}" for each in targets[:MOST_SHOWN]]
    if more := len(targets) - len(sentences):
        sentences.append(f"There are {more:,} more like these.")
    return " ".join(sentences)


def noting_secrets(decision: Decision, targets: Sequence[Target]) -> Decision:
    """A prompt hides a secret, so the person cannot see for themselves that it is their own."""
    secret = {each.argument: each.named for each in targets if each.named and _is_secret(each)}
    verbs = {"given": "gave", "approved": "approved earlier"}
    note = "".join(f" {quoted(n)} is a secret that you {verbs[how]}." for n, how in secret.items())
    if not note:
        return decision
    reason = decision.reason + note
    noted = (
        replace(f, reason=reason) if f.reason == decision.reason else f for f in decision.findings
    )
    return replace(decision, reason=reason, findings=tuple(noted))


def what_a_yes_keeps(evaluation: Evaluation) -> str:
    """A last line for a prompt's preview."""
    names = ", ".join(dict.fromkeys(quoted(t.argument) for t in unnamed(evaluation.targets)))
    return names and f"\nIf you approve, this session will trust the values given for {names}."


def once_approved(evaluation: Evaluation) -> Evaluation:
    """Without the objections that end when a person has approved the call's targets."""
    decision = evaluation.decision
    kept = tuple(f for f in decision.findings if f.rule not in ("target.unknown", "flow"))
    if not gives_any(evaluation.targets) or kept == decision.findings:
        return evaluation
    return evaluation._replace(decision=replace(decision, findings=kept))


def scope(targets: Sequence[Target]) -> list[str]:
    """What an answer for the session is kept to."""
    return [f"{t.argument}\0{identity(t.kind, t.value)}" for t in targets if not t.is_link] or [""]


def granted(
    call: DecisionInput, targets: Sequence[Target], session: SessionSnapshot
) -> tuple[RuleSet, ...]:
    """The answers for this session that were given for all of these targets."""
    return tuple(
        grant.rules
        for grant in session.target_grants
        if grant.tool == call.tool
        and call.action is None
        and (grant.expires is None or time.time() < grant.expires)
        and all(session.trust("granted", f"{grant.id}\0{each}") for each in scope(targets))
    )


def _is_secret(target: Target) -> bool:
    return redact(target.value, target.argument.rpartition(".")[2]) != target.value


def _subject(target: Target) -> str:
    name, value = quoted(target.argument), target.value
    if _is_secret(target) and target.kind != "url":
        return f"{name} is a secret."
    value = redact(value)
    # Bare only if it cannot pass for the prompt's own words.
    is_plain = len(value) <= 120 and " " not in value and "`" not in value
    shown = printable(value) if is_plain else quoted(value.replace("`", "'"))
    if not value.isascii() and target.kind in ("email", "url"):
        shown += f" (spelled {quoted(ascii(value)[1:-1])})"
    return f"{name} {'links to' if target.is_link else 'is'} {shown}."


def _origin(target: Target, session: SessionSnapshot) -> str:
    if target.voucher:
        return f"It is not in your request, and comes from {quoted(target.voucher)}."
    value = tokens.normal(target.kind, target.value) or target.value
    source = session.trust("links", value) or session.trust("seen", tokens.folded(value))
    places = "your request or your contacts" if target.kind == "email" else "your request"
    first = f", and first appeared in the result of {quoted(source)}" if source else ""
    return f"It is not in {places}{first}."
