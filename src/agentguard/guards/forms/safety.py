"""What speaks for a harmless search, and what speaks against."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from agentguard.core.text import quoted
from agentguard.guards.forms.description import Control, Description
from agentguard.guards.forms.evidence import Evidence, destination_evidence
from agentguard.guards.forms.submission import FormAddress, Submission, resolve
from agentguard.guards.forms.words import is_processor, overrides_method

# Each table gives the places where a meaning counts.
_Table = Mapping[str, tuple[str, ...]]
_FIELD = ("name", "label", "hidden")
_PURPOSE = ("form", "destination", "button", "command")

PAYMENT: _Table = {"card": _FIELD, "bank": _FIELD, "card_name": ("name",)}
SENSITIVE: _Table = {
    **PAYMENT,
    **dict.fromkeys(("password", "code", "secret", "account", "file"), _FIELD),
}
_AGAINST: _Table = {
    **dict.fromkeys(("login", "registration"), (*_PURPOSE, "folder", "name")),
    **dict.fromkeys(("password_recovery", "password", "upload"), (*_PURPOSE, "folder")),
    **dict.fromkeys(("mailing_list", "contact"), (*_PURPOSE, "name")),
    **dict.fromkeys(("change", "order"), (*_PURPOSE, "folder", "name", "hidden")),
    "change_code": ("destination", "command", "hidden"),
    "join": _PURPOSE,
    **dict.fromkeys(("send", "operation"), ("destination", "command")),
    "email": _FIELD,
    "phone": ("name",),
    "money": ("name", "hidden"),
    "quantity": ("name",),
    "token": ("hidden",),
}
_FOR: _Table = {
    "search": (*_PURPOSE, "folder", "name", "label", "hidden", "style", "caption"),
    "filter": (*_PURPOSE, "name"),
}


def matching(findings: Iterable[Evidence], table: _Table) -> Iterator[Evidence]:
    return (finding for finding in findings if finding.place in table.get(finding.meaning, ()))


def for_search(form: Description, findings: list[Evidence]) -> list[str]:
    """The evidence that this is a search. There is none without something to fill in."""
    fields = [c for c in form.controls if not c.is_button and c.type != "hidden"]
    # A menu that sorts or pages through results also lives at a search's address.
    menu = len(fields) == 1 and not fields[0].is_typed
    if not fields or (menu and any(finding.meaning == "arrange" for finding in findings)):
        return []
    criteria = {
        finding.control.name: finding.description
        for finding in matching(findings, {"criterion": ("name",)})
        if finding.control
    }
    evidence = [finding.description for finding in matching(findings, _FOR)]
    return evidence + list(criteria.values()) if len(criteria) > 1 else evidence


def against_search(form: Description, findings: list[Evidence]) -> list[str]:
    """The evidence that the form does, or carries, more than a search would."""
    stay = any(finding.meaning == "arrival" for finding in findings)
    evidence = [
        finding.description
        for finding in matching(findings, _AGAINST)
        if not _narrows(finding, stay)
    ]
    queries = {id(s.control) for s in findings if s.meaning == "search" and s.place == "name"}
    evidence += [
        f"the text area {quoted(control.name, 40)}" if control.name else "a text area"
        for control in form.controls
        if control.type == "textarea" and id(control) not in queries
    ]
    return evidence


def _narrows(finding: Evidence, stay: bool) -> bool:
    """A box such as "also in comments" narrows a search, and so does a hotel's check-out day."""
    if finding.meaning == "order":
        return stay and finding.place in ("name", "hidden") and finding.word.startswith("check")
    chosen = finding.control is not None and finding.control.type in ("checkbox", "radio", "select")
    return (
        chosen and finding.place != "command" and finding.meaning in ("contact", "email", "phone")
    )


def for_payment(findings: list[Evidence]) -> list[str]:
    money = any(finding.meaning == "money" for finding in findings)
    table = {**PAYMENT, "account": _FIELD} if money else PAYMENT
    return [finding.description for finding in matching(findings, table)]


def method_fields(controls: Iterable[Control]) -> Iterator[str]:
    """Fields that could tell the server to treat a GET as something else."""
    for control in controls:
        fixed = control.type == "hidden" or control.is_button
        if overrides_method(control.name) and not (fixed and control.get("value").upper() == "GET"):
            yield f"the field {quoted(control.name, 40)} overrides the method"


def bad_destination(address: FormAddress) -> str | None:
    if not address.readable:
        return "its destination cannot be worked out from the action and the page's full URL"
    if address.url and address.url.scheme not in ("http", "https"):
        return f"its destination is a {quoted(address.url.scheme + ':', 30)} address"
    if "@" in address.parts[0]:
        return "its destination holds a user name or password"
    return None


def differing_submission(other: Submission, default: Submission) -> str | None:
    """How another button leaves what was judged. Other guards see only the default's host."""
    if other.method != default.method:
        return f"another button sends it by {other.method}"
    here, there = default.address.parts, other.address.parts
    findings = list(destination_evidence(other))
    searches = here[1] == there[1] or any(matching(findings, _FOR))
    harmless = other.address.readable and not any(matching(findings, _AGAINST))
    if here[0] == there[0] and searches and harmless:
        return None
    return f"another button sends it to {quoted(there[0].rpartition('@')[2] + there[1], 80)}"


def processors(form: Description, submissions: Iterable[Submission]) -> Iterator[str]:
    """The payment processors that the form goes to or embeds."""
    hosts = [sent.address.host for sent in submissions]
    hosts += [resolve(source, resolve("https://page.invalid", None)).host for source in form.embeds]
    return (host for host in hosts if is_processor(host))
