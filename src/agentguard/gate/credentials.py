"""Filling secrets in after a call is approved, and taking them out of all that comes back."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from agentguard.core.actions import Action, Fetch, Submit
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.core.values import map_text
from agentguard.policy.engine.inputs import Evaluation
from agentguard.policy.engine.secrets import REFERENCE, referenced
from agentguard.policy.policy import Policy

_SHORTEST = 4
"""A shorter value is not scrubbed: it would be found in all ordinary text."""


def filled(evaluation: Evaluation, policy: Policy, known: dict[str, str]) -> dict[str, Any]:
    """The arguments with their references replaced. `known` learns each value that is used."""
    values = {
        name: _look_up(name, policy.secrets[name].source, known) for name in evaluation.secrets
    }
    # Under its own value too, so that one which has since been replaced is still scrubbed.
    known.update({f"{name}\0{value}": value for name, value in values.items()})
    urls = {getattr(checked.action, "url", None) for checked in evaluation.actions}

    def fill(text: str, _: object) -> str:
        spell = (lambda value: quote(value, safe="")) if text in urls else str
        return REFERENCE.sub(lambda m: spell(values[m[1]]) if m[1] in values else m[0], text)

    arguments: dict[str, Any] = map_text(dict(evaluation.arguments), fill)
    return arguments


def without_values(action: Action, scrubber: Scrubber | None) -> tuple[Action, frozenset[str]]:
    """A body's action as it is judged, shown and audited, and the secrets that it would send."""
    if scrubber is None:
        return action, frozenset()
    action = map_text(action, lambda text, _: scrubber.text(text))
    sent = replace(action, details=()) if isinstance(action, Fetch | Submit) else action
    return action, referenced(sent)


def _look_up(name: str, source: str, known: Mapping[str, str]) -> str:
    kind, _, place = source.partition(":")
    try:
        if kind == "keyring":
            import keyring  # Optional.

            service, _, account = place.rpartition("/")
            value = keyring.get_password(service, account)
        else:
            value = os.environ.get(place) if kind == "env" else known.get(name)
        cause = "it is not set"
    except Exception as error:
        value, cause = None, f"{type(error).__name__}: {error}"
    if not value:
        reason = f"The secret `{name}` cannot be had from `{source}` ({cause}). Tell the operator."
        raise Blocked(refusal(reason, "secret.unavailable"))
    return value


class Scrubber:
    """Puts the reference back wherever a known value stands, plain or commonly encoded."""

    def __init__(self, policy: Policy, known: dict[str, str]) -> None:
        values = [(key.partition("\0")[0], value) for key, value in known.copy().items()]
        for name, secret in policy.secrets.items():
            if secret.source.startswith("env:"):
                values.append((name, os.environ.get(secret.source[4:], "")))
        forms = {
            form: f"{{{{secret:{name}}}}}"
            for name, value in values
            if len(value) >= _SHORTEST
            for form in spellings(value)
        }
        self.forms = dict(sorted(forms.items(), key=lambda pair: -len(pair[0])))

    def text(self, text: str) -> str:
        for form, reference in self.forms.items():
            text = text.replace(form, reference)
        return text


def spellings(value: str) -> set[str]:
    """The value, and the forms that common encodings give it."""
    import html  # Its table of entities adds 3 ms to the start of a hook.

    data = value.encode(errors="replace")
    forms = {value, quote(data), quote(data, safe=""), quote_plus(data), html.escape(value)}
    forms |= {json.dumps(value)[1:-1], repr(value)[1:-1], data.hex(), data.decode("latin-1")}
    # In base64 at each of its three alignments, as in a Basic header, less the mixed-in edges.
    for shift, edge in enumerate((0, 2, 3)):
        encoded = base64.b64encode(bytes(shift) + data).decode()
        middle = encoded[edge : (shift + len(data)) * 4 // 3]
        if len(middle) >= 2 * _SHORTEST:
            forms |= {middle, middle.replace("+", "-").replace("/", "_")}
    return forms
