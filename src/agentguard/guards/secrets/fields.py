"""Values whose name is known from the structure that holds them, as in a mapping."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from agentguard.guards.secrets.names import is_secret_name, read_name
from agentguard.guards.secrets.numbers import names_other_number
from agentguard.guards.secrets.scanner import SecretScanner
from agentguard.guards.secrets.span import Name, compiled
from agentguard.guards.secrets.values import is_label, is_random, is_secret, is_slug, is_stand_in

_SCHEME = r"(?i)(?:bearer|basic|digest|token|bot|api-?key|negotiate) (\S+)"
# A message about the field, as a form gives it back.
_SENTENCE = (
    r"(?:\S+ ){1,60}\S*[^\W\d][.!]|[A-Z]\S* (?:\S+ ){0,60}(?:is|must|not|be|too|required)\b.*"
)
_STATE = (
    r"(?i)(?:not )?(?:set|ok|yes|no|on|off|n/a|valid|changed|updated|expired|present|weak|strong"
    r"|configured|found|provided|incorrect|\(?(?:not set|sensitive(?: value)?)\)?)"
)
_scanner = SecretScanner()


def redact_field(text: str, key: object, *, is_argument: bool = False) -> str:
    """`text`, which is the value of the field `key`, without its secrets.

    An argument with a name such as `password` goes whatever it holds, since nothing reads it back.
    """
    if not isinstance(key, str) or not key:
        return _scanner.redact(text)
    if text and is_secret_name(key) and "{{secret:" not in text:
        if text.startswith("[REDACTED:"):
            return text
        name = read_name(key)
        if (is_argument and name and name.sure) or _is_secret(text, key, name):
            return "[REDACTED:secret]"
    elif len(text) >= 16 and (name := read_name(key[-100:])) and is_secret(text, name):
        return "[REDACTED:secret]"  # A vague name, such as `STRIPE_KEY`, with a generated value.
    if text.isdigit() and len(text) <= 16 and names_other_number(key):
        return text
    return _scanner.redact(text)


def _is_secret(value: str, key: str, name: Name | None) -> bool:
    if len(value) > 200:
        return not compiled(_SENTENCE).fullmatch(value[:1000])
    if name is None and "cookie" not in key.lower():  # A card's or a person's number.
        return compiled(r"\d{3}").search(value) is not None and not is_stand_in(
            value.replace(".", " ")
        )
    if scheme := compiled(_SCHEME).fullmatch(value):
        return not is_stand_in(scheme[1]) and not is_label(scheme[1])
    if is_stand_in(value) or compiled(_STATE).fullmatch(value):
        return False
    if name and name.sure:
        if compiled(_SENTENCE).fullmatch(value) or is_label(value):
            return False
        if name.kind == "password":  # A word that is not ASCII is a label in another language.
            return " " in value or is_secret(value, name) or (value.isascii() and len(value) < 4)
        return not (key.lower() == "secret" and is_slug(value))
    if compiled(r"0x[\da-fA-F]{40}").fullmatch(value):  # A currency's address.
        return False
    is_pair = compiled(r"[\w.@-]+(?:=\S|:(?![a-z]+\Z)[^\s/]).*").fullmatch(value) is not None
    return is_pair or is_random(value, 6) or (value.isdigit() and len(value) >= 6)


def names_in_row(row: Sequence[Any], name: object) -> list[object]:
    """The name of each item: that of the list, unless the item before it is a flag or a header."""
    texts = [item.decode("latin-1") if isinstance(item, bytes) else item for item in row]
    if name is None and len(row) > 1 and all(isinstance(t, str) and t.isdigit() for t in texts):
        name = None if all(map(_scanner.find, texts)) else "id"
    names = [name] * len(row)
    for index, (before, text) in enumerate(pairwise(texts), 1):
        if not (isinstance(before, str) and isinstance(text, str)):
            continue
        if (len(row) == 2 or before.startswith("--")) and is_secret_name(before):
            is_flag = before.startswith("--") and "=" not in before and not text.startswith("-")
            is_pair = len(row) == 2 and compiled(r"[\w. -]+").fullmatch(before) is not None
            if is_flag or (is_pair and not compiled(r"[A-Za-z_ -]{1,20}\d?").fullmatch(text)):
                names[index] = before
    return names
