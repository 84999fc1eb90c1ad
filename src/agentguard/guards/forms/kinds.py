"""Naming a form's kind. The name informs people; whether a form is allowed never rests on it."""

from __future__ import annotations

from collections import Counter
from typing import Literal, TypeAlias

from agentguard.guards.forms.description import Description
from agentguard.guards.forms.signs import Sign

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


class _Shape:
    """How strongly each meaning is signed, and how many fields of each sort there are."""

    def __init__(self, form: Description, signs: list[Sign]) -> None:
        self.points: Counter[str] = Counter()
        for meaning, place in {(sign.meaning, sign.place) for sign in signs}:
            self.points[meaning] += _WEIGHTS.get(place, 1)
        self.types = Counter(control.type for control in form.controls)
        self.typed = sum(control.is_typed for control in form.controls)
        self.fields = Counter(
            meaning
            for meaning, _ in {
                (sign.meaning, id(sign.control))
                for sign in signs
                if sign.control and sign.control.is_typed and sign.place in ("name", "label")
            }
        )


def kind_of(form: Description, signs: list[Sign]) -> Kind:
    shape = _Shape(form, signs)
    if shape.types["password"]:
        return _with_password(shape)
    points = _points(shape)
    best = max(_WITHOUT_PASSWORD, key=lambda kind: points[kind])
    return best if points[best] >= _ENOUGH else "other"


def _with_password(shape: _Shape) -> Kind:
    points, passwords = shape.points, shape.types["password"]
    others = shape.typed - passwords
    joining = points["registration"] + points["join"]
    if passwords > 1 and not others:
        return "password_recovery"
    if passwords > 1 and shape.fields["password"] < shape.typed - 1:
        return "registration"
    if points["password_recovery"] > max(points["login"], joining) + _ENOUGH:
        return "password_recovery"
    # A login needs one name and one password. Each further field speaks of a new account.
    joining += 3 * max(others - 1, 0) + 6 * (passwords - 1) + min(points["profile"], 2)
    return "registration" if joining > points["login"] + 2 else "login"


def _points(shape: _Shape) -> Counter[str]:
    points, fields, typed = shape.points.copy(), shape.fields, shape.typed
    message, email = shape.types["textarea"], fields["email"]
    identifies = email or fields["username"]
    points["search"] += points["filter"] // 2
    points["order"] += 2 * min(points["quantity"], 2) + min(points["product"], 2)
    points["contact"] += points["topic"] // 2
    if shape.types["file"]:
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
