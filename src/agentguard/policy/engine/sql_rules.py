"""Rules about SQL, such as `sql(read)` and `sql(update orders)`."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase

from agentguard.core.actions import SQL_EFFECTS, Query
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.policy.engine.actions import CheckedAction
from agentguard.policy.engine.comparisons import Result
from agentguard.policy.schema.categories import SENSITIVE

_WORDS = {"*", *SQL_EFFECTS, *SQL_EFFECTS.values()}


def sql_test(subject: str, allowing: bool) -> Callable[[CheckedAction], Result]:
    word, *rest = subject.split(maxsplit=1)
    word, pattern = word.lower(), rest[0] if rest else "*"
    if word not in _WORDS:
        raise PolicyError(f"{quoted(word)} is not a kind of SQL. {suggestion(word, _WORDS)}")

    def test(checked: CheckedAction) -> Result:
        query = checked.action
        if not isinstance(query, Query) or (allowing and checked.category in SENSITIVE):
            return False
        if query.verb is None:  # It may do anything, so only a rule about reads cannot tell.
            return not allowing and ((pattern == "*" and word in ("*", "write", "schema")) or None)
        if word not in ("*", query.verb, SQL_EFFECTS[query.verb]):
            return False
        if allowing:
            return fnmatchcase(query.name, pattern)
        # A denial holds with or without a schema's name, and in any case of letters.
        name, wanted = query.name.lower(), pattern.lower()
        if "." in name:
            return fnmatchcase(name, wanted) or fnmatchcase(name, f"*.{wanted}")
        return fnmatchcase(name, wanted) or (fnmatchcase(name, wanted.rpartition(".")[2]) and None)

    return test
