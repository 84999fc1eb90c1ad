"""Secrets that lie across the items of a list or a stream."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from agentguard.guards.secrets import tokens
from agentguard.guards.secrets.numbers import NUMBERS
from agentguard.guards.secrets.scanner import SecretScanner, may_hold_credential
from agentguard.guards.secrets.span import compiled
from agentguard.guards.secrets.values import is_random, is_wordy

_CONTEXT = 400
_LONGEST_KEY = 16_000
_NUMBER_KINDS = {number.kind for number in NUMBERS}
# What would finish a value, a URL with a password in it, or a key's first line.
_ENDING = "Zq7Lm2Xv9Rt4Kw8Nb3Yc" * 2 + "@a"
_OWN_START = r"(?:[A-Z]?[a-z]{3,}|[A-Za-z_-]+[=:][^=].*)[.,!?]*\Z"
_scanner = SecretScanner()


class _Cut(NamedTuple):
    start: int
    end: int
    marker: str


class Pieces:
    """Reads texts that follow each other as one.

    `known` maps the spellings of a policy's secrets to their references. With `scan`, the scanner
    looks for others.
    """

    def __init__(self, known: Mapping[str, str], scan: bool) -> None:
        self._known, self._scan = known, scan

    def redact(self, texts: Sequence[str], *, streamed: bool = False) -> list[str]:
        """A secret's marker goes where it began, and the secret leaves every text."""
        is_chunked = streamed or (len(texts) > 2 and len(set(map(len, texts[:-1]))) == 1)
        cuts = sorted(self._cuts(texts, is_chunked))
        return _applied(texts, cuts) if cuts else list(texts)

    def is_open(self, texts: Sequence[str]) -> bool:
        """Whether the last text may end in the first part of a secret."""
        tail = "".join(texts)[-_CONTEXT:]
        for form in self._known:
            start = -1
            while (start := tail.find(form[:3], start + 1)) >= 0:
                if form.startswith(tail[start:]) and form != tail[start:]:
                    return True
        if not self._scan or not tail or tail[-1].isspace() or not may_hold_credential(tail):
            return False
        if any(secret.end == len(tail) for secret in _scanner.find(tail)):
            return False  # That is hidden already, and what follows is read together with it.
        if tokens.ends_in_token(tail) or tokens.ends_in_token(texts[-1]):
            return True
        return any(s.start < len(tail) < s.end for s in _scanner.find(tail + _ENDING))

    def context(self, texts: Sequence[str]) -> list[str]:
        """The end of `texts`, as far back as a later text can depend on it."""
        whole = "".join(texts)
        start = len(whole) - max([_CONTEXT, *map(len, self._known)])
        if start > 0 and self._scan:
            first = max(0, len(whole) - _LONGEST_KEY)
            if (begin := whole.rfind("-BEGIN ", first)) >= 0 and "-END " not in whole[begin:]:
                start = min(start, begin - 8)
            word = len(whole[first:].rstrip(tokens.IN_TOKEN)) + first
            start = min(start, word - 40) if len(whole) - word < _LONGEST_KEY // 4 else start
        if start <= 0:
            return list(filter(None, texts))
        kept, left = [], len(whole) - start
        for text in filter(None, reversed(texts)):
            if left <= 0:
                break
            kept.append(text[-left:])
            left -= len(text)
        return kept[::-1]

    def _cuts(self, texts: Sequence[str], is_chunked: bool) -> Iterator[_Cut]:
        whole = "".join(texts)
        for form, reference in self._known.items():
            start = whole.find(form)
            while start >= 0:
                yield _Cut(start, start + len(form), reference)
                start = whole.find(form, start + len(form))
        if not self._scan or not may_hold_credential(whole):
            return
        # As pieces of one text, and as its lines. A text that starts a token continues nothing.
        as_pieces = ["\n" * tokens.starts_token(text) for text in texts[1:]]
        yield from _found(texts, as_pieces, is_chunked)
        if (as_lines := ["\n" * (text[-1:] != "\n") for text in texts[:-1]]) != as_pieces:
            yield from _found(texts, as_lines, is_chunked)


def _found(texts: Sequence[str], gaps: list[str], is_chunked: bool) -> Iterator[_Cut]:
    """The secrets in the texts with `gaps` between them, at their places without the gaps."""
    spaced = [text + gap for text, gap in zip(texts, [*gaps, ""], strict=True)]
    if not (found := _scanner.find("".join(spaced))):
        return
    starts = [0, *accumulate(map(len, spaced))]
    places = [0, *accumulate(map(len, texts))]
    for kind, start, end in found:
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
        if kind in _NUMBER_KINDS:  # Any list of numbers holds one, if it is run together.
            continue
        head = start - starts[first]
        if first < last and kind != "private_key":
            following = texts[first + 1][: end - starts[first + 1]]
            is_whole = any(
                s.end == len(texts[first]) for s in _scanner.find(texts[first][-_CONTEXT:])
            )
            if is_whole and _stands_alone(following, is_chunked):
                continue
        elif (
            first == last
            and first
            and compiled(r"[A-Z_]{2,}=[^=]").match(texts[first], head)
            and not head
        ):
            continue  # The next variable of an environment, after one that is empty.
        tail = min(end - starts[last], len(texts[last]))
        yield _Cut(places[first] + head, places[last] + tail, f"[REDACTED:{kind}]")


def _stands_alone(text: str, is_chunked: bool) -> bool:
    """Whether what follows a secret that looks whole is an item of its own, and no more of it."""
    if compiled(_OWN_START).match(text) or is_wordy(text):
        return True
    return not is_chunked and not (is_random(text, 16) and text != text.lower())


def _applied(texts: Sequence[str], cuts: Iterable[_Cut]) -> list[str]:
    ends = list(accumulate(map(len, texts)))
    whole, parts, done = "".join(texts), [list[str]() for _ in texts], 0

    def keep(start: int, end: int) -> None:
        while start < end:
            index = bisect_right(ends, start)
            parts[index].append(whole[start : (start := min(end, ends[index]))])

    for start, end, marker in cuts:
        if start >= done:
            keep(done, start)
            parts[bisect_right(ends, start)].append(marker)
        done = max(done, end)
    keep(done, len(whole))
    return ["".join(each) for each in parts]
