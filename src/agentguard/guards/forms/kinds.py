"""Naming a form's kind. The name informs people; whether a form is allowed never rests on it."""

from __future__ import annotations

from collections import Counter
from typing import Literal, TypeAlias

from agentguard.guards.forms.description import Description
from agentguard.guards.forms.evidence import Evidence

Kind: TypeAlias = Literal[
    "search",
    "login",
    "registration",
    "password_recovery",
    "contact",
    "mailing_list",
    "order",
    "upload",
    "other",
]

# What a form calls itself says more than the words that happen to stand in it.
_WEIGHTS = {"button": 4, "form": 3, "destination": 3, "command": 3, "folder": 2, "name": 2}
_ENOUGH = 3
# A tie goes to the earlier.
_WITHOUT_PASSWORD: tuple[Kind, ...] = (
    "password_recovery",
    "order",
    "mailing_list",
    "contact",
    "search",
    "registration",
    "login",
    "upload",
)


class _FormFeatures:
    """How strongly each meaning is signed, and how many fields of each sort there are."""

    def __init__(self, form: Description, findings: list[Evidence]) -> None:
        self.points: Counter[str] = Counter()
        for meaning, place in {(finding.meaning, finding.place) for finding in findings}:
            self.points[meaning] += _WEIGHTS.get(place, 1)
        self.types = Counter(control.type for control in form.controls)
        self.typed = sum(control.is_typed for control in form.controls)
        self.fields = Counter(
            meaning
            for meaning, _ in {
                (finding.meaning, id(finding.control))
                for finding in findings
                if finding.control
                and finding.control.is_typed
                and finding.place in ("name", "label")
            }
        )


def kind_of(form: Description, findings: list[Evidence]) -> Kind:
    features = _FormFeatures(form, findings)
    if features.types["password"]:
        return _with_password(features)
    points = _points(features)
    best = max(_WITHOUT_PASSWORD, key=lambda kind: points[kind])
    return best if points[best] >= _ENOUGH else "other"


def _with_password(features: _FormFeatures) -> Kind:
    points, passwords = features.points, features.types["password"]
    others = features.typed - passwords
    joining = points["registration"] + points["join"]
    if passwords > 1 and not others:
        return "password_recovery"
    if passwords > 1 and features.fields["password"] < features.typed - 1:
        return "registration"
    if points["password_recovery"] > max(points["login"], joining) + _ENOUGH:
        return "password_recovery"
    # A login needs one name and one password. Each further field speaks of a new account.
    joining += 3 * max(others - 1, 0) + 6 * (passwords - 1) + min(points["profile"], 2)
    return "registration" if joining > points["login"] + 2 else "login"


def _points(features: _FormFeatures) -> Counter[str]:
    points, fields, typed = features.points.copy(), features.fields, features.typed
    message, email = features.types["textarea"], fields["email"]
    identifies = email or fields["username"]
    points["search"] += points["filter"] // 2
    points["order"] += 2 * min(points["quantity"], 2) + min(points["product"], 2)
    points["contact"] += points["topic"] // 2
    if features.types["file"]:
        points["upload"] += 6
    if message:
        points["contact"] += 3 + 3 * bool(email) + 2 * bool(fields["person"])
    elif not fields["subject"]:
        points["contact"] //= 2
    if typed > 5:
        points["mailing_list"] //= 2
        points["registration"] += min(points["profile"], 2) + 2 * bool(fields["username"])
    if email and typed > 1:
        points["contact"] += fields["phone"] + 2 * fields["subject"] + min(points["send"], 2)
    if email and not message:
        points["mailing_list"] += 3 if typed <= 3 else 1
        points["search"] //= 2
    signing_up = fields["username"] or typed > 4 or points["registration"] > points["mailing_list"]
    points["registration" if signing_up else "mailing_list"] += points["join"]
    if identifies and typed <= 3 and not message:
        if points["password_recovery"]:
            # The field that asks for one's login does not make it a login form.
            points["login"] //= 2
        # Talk of a password, with no field for one, is about getting it back.
        points["password_recovery"] += 2 * min(points["password"], 3)
        points["password_recovery"] += bool(fields["username"])
    elif not typed:
        for kind in ("password_recovery", "mailing_list", "contact", "search"):
            points[kind] //= 2
    return points
