"""Card numbers and national id numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from agentguard.guards.secrets.span import Secret, compiled, starts_word

ISSUERS = (
    r"4\d{15}(?:\d{3})?"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|(?:6011|64[4-9]\d|65\d\d)\d{12}"  # Discover
    r"|62\d{14}(?:\d{3})?"  # UnionPay
    r"|35(?:2[89]|[3-8]\d)\d{12}"  # JCB
    r"|3(?:0[0-5]|[689]\d)\d{11}"  # Diners Club
    r"|220[0-4]\d{12}"  # Mir
)
_CHINESE_ID = (
    r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])\d{4}"  # province and district
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\d{3}[\dX]"
)


def _is_card(digits: str) -> bool:
    if not compiled(ISSUERS).fullmatch(digits):
        return False
    doubled = sum(sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _is_ssn(digits: str) -> bool:
    return compiled(r"(?!000|666|9)\d{3}(?!00)\d\d(?!0000)\d{4}").fullmatch(digits) is not None


def _is_chinese_id(digits: str) -> bool:
    if not compiled(_CHINESE_ID).fullmatch(digits):
        return False
    # ISO 7064 MOD 11-2
    values = (10 if digit == "X" else int(digit) for digit in reversed(digits))
    return sum(value << place for place, value in enumerate(values)) % 11 == 1


class Number(NamedTuple):
    kind: str
    pattern: str
    confirm: Callable[[str], bool]
    label: str = ""
    """What must stand shortly before a form that is too common to count by itself."""


NUMBERS = (
    Number("chinese_id", r"\d{17}[\dXx]", _is_chinese_id),
    Number("card_number", r"\d{14,16}", _is_card),
    Number("card_number", r"\d{19}", _is_card, r"(?i)card|\bpan\b|\u5361"),  # or a 64-bit integer
    Number("card_number", r"\d{4}([ -])\d{4}\1\d{4}\1\d{4}\1\d{3}", _is_card),
    Number("card_number", r"\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})", _is_card),
    Number("us_ssn", r"\d{3}-\d\d-\d{4}", _is_ssn),
    Number("us_ssn", r"\d{3}( ?)\d\d\1\d{4}", _is_ssn, r"(?i)(?<![a-z])ssn|social.security"),
)
# Part of something longer: a fraction, a path, a name, a sum; or some other thing's id.
_JOINED_BEFORE = (
    r"(?:[_/+*]|[\w)]-|[\d (\[=-]\.|(?:\b[Ii]d|_id|Id|ID)s?[\\\"']{0,2} ?[:=] ?[\\\"']{0,2})\Z"
)
_IBAN_START = r"\b[A-Za-z]{2}\d\d(?:[ -][A-Z0-9]{4}){0,5}[ -]\Z"
_CARD_WORD = (
    r"(?i)(?<!dis)(?<!wild)card|(?<![a-z])(?:cc(?:n|num)?|pan|visa|amex|credit|debit)(?![a-z])"
    r"|karte|carte|tarjeta|cart.o|\u5361"
)
_EXPIRY = r"[\"']?[ ,;|\t]{1,3}[\"']?(?i:exp\w*:? )?(?:0[1-9]|1[0-2])[/|](?:20)?\d\d(?![\d/])"
_ID_WORD = (
    r"(?i)(?:(?<![a-z])(?:ids?|order|ref|reference|invoice|ticket|trace|span|tracking|transaction|txn"
    r"|serial|imei|iccid|sku|ean|gtin|account|user|customer|job|run|event|message|post|tweet|record"
    r"|item|shipment|parcel|request|session|seed|nonce|hash|inode|offset|size|timestamp)"
    r"(?: (?:no\.?|number|is))?:? [\"']?|#|\d,|[ (=]-)\Z"
)
_FIELD = r"([A-Za-z][\w-]*+)[\\\"']{0,2} ?(?:=>|[:=>]) ?\[?[\\\"']{0,2}\Z"
# Names that say nothing of what their value is.
_ANY_VALUE = (
    r"(?i).|args?|body|content|data|input|message|note|notes|num|number|output|payment\w*|query"
    r"|result|stdout|text|value|values"
)
_PEERS = 200
_JOINED_AFTER = r"\w|[-./]\w"

_DIGITS = bytes(
    ord("0") if chr(byte) in "0123456789" else ord("-") if chr(byte) in " -" else ord("x")
    for byte in range(256)
)
_STRETCH = r"000(?:-?0|(?!)){6,}+"


def find(text: str, data: bytes) -> list[Secret]:
    shape = data.translate(_DIGITS).decode("ascii")
    if "0000" not in shape:
        return []
    found = []
    for stretch in compiled(_STRETCH).finditer(shape):
        for number in NUMBERS:
            pattern = compiled(rf"(?<!\d){number.pattern}(?!\d)")
            for match in pattern.finditer(text, stretch.start(), stretch.end() + 1):
                digits = match[0].replace(" ", "").replace("-", "").upper()
                if number.confirm(digits) and _stands_alone(text, *match.span(), number):
                    found.append(Secret(number.kind, *match.span()))
    return found


def names_other_number(name: str) -> bool:
    """Whether a field's name says that the digits in it are not a card's."""
    says_card = compiled(_CARD_WORD).search(name) and not compiled(r"(?:_id|Id|ID)s?$").search(name)
    return not says_card and not compiled(_ANY_VALUE).fullmatch(name)


def _is_other_number(text: str, start: int, end: int) -> bool:
    """One id in forty passes a card's checks, so what stands around the digits has to decide."""
    before = text[max(0, start - 48) : start]
    if compiled(_EXPIRY).match(text, end) or compiled(_CARD_WORD).search(before):
        return False
    heading = text[: text.find("\n", 0, min(start, 1000)) + 1]
    if compiled(_CARD_WORD).search(heading):
        return False
    if field := compiled(_FIELD).search(before):
        return names_other_number(field[1])
    if compiled(_ID_WORD).search(before) or compiled(r",\d\d?(?![\d,])").match(text, end):
        return True
    if compiled(r"[\w\" ]+(?:[,;\t|][\w\" ]+)+\r?\n").fullmatch(heading):
        return True
    near = text[max(0, start - _PEERS) : end + _PEERS]
    peers = [_is_card(n) for n in compiled(rf"(?<!\d)\d{{{end - start}}}(?!\d)").findall(near)]
    return 2 * sum(peers) <= len(peers)


def _stands_alone(text: str, start: int, end: int, number: Number) -> bool:
    if not starts_word(text, start) or compiled(_JOINED_AFTER).match(text, end):
        return False
    before = text[max(0, start - 32) : start]
    if number.label and not compiled(number.label).search(before):
        return False
    if text[start:end].isdigit():
        if number.kind == "card_number" and not number.label and _is_other_number(text, start, end):
            return False
    elif compiled(rf"(?<![\d-])\d{{4}} \Z|{_IBAN_START}").search(before):  # or a row of a table
        return False
    joined = compiled(_JOINED_BEFORE).search(before)
    # An id number may well be called an id.
    return not joined or (number.kind != "card_number" and "id" in joined[0].lower())
