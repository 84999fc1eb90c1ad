"""Finding a tool's own records in its result, inside whatever a framework or protocol adds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from agentguard.core.values import SEQUENCES, fields_of

# For each envelope: the fields that hold the result, and the only others that it may have. A
# record with any other is the tool's own, and its `text` or `content` may be a stranger's.
_ENVELOPES = (
    ({"text"}, {"type", "annotations", "id", "meta"}),  # A block of text.
    (
        {"content", "structuredContent", "structured_content"},  # MCP's result.
        {"isError", "is_error", "meta", "resultType", "result_type"},
    ),
    ({"return_value"}, {"content", "metadata", "kind", "tools"}),  # Pydantic AI's `ToolReturn`.
    ({"result"}, set[str]()),  # How MCP servers and ADK wrap what is not an object.
)


def records_in(result: object, *, parse: bool = True) -> Iterator[object]:
    """The result or, for a list, its items. Text that is JSON as a whole counts as its data."""
    result = getattr(result, "__wrapped__", result)
    if parse and isinstance(result, str) and result.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            yield from list(_items(json.loads(result)))
            return
    if (fields := fields_of(result)) is None:
        if isinstance(result, SEQUENCES):
            for item in result:
                yield from records_in(item, parse=False)
        elif result is not None:
            yield result
        return
    public = {name for name in fields if not str(name).startswith("_")}
    for holders, others in _ENVELOPES:
        held = [fields[name] for name in holders if name in fields]
        is_block = "text" not in holders or fields.get("type") == "text"
        if held and is_block and public <= holders | others:
            yield result  # A tool's own field may have such a name.
            for each in held:
                yield from records_in(each, parse="content" not in holders)
            return
    yield result


def _items(data: object) -> Iterator[object]:
    """Nothing in parsed text is an envelope, so no text is parsed twice."""
    if isinstance(data, list):
        for item in data:
            yield from _items(item)
    else:
        yield data
