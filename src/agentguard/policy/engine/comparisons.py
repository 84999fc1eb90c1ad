"""The single tests that conditions are made of.

A test has three results. None means that it could not be evaluated, which an allow rule takes
as no and a deny or ask rule as yes.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, TypeAlias

from agentguard.core.text import spellings

Result: TypeAlias = bool | None
Comparison: TypeAlias = Callable[[Any, Any], Result]

_SORTS = {bool: "flag", int: "number", str: "text"}
_MAX_ADDRESS_LIST = 10_000


def any_of(results: Iterable[Result]) -> Result:
    seen = set(results)
    return True if True in seen else None if None in seen else False


def all_of(results: Iterable[Result]) -> Result:
    seen = set(results)
    return False if False in seen else None if None in seen else True


def sort_of(value: object) -> str | None:
    if sort := _SORTS.get(type(value)):
        return sort
    if isinstance(value, int | float | Decimal):
        return "number" if value == value else None
    return "text" if isinstance(value, str) else None


def _exact(value: Any) -> Any:
    """A float stands for the decimal that was written, not for its nearest binary fraction."""
    return Decimal(float.__repr__(value)) if isinstance(value, float) else value


def _on_numbers(test: Comparison) -> Comparison:
    return lambda a, b: test(_exact(a), _exact(b)) if sort_of(a) == "number" else None


def _on_text(test: Comparison) -> Comparison:
    def compare(value: object, operand: str) -> Result:
        if not isinstance(value, str):
            return None
        # If only a pasted dash or quote stands in the way, nobody can say what was meant.
        found = test(value, operand)
        if found is False and any(test(value, typed) for typed in spellings(operand)[1:]):
            return None
        return found

    return compare


_same_text = _on_text(operator.eq)


def equal(value: object, operand: object) -> Result:
    if value is None:
        return False
    if (sort := sort_of(value)) is None or sort != sort_of(operand):
        return None  # "5" is neither 5 nor plainly something else: the tool may well convert it.
    return _same_text(value, operand) if sort == "text" else bool(_exact(value) == _exact(operand))


def among(value: object, operands: Iterable[object]) -> Result:
    return any_of(equal(value, operand) for operand in operands)


def _negated(test: Comparison) -> Comparison:
    def negated(value: object, operand: object) -> Result:
        # None may stand for the very default that the rule is about.
        found = None if value is None else test(value, operand)
        return None if found is None else not found

    return negated


def _in_domain(text: str, domain: str) -> Result:
    """True if every address is at the domain, and False if it is certain that none is."""
    from email.policy import default  # Slow to load, and few policies need it.

    if len(text) > _MAX_ADDRESS_LIST or not text.isprintable():
        return None
    try:
        header = default.header_factory("to", text)
        addresses = header.addresses
    except Exception:  # The parser raises all sorts of errors for broken text.
        return None
    # A further `@`, as in a name, and the old routing signs may send mail somewhere else.
    routed = any(re.search("[%!]", address.username) for address in addresses)
    if header.defects or not addresses or text.count("@") != len(addresses) or routed:
        return None
    domain = domain.lower()
    found = {each.domain.lower() if each.domain.isascii() else each.domain for each in addresses}
    if found == {domain}:
        return True
    unclear = (not each.isascii() or f".{each}".endswith(f".{domain}") for each in found)
    return None if any(unclear) else False


def search(value: object, pattern: str, seconds: float) -> Result:
    """As `re.search`, but the model chooses the text, so there is a time limit."""
    if not isinstance(value, str) or seconds <= 0:
        return None
    try:
        return _compiled(pattern).search(value, timeout=seconds) is not None
    except TimeoutError:
        return None


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Any:
    import regex  # Slow to load, and few policies need it.

    # To `re`, `{e}` and `[:alpha:]` are plain characters. To `regex` they would be syntax.
    plain = r"\\N\{[^}]*\}|\\.|(\{(?!\d*,?\d*\})|(?<=\[):)"
    escaped = re.sub(plain, lambda m: f"\\{m[1]}" if m[1] else m[0], pattern, flags=re.DOTALL)
    return regex.compile(escaped, regex.VERSION0)


COMPARISONS: dict[str, tuple[str, Comparison]] = {
    "eq": ("value", equal),
    "ne": ("value", _negated(equal)),
    "in": ("list", among),
    "not_in": ("list", _negated(among)),
    "gt": ("number", _on_numbers(operator.gt)),
    "gte": ("number", _on_numbers(operator.ge)),
    "lt": ("number", _on_numbers(operator.lt)),
    "lte": ("number", _on_numbers(operator.le)),
    "contains": ("text", _on_text(operator.contains)),
    "starts_with": ("text", _on_text(str.startswith)),
    "ends_with": ("text", _on_text(str.endswith)),
    "glob": ("text", _on_text(fnmatchcase)),
    "email_domain": ("text", _on_text(_in_domain)),
}
"""By name: the sort of its operand, and the test of a value against that."""
