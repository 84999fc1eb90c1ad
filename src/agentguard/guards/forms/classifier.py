"""From a form's description to its kind and decision, and the guard built on that."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files

from agentguard.core.actions import Action, Submit
from agentguard.core.calls import Context
from agentguard.core.decision import Decision, Finding, Verdict, refusal
from agentguard.core.text import quoted
from agentguard.guards.forms import safety
from agentguard.guards.forms.description import Control, Description, load
from agentguard.guards.forms.evidence import Evidence, read_evidence
from agentguard.guards.forms.kinds import Kind, kind_of
from agentguard.guards.forms.submission import (
    Submission,
    effective_method,
    possible_submissions,
    resolve,
)
from agentguard.guards.forms.words import is_processor

_PLACE = re.compile(r"the field `[^`]*`|the destination|a button")


@dataclass(frozen=True, slots=True, kw_only=True)
class Form:
    """A form that has been classified. Pass it to a session or to `judge` as `Submit(form)`.

    Attributes:
        kind: A best guess at what the form is for, for people to read. It is `search`, `login`,
            `registration`, `password_recovery`, `contact`, `mailing_list`, `order` (which includes
            payment), `upload` or `other`.
        method: `GET`, `POST` or `DIALOG`, after the button's `formmethod`. A field such as
            `_method` can also make it `PUT`, `PATCH` or `DELETE`.
        action: The destination, without the fields' values. It is absolute if the page's URL was
            given.
        decision: It allows a safe search, and asks about any other form. Its reason names the
            evidence.
        payment: Whether the form has card or bank fields, or goes to or embeds a payment processor.
            A gate then puts it in the category `payment`, which is denied by default, in place of
            `form_submit`.
        sensitive: Whether it is a payment, or takes a password, a file, a one-time code or a
            similar secret.
    """

    kind: Kind
    method: str
    action: str
    decision: Decision
    payment: bool = False
    sensitive: bool = False


class FormClassifier:
    """A guard that tells a harmless search from every other form.

    It allows only a GET form that has signs of being a search, and none of being anything more.

    Limits: it believes the page. A server can do anything with a form that looks like a search, and
    scripts can change a form or send its values elsewhere.
    """

    def classify(self, html: str | bytes, *, url: str | None = None) -> list[Form]:
        """Classify the forms of a page.

        A form's method and destination are those of its default button, the one that Enter presses.

        Args:
            html: The page as it was served. Sanitizing would remove hidden fields, which are
                evidence.
            url: The address of the page, which makes the destinations absolute.

        Returns:
            The forms, in the order of the page.

        Raises:
            InputTooLarge: The page is past 32 MB, 256 levels of nesting, or 20,000 forms and
                controls.
        """
        from agentguard.guards.forms.reader import read_forms

        return [_classify(form, form.submitters) for form in read_forms(html, url)]

    def classify_live(self, description: Mapping[str, object], /) -> Form:
        """Classify one form of a running page, as it is being sent.

        The description has these keys:

        - `url` is the document's URL, and the optional `base` is its base URL.
        - `attributes` has the form's attributes, as written.
        - `controls` lists those that the form owns, in order. Each has `tag` and `attributes`, and
          optionally `label` (a button's is its content) and `options` (a menu's values).
        - `submitter` is the index in `controls` of the button that sends it, or None. The other
          buttons do not count against that one.
        - `text` (the form's own), `in_search` (whether it lies in a search landmark) and `embeds`
          (the addresses of its frames and scripts) are optional.

        Args:
            description: The JSON data that the function from `live_script` returns.

        Returns:
            The form. If the description has any other shape, the form's decision denies it.
        """
        try:
            form, submitter = load(description)
        except TypeError as error:
            decision = refusal(f"The form could not be read: {error}.", "form.unreadable")
            return Form(kind="other", method="POST", action="", decision=decision)
        return _classify(form, (submitter,) if submitter else ())

    @staticmethod
    def live_script() -> str:
        """Get the JavaScript that describes a form for `classify_live`.

        The description leaves out what was typed. Run the script in an isolated world if the page
        may be hostile.

        Returns:
            The source of a function `(form, submitter) => description`.
        """
        return files(__package__).joinpath("describe.js").read_text("utf-8")

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        """Judge the form of a `Submit`. Its host is left to `DomainMatcher`.

        Args:
            action: The action to judge.
            context: The call that it comes from, which this guard does not need.

        Returns:
            An objection to any form but a safe search. It is None for any other action.
        """
        if not isinstance(action, Submit) or action.form.decision.allowed:
            return None
        decision = action.form.decision
        waivable = decision.verdict == Verdict.ASK and all(f.waivable for f in decision.findings)
        return Finding(decision.verdict, decision.reason, decision.rule, waivable)


def _classify(form: Description, submitters: tuple[Control, ...]) -> Form:
    """Judge a form that any of `submitters` may send, the first being the default."""
    default = submitters[0] if submitters else None
    submissions = possible_submissions(form, submitters)
    # Without a submit button, a plain one that a script listens to says what the form is for.
    buttons = submitters or form.submitters or [c for c in form.controls if c.type == "button"]
    findings = read_evidence(form, buttons, submissions[0])
    supporting, opposing = safety.for_search(form, findings), safety.against_search(form, findings)
    secrets = [finding.description for finding in safety.matching(findings, safety.SENSITIVE)]
    kind = "search" if supporting and not opposing and not secrets else kind_of(form, findings)
    payment = _payment(form, findings, submissions, kind)
    if payment and kind != "registration":
        kind = "order"
    method = effective_method(form, default, submissions[0])

    def objections() -> Iterator[tuple[str, str]]:
        if payment:
            yield "payment", f"it takes a payment ({_listed(payment)})"
        elif secrets:
            yield "sensitive", f"it takes something sensitive ({_listed(secrets)})"
        if method != "GET":
            yield "method", f"its method is {method}"
        elif fields := list(safety.method_fields(_may_be_sent(form, submitters))):
            yield "method", fields[0]
        if fault := safety.bad_destination(submissions[0].address):
            yield "destination", fault
        if differs := next(
            filter(None, (safety.differing_submission(s, submissions[0]) for s in submissions[1:])),
            None,
        ):
            yield "submitter", differs
        if not form.complete:
            yield "unreadable", "the markup is too broken to tell which fields it owns"
        if opposing:
            said = set(map(_place, payment or secrets))
            if more := [each for each in opposing if _place(each) not in said]:
                yield "not_search", f"it shows signs of doing more ({_listed(more)})"
        elif not (supporting or payment or secrets):
            yield "not_search", "nothing marks it as a search"

    return Form(
        kind=kind,
        method=method,
        action=submissions[0].address.text,
        decision=_decide(kind, list(objections()), supporting),
        payment=bool(payment),
        sensitive=bool(payment or secrets),
    )


def _may_be_sent(form: Description, submitters: tuple[Control, ...]) -> list[Control]:
    return [*submitters, *(control for control in form.controls if not control.is_button)]


def _payment(
    form: Description, findings: list[Evidence], submissions: list[Submission], kind: Kind
) -> list[str]:
    evidence = safety.for_payment(findings)
    # A processor's own site has searches and logins like any other.
    at_home = form.url is not None and is_processor(resolve(form.url, None).host)
    if not at_home or kind in ("order", "other"):
        evidence += [
            f"the processor {quoted(host)}" for host in safety.processors(form, submissions)
        ]
    return evidence


def _decide(kind: Kind, objections: list[tuple[str, str]], supporting: list[str]) -> Decision:
    if not objections:
        reason = f"A GET search with nothing sensitive ({_listed(supporting)})."
        return Decision(Verdict.ALLOW, reason, "form.safe_search")
    subject = "This form" if kind == "other" else f"This {kind.replace('_', ' ')} form"
    findings = [
        Finding(Verdict.ASK, _sentence(subject, rule, why), f"form.{rule}", True)
        for rule, why in objections
    ]
    reason = _sentence(subject, objections[0][0], "; ".join(why for _, why in objections))
    return Decision(Verdict.ASK, reason, findings[0].rule, tuple(findings))


def _sentence(subject: str, rule: str, why: str) -> str:
    """What a form takes from a person is the first thing to read."""
    if rule in ("payment", "sensitive"):
        return f"{subject} {why.removeprefix('it ')}."
    return f"{subject} is not a safe search: {why}."


def _listed(evidence: list[str]) -> str:
    """The clearest evidence from each of the first two places that have any."""
    places: dict[str, list[str]] = {}
    for each in evidence:
        places.setdefault(_place(each), []).append(each)
    return ", ".join(max(found, key=_weight) for found in list(places.values())[:2])


def _weight(evidence: str) -> tuple[bool, int]:
    return " of type " in evidence, len(evidence)


def _place(evidence: str) -> str:
    return found[0] if (found := _PLACE.search(evidence)) else evidence
