"""What a session learns about values: from its user, from approvals, and from calls' results."""

from __future__ import annotations

import logging
import os
import re
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote

from agentguard.approval.answers import Answer
from agentguard.core.actions import Fetch
from agentguard.core.values import SEQUENCES, fields_of, fingerprint, plain, texts
from agentguard.gate import context
from agentguard.gate.context import CallState
from agentguard.gate.envelopes import records_in
from agentguard.gate.state import SessionState
from agentguard.guards.domains.links import links_in, normal_link, relative_links
from agentguard.policy.engine import targets, tokens
from agentguard.policy.engine.arguments import MISSING, BadArgument, values_at
from agentguard.policy.engine.boundaries import only_reads

MOST_READ = 1 << 20
"""Characters of one result that are searched for links. A link beyond them asks."""

_MOST_SEEN = 1000
_MOST_HEARD = 2000
_LONGEST_NAME = 200
_SHORTEST_PIECE = 6
_RUN = re.compile(r"""[^\s"'`<>()\[\]{},;|*]{4,200}""")
_WORD = re.compile(r"[\w.@+-]+(?:[:,]\d+)*")
_DIGIT = re.compile(r"\d")
_SCHEME = re.compile(r"\Ahttps?://")
_FILLING = re.compile(r"[\W_]+")

_log = logging.getLogger("agentguard")


def from_user(session: SessionState, text: str) -> None:
    """Name the values in the user's own words. A sub-session's words are a model's."""
    if not isinstance(text, str):
        raise TypeError(f"a task or trusted text is a string, not a {type(text).__name__}")
    if len(session.lineage) == 1:
        forms = {"words": tokens.forms_of_words(text), "phrases": tokens.forms_of_phrases(text)}
        session.memory.learn("user", forms)


def from_task(session: SessionState, text: str) -> None:
    """`from_user`, unless a tool has started this run: then a model wrote its task."""
    if any(frame.call for frame in context.frames()):
        return
    # An adapter brings the whole conversation again with each call.
    if (heard := fingerprint(text)) not in session.heard:
        from_user(session, text)
        session.heard = {heard} | session.heard if len(session.heard) < _MOST_HEARD else {heard}


def from_answer(call: CallState, answer: Answer, offered: tuple[str, ...]) -> tuple[str, ...]:
    """Keep a yes to a tool with targets. Returns the rules that were kept for those targets."""
    found, memory = list(call.evaluation.targets), call.session.memory
    forms = {"approved": [targets.identity(t.kind, t.value) for t in targets.unnamed(found)]}
    rules = offered if answer.choice == "session" and not answer.rule else ()
    grant = os.urandom(8).hex()
    forms["granted"] = [f"{grant}\0{each}" for each in targets.scope(found) if rules]
    memory.learn("user", forms)
    if rules:
        expires = answer.seconds and time.time() + answer.seconds
        kept = [grant, call.input.tool, [*rules], expires]
        shown = f"{', '.join(rules)}, for the approved targets"
        memory.grant("target_grants", call.session.info, kept, shown, answer.who)
    return rules


def from_arguments(call: CallState) -> None:
    """Note what a steered agent may be planting, so that no later result can vouch for it."""
    evaluation = call.evaluation
    if call.input.action is not None:
        return
    if acts := [checked for checked in evaluation.actions if not only_reads(checked)]:
        whole = any(checked.kind in ("use", "fetch", "submit") for checked in acts)
        pieces = _pieces(_texts(evaluation.arguments), whole=whole)
        call.session.memory.learn(call.input.tool, {"written": filter(None, map(_bare, pieces))})


def from_result(call: CallState, result: Any) -> None:
    """Take in a result as the model sees it. If that fails, later calls only ask more."""
    try:
        lesson = _Lesson(call, result)
        forms = {"vouched": lesson.vouched(), "links": lesson.links(), "seen": lesson.seen()}
        call.session.memory.learn(call.input.tool, forms)
    except Exception as error:
        _log.warning("A result vouches for nothing: it could not be kept (%r).", type(error))


class _Lesson:
    """What one result adds, less whatever the agent may have put there itself."""

    def __init__(self, call: CallState, result: Any) -> None:
        self._evaluation, self._result = call.evaluation, result
        self._session = call.session.snapshot()

    def vouched(self) -> Iterator[str]:
        for field, kind in self._evaluation.spec.vouches.items():
            for value in _field(self._records, field):
                text = tokens.as_text(value)
                normal = None if text is None or "[REDACTED:" in text else tokens.normal(kind, text)
                if text and normal and not self._is_echo(normal):
                    yield targets.identity(kind, text)

    def links(self) -> Iterator[str]:
        actions = self._evaluation.actions
        # A command can print any link that it likes, and a file can hold one with data in it.
        if any(checked.kind in ("shell", "read") for checked in actions) or not self._is_outside:
            return
        pages = [c.action.url for c in actions if isinstance(c.action, Fetch) and c.host]
        yield from pages
        found = links_in(self._text)
        found += relative_links(self._text, pages[0]) if len(pages) == 1 else ()
        # What was sent to a site is no news to it, so its own links may repeat that.
        homes = tuple("/".join(page.split("/", 3)[:3]) + "/" for page in pages)
        for link in filter(None, map(normal_link, dict.fromkeys(found))):
            if not self._is_planted(link) and (link.startswith(homes) or not self._is_echo(link)):
                yield link

    def seen(self) -> Iterator[str]:
        if "untrusted" in self._evaluation.marks:
            runs = [tokens.folded(run.strip(".:!?")) for run in _RUN.findall(self._text)]
            yield from islice((run for run in runs if "@" in run), _MOST_SEEN)
            yield from islice(filter(_DIGIT.search, runs), _MOST_SEEN)

    @property
    def _is_outside(self) -> bool:
        return bool(self._evaluation.marks & {"untrusted", "page"})

    @cached_property
    def _records(self) -> list[object]:
        return list(records_in(self._result))

    @cached_property
    def _text(self) -> str:
        return "\n".join(_texts(self._records or self._result))[:MOST_READ]

    @cached_property
    def _given(self) -> tuple[str, frozenset[str]]:
        """The arguments run together, and one by one with their words."""
        given = _texts(self._evaluation.arguments)
        pieces = (piece for text in given for piece in (text, *_WORD.findall(text)))
        return "".join(map(_bare, given)), frozenset(map(_bare, pieces))

    def _is_echo(self, value: str) -> bool:
        together, pieces = self._given
        bare = _bare(value)
        in_arguments = bare in pieces or (len(bare) >= _SHORTEST_PIECE and bare in together)
        return in_arguments or self._is_planted(value)

    def _is_planted(self, value: str) -> bool:
        return bool(self._session.trust("written", _bare(value)))


def _bare(text: str) -> str:
    """Only its letters and digits, since a tool may tidy a value before it hands it back."""
    text = unicodedata.normalize("NFKC", unquote(text)).strip().casefold()
    if amount := tokens.normal("amount", text):
        text = amount.partition(" ")[0]
    return _FILLING.sub("", _SCHEME.sub("", text))


def _texts(value: object) -> list[str]:
    """The values in it, numbers too, without the names of its fields."""
    if (text := tokens.as_text(value)) is not None:
        return [text]
    if (fields := fields_of(value)) is not None:
        value = list(fields.values())
    if isinstance(value, SEQUENCES):
        return [text for item in value for text in _texts(item)]
    if value is None or isinstance(value, bool):
        return []
    return list(texts(value if isinstance(value, bytes) else plain(value, lambda text, _: text)))


def _pieces(given: Iterable[str], *, whole: bool) -> Iterator[str]:
    """Addresses and links or, with `whole`, also each short value and each long number."""
    for text in given:
        yield from links_in(text)
        for run in _RUN.findall(text) if whole or "@" in text else ():
            if "@" in run or (whole and len(run) >= _SHORTEST_PIECE and _DIGIT.search(run)):
                yield from (run, run.rpartition(":")[2].rpartition("=")[2])
        if whole and len(text) <= _LONGEST_NAME and not text.replace(".", "").isdigit():
            yield text


def _field(records: list[object], name: str) -> Iterator[object]:
    for record in records:
        with suppress(BadArgument):  # It has no fields, as a message in place of a record.
            found = list(values_at(record, [] if name == "." else name.split(".")))
            yield from targets.items_of([value for value in found if value is not MISSING])
