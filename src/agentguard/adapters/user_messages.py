"""Telling the user's own words from the rest of a conversation, for `trust_user_messages`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

UserMessages: TypeAlias = Callable[[Any], Iterable[str]]
"""From a framework's context to what the user has written in that run."""

Speaker: TypeAlias = Literal["user", "tool", "other"]
"""`tool` stands for a call as well as for its result."""


def of_user(messages: Iterable[tuple[Speaker, object]]) -> Iterator[str]:
    """The text of the user's messages, less those that stand between a call and the model's turn.

    Frameworks put there, under the user's role, whatever a tool has to show beside its result.
    """
    in_call = False
    for speaker, content in messages:
        if speaker != "user":
            in_call = speaker == "tool"
        elif not in_call:
            yield from _texts(content)


def _texts(content: object) -> Iterator[str]:
    """What was typed. An attached file is not the user's own words."""
    for part in content if isinstance(content, list | tuple) else [content]:
        if isinstance(part, Mapping) and part.get("type") in ("text", "input_text"):
            part = None if "mime_type" in part else part.get("text")
        if isinstance(part, str):
            yield part
