"""Conditions on a call's arguments, as in `when = { amount = { gt = 100 } }`.

A test has three results. None means that it could not be evaluated, which an allow rule takes
as no and a deny or ask rule as yes.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from fnmatch import fnmatchcase
from os.path import isabs
from typing import Any, TypeAlias

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.core.values import SEQUENCES
from agentguard.policy.engine.arguments import MISSING, stands_for_text, values_at

Result: TypeAlias = bool | None
Relative: TypeAlias = Mapping[str, str]
"""For each resolved path among the arguments, its spelling from the workspace."""


def any_of(results: Iterable[Result]) -> Result:
    seen = set(results)
    return True if True in seen else None if None in seen else False


def all_of(results: Iterable[Result]) -> Result:
    seen = set(results)
    return False if False in seen else None if None in seen else True


_SORTS = {bool: "flag", int: "number", str: "text"}


def _sort(value: object) -> str | None:
    if sort := _SORTS.get(type(value)):
        return sort
    if isinstance(value, int | float | Decimal):
        return "number" if value == value else None
    return "text" if isinstance(value, str) else None


def _equal(value: object, operand: object) -> Result:
    if value is None:
        return False
    # "5" is neither 5 nor plainly something else: the tool may well convert it.
    return value == operand if _sort(value) == _sort(operand) else None


def _among(value: object, operands: list[object]) -> Result:
    return any_of(_equal(value, operand) for operand in operands)


def _negated(test: Callable[[Any, Any], Result]) -> Callable[[Any, Any], Result]:
    def negated(value: object, operand: object) -> Result:
        # None may stand for the very default that the rule is about.
        found = None if value is None else test(value, operand)
        return None if found is None else not found

    return negated


def _on(sort: str, test: Callable[[Any, Any], object]) -> Callable[[Any, Any], Result]:
    return lambda value, operand: bool(test(value, operand)) if _sort(value) == sort else None


_OPERATORS: dict[str, tuple[str, Callable[[Any, Any], Result]]] = {
    "eq": ("value", _equal),
    "ne": ("value", _negated(_equal)),
    "in": ("list", _among),
    "not_in": ("list", _negated(_among)),
    "gt": ("number", _on("number", operator.gt)),
    "gte": ("number", _on("number", operator.ge)),
    "lt": ("number", _on("number", operator.lt)),
    "lte": ("number", _on("number", operator.le)),
    "contains": ("text", _on("text", operator.contains)),
    "starts_with": ("text", _on("text", str.startswith)),
    "ends_with": ("text", _on("text", str.endswith)),
    "glob": ("text", _on("text", fnmatchcase)),
    "regex": ("text", _on("text", lambda value, pattern: re.search(pattern, value))),
    "exists": (
        "flag",
        lambda value, wanted: (value is not None and value is not MISSING) == wanted,
    ),
}
_OPERANDS = {
    "value": "a string, a number, or true or false",
    "list": "a list of strings or numbers",
    "number": "a number, without quotes",
    "text": "a string",
    "flag": "true or false",
}


class Conditions:
    """All the tests of one rule. They hold when every one does."""

    def __init__(self, when: Mapping[str, Any]) -> None:
        self.tests = {
            name: tests if isinstance(tests, Mapping) else {"eq": tests}
            for name, tests in when.items()
        }
        for name, tests in self.tests.items():
            if not tests:
                raise PolicyError(f"when.{name} has no test, such as {{ gt = 100 }}")
            for word, operand in tests.items():
                _check(name, word, operand)

    def __str__(self) -> str:
        tests = ((name, *test) for name, each in self.tests.items() for test in each.items())
        return " and ".join(f"{name} {word} {operand!r}" for name, word, operand in tests)

    def hold(self, arguments: Mapping[str, Any], relative: Relative, *, allowing: bool) -> Result:
        """For a list, an allow rule needs every item to pass, and any other rule just one."""
        result: Result = True
        for name, tests in self.tests.items():
            if type(value := arguments.get(name)) in _SORTS and "." not in name:
                found = _passes(value, tests, relative)
            else:
                each = [
                    _passes(item, tests, relative) for item in _items(arguments, name) or [None]
                ]
                found = all_of(each) if allowing else any_of(each)
            if found is False:
                return False
            result = result and found
        return result


def _items(arguments: Mapping[str, Any], name: str) -> list[object]:
    return [
        _comparable(item)
        for value in values_at(arguments, name.split("."))
        for item in (value if isinstance(value, SEQUENCES) else (value,))
    ]


def _comparable(value: object) -> object:
    """What a framework made from the model's text, such as a date, is compared as that text."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if stands_for_text(value) else value


def _passes(value: object, tests: Mapping[str, Any], relative: Relative) -> Result:
    if isinstance(value, str) and "{{secret:" in value:
        return None  # The tool will get another value.
    result: Result = True
    for word, operand in tests.items():
        subject = (
            _as_written(str(value), operand, relative)
            if relative and str(value) in relative
            else value
        )
        if (found := _OPERATORS[word][1](subject, operand)) is False:
            return False
        result = result and found
    return result


def _as_written(path: str, operand: object, relative: Relative) -> str:
    """A path from the workspace, unless the rule spells its own from the top."""
    first = operand[0] if isinstance(operand, list | tuple) else operand
    return path if isabs(str(first).lstrip("^")) else relative[path]


def _check(name: str, word: str, operand: object) -> None:
    if word not in _OPERATORS:
        raise PolicyError(
            f"when.{name} has the unknown test {quoted(word)}. {suggestion(word, _OPERATORS)} "
            f'(A nested field goes in quotes: "{name}.field".)'
        )
    wanted = _OPERATORS[word][0]
    if wanted == "list":
        fits = isinstance(operand, list | tuple) and bool(operand) and all(map(_sort, operand))
    else:
        fits = _sort(operand) is not None and wanted in ("value", _sort(operand))
    if not fits:
        raise PolicyError(f"when.{name}.{word} takes {_OPERANDS[wanted]}, not {operand!r}")
    if word == "regex":
        try:
            re.compile(str(operand))
        except re.error as error:
            raise PolicyError(f"when.{name}.regex is not a regular expression: {error}") from None
