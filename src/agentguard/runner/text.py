"""Cutting results down to a size that a model can take."""

from __future__ import annotations

from collections.abc import Sequence

from agentguard import Gate, SecretScanner

PAGE = 20_000
"""The most characters in one result, notices aside."""

_scanner = SecretScanner()


def without_secrets(gate: Gate, text: str) -> str:
    """The gate redacts results too, but it cannot know a key that has been cut in two.

    Every line keeps its number, unless a secret of the policy's has several lines.
    """
    text = gate.current_session.scrub(text)
    if not gate.policy.redaction.results:
        return text
    parts, done = [], 0
    for span in _scanner.find(text):
        breaks = "\n" * text.count("\n", span.start, span.end)
        parts += [text[done : span.start], f"[REDACTED:{span.kind}]", breaks]
        done = span.end
    return "".join([*parts, text[done:]])


def split(text: str) -> list[str]:
    """Pages that end at a line's end, unless the line is very long."""
    pages, start = [], 0
    while len(text) - start > PAGE:
        end = text.rfind("\n", start + PAGE // 2, start + PAGE) + 1 or start + PAGE
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]


def one_of(pages: Sequence[str], page: int) -> str:
    if not 1 <= page <= len(pages):
        raise ValueError(f"There is no page {page}: they go from 1 to {len(pages)}.")
    if len(pages) == 1:
        return pages[0]
    more = f" Call again with page={page + 1} for more." if page < len(pages) else ""
    return f"{pages[page - 1]}\n[Page {page} of {len(pages)}.{more}]"


def both_ends(text: str) -> str:
    """For output that cannot be had again. Errors and summaries tend to come last."""
    if len(text) <= PAGE:
        return text
    notice = f"[{len(text) - PAGE:,} characters are left out. Write them to a file to read them.]"
    return f"{text[: PAGE // 4]}\n{notice}\n{text[-(PAGE - PAGE // 4) :]}"
