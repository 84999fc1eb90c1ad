"""A session's attributes: what the host says about its user, such as a role or an address."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from agentguard.core.values import SEQUENCES


def checked_attrs(attrs: object) -> dict[str, Any]:
    """A copy that reads the same after it has been stored as JSON, with tuples for lists."""
    if not isinstance(attrs, Mapping) or not all(isinstance(name, str) for name in attrs):
        raise TypeError('attrs= takes a mapping from names to values, such as {"role": "agent"}')
    # None is as good as missing: a role that nobody knows must not lift a rule about that role.
    return {name: _checked(name, value) for name, value in attrs.items() if value is not None}


def _checked(name: str, value: object) -> object:
    if isinstance(value, SEQUENCES):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return tuple(_scalar(name, item) for item in items)
    return _scalar(name, value)


def _scalar(name: str, value: object) -> object:
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise TypeError(
        f"the attribute {name!r} holds a {type(value).__name__}, and must be text, a finite "
        "number, True, False, None or a list of those"
    )
