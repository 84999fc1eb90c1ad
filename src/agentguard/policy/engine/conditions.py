"""Conditions on arguments or attributes, as in `when = { amount = { gt = 100 } }`."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from datetime import date
from datetime import time as time_of_day
from enum import Enum
from os.path import isabs
from typing import Any, NamedTuple, TypeAlias

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.core.values import SEQUENCES
from agentguard.policy.engine.arguments import MISSING, stands_for_text, values_at
from agentguard.policy.engine.comparisons import (
    COMPARISONS,
    Result,
    all_of,
    among,
    any_of,
    search,
    sort_of,
)

Tests: TypeAlias = Mapping[str, Any]

REGEX_SECONDS = 0.25
"""Of processor time, for all the `regex` tests of one rule on one call."""

_OPERAND_OF = {word: sort for word, (sort, _) in COMPARISONS.items()} | {
    "regex": "text",
    "exists": "flag",
    "eq_attr": "text",
    "not": "tests",
    "any": "choices",
}
_OPERANDS = {
    "value": "a string, a number, or true or false",
    "list": "a list of strings or numbers",
    "number": "a number, without quotes",
    "text": "a string",
    "flag": "true or false",
    "choices": "a list of tests, such as [{ eq = 1 }, { gt = 5 }]",
}


class _Scope(NamedTuple):
    """What the tests of one rule may use, beside the value."""

    attrs: Mapping[str, Any]
    relative: Mapping[str, str]
    """For each resolved path among the arguments, its spelling from the workspace."""
    regex_seconds: list[float]
    """One number: what the searches have taken so far."""


class Conditions:
    """The tests of one rule under one `key`. They hold when every one does."""

    def __init__(self, written: Mapping[str, Any], key: str) -> None:
        self.tests = {name: _checked(f"{key}.{name}", each) for name, each in written.items()}

    def __str__(self) -> str:
        return " and ".join(f"{name} {_worded(tests)}" for name, tests in self.tests.items())

    def hold(
        self,
        values: Mapping[str, Any],
        attrs: Mapping[str, Any],
        relative: Mapping[str, str],
        *,
        allowing: bool,
    ) -> Result:
        """For a list, an allow rule needs every item to pass, and any other rule just one."""
        scope = _Scope(attrs, relative, [0.0])
        result: Result = True
        for name, tests in self.tests.items():
            if type(value := values.get(name)) in (bool, int, str) and "." not in name:
                found = _passes(value, tests, scope)
            else:
                each = [_passes(item, tests, scope) for item in _items(values, name) or [None]]
                found = all_of(each) if allowing else any_of(each)
            if found is False:
                return False
            result = result and found
        return result


def _items(values: Mapping[str, Any], name: str) -> list[object]:
    return [
        _comparable(item)
        for value in values_at(values, name.split("."))
        for item in (value if isinstance(value, SEQUENCES) else (value,))
    ]


def _comparable(value: object) -> object:
    """What a framework made from the model's text, such as a date, is compared as that text."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time_of_day):
        return value.isoformat()
    return str(value) if stands_for_text(value) else value


def _passes(value: object, tests: Tests, scope: _Scope) -> Result:
    if isinstance(value, str) and "{{secret:" in value:
        return None  # The tool will get another value.
    result: Result = True
    for word, operand in tests.items():
        if (found := _test(value, word, operand, scope)) is False:
            return False
        result = result and found
    return result


def _test(value: object, word: str, operand: Any, scope: _Scope) -> Result:
    if word == "exists":
        return bool((value is not None and value is not MISSING) == operand)
    if word == "any":
        return any_of(_passes(value, tests, scope) for tests in operand)
    if word == "not":
        found = _passes(value, operand, scope)
        # None may stand for the very default that the rule is about.
        unclear = value is None and found is False and "exists" not in operand
        return None if found is None or unclear else not found
    if word == "eq_attr":
        attr = scope.attrs.get(operand)
        return (
            None if attr is None else among(value, attr if isinstance(attr, SEQUENCES) else [attr])
        )
    if scope.relative and str(value) in scope.relative:
        # A path is spelled from the workspace, unless the rule spells its own from the top.
        first = operand[0] if isinstance(operand, list | tuple) else operand
        value = str(value) if isabs(str(first).lstrip("^")) else scope.relative[str(value)]
    if word == "regex":
        started = time.thread_time()
        found = search(value, operand, REGEX_SECONDS - scope.regex_seconds[0])
        scope.regex_seconds[0] += time.thread_time() - started
        return found
    return COMPARISONS[word][1](value, operand)


def _worded(tests: Tests) -> str:
    def one(word: str, operand: Any) -> str:
        if word == "any":
            return f"({' or '.join(map(_worded, operand))})"
        return f"not {_worded(operand)}" if word == "not" else f"{word} {operand!r}"

    words = " and ".join(one(*test) for test in tests.items())
    return words if len(tests) == 1 else f"({words})"


def _checked(where: str, written: object) -> Tests:
    """A bare value is short for `eq`."""
    tests = written if isinstance(written, Mapping) else {"eq": written}
    if not tests:
        raise PolicyError(f"{where} has no test, such as {{ gt = 100 }}")
    return {word: _checked_operand(where, word, operand) for word, operand in tests.items()}


def _checked_operand(where: str, word: str, operand: Any) -> Any:
    if (wanted := _OPERAND_OF.get(word)) is None:
        raise PolicyError(
            f"{where} has the unknown test {quoted(word)}. {suggestion(word, _OPERAND_OF)} "
            f'(A nested field goes in quotes: "{where.partition(".")[2]}.field".)'
        )
    where, listed = f"{where}.{word}", isinstance(operand, list | tuple) and bool(operand)
    if wanted == "tests":
        return _checked(where, operand)
    if wanted == "choices" and listed:
        return [_checked(where, each) for each in operand]
    if wanted == "list":
        fits = listed and all(map(sort_of, operand))
    else:
        fits = sort_of(operand) is not None and wanted in ("value", sort_of(operand))
    if not fits:
        raise PolicyError(f"{where} takes {_OPERANDS[wanted]}, not {operand!r}")
    if word == "email_domain" and not re.fullmatch(r"[^@*\s,.]+(\.[^@*\s,.]+)*", operand):
        raise PolicyError(f"{where} takes one domain, such as example.com, not {operand!r}")
    if word == "regex":
        try:
            re.compile(operand)
        except re.error as error:
            raise PolicyError(f"{where} is not a regular expression: {error}") from None
    return operand
