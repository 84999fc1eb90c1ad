"""Errors for the policy's author: the key, what is wrong with it, and the nearest valid word."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentguard.core.errors import PolicyError
from agentguard.core.text import printable, quoted, suggestion

_EXPECTED = {
    "tuple_type": "should be a list",
    "dict_type": "should be a table",
    "model_type": "should be a table",
    "string_type": "should be a string",
    "missing": "is required",
    "too_short": "should not be empty",
}


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """One line for each fault."""
    return "\n".join(printable(_line(fault, model)) for fault in error.errors())


@contextmanager
def at(key: str) -> Iterator[None]:
    """Name the key in any `PolicyError` raised inside."""
    try:
        yield
    except PolicyError as error:
        raise PolicyError(f"{key}: {error}") from None


def _line(fault: ErrorDetails, model: type[BaseModel]) -> str:
    parts = (f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"] if p != "[key]")
    key, given = "".join(parts).lstrip("."), fault["input"]
    if fault["type"] == "literal_error":
        valid = re.findall(r"'([^']*)'", fault["ctx"]["expected"])
        message = f"{quoted(str(given))} is not valid. {suggestion(str(given), valid)}"
    elif fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
        stray = re.match(r"unknown key `(\w+)`\.", message)
        if key and stray and stray[1] in model.model_fields:
            message = f"{stray[0]} It is a top-level key: move it above the first [table]."
        elif stray and stray[1] == "preset":
            message = f"{stray[0]} Did you mean `extends`?"
    elif fault["type"] == "tuple_type" and key.endswith("rules"):
        message = "should be a list of tables: write [[rules]], with two pairs of brackets"
    else:
        message = _EXPECTED.get(fault["type"]) or fault["msg"].removeprefix("Input ")
    return f"{key}: {message}" if key else message
