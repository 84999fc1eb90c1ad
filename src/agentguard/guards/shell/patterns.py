"""The inside of a `shell(...)` rule, matched against one parsed command and never against text."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from agentguard.core.actions import Run
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.guards.shell.report import CommandShape, SimpleCommand, Wrapper

_Words = Sequence[str | None]
_PIECE = re.compile(r"""(\s+)|'([^']*)'|"([^"]*)"|\\([\s'"*?;|&<>()$`])|(.)""", re.DOTALL)
_FORBIDDEN = {
    ";&\n": "joins commands: write one rule for each of them",
    "|": "makes a pipe: write one rule for each of its commands",
    "<>": "is a redirect: use a `read(...)` or `write(...)` rule for the file",
    "`$()": "belongs to a substitution or variable: use `*`, or quote it to mean the character",
    "'\"": "is not closed",
}
_SUFFIXES = (".exe", ".com", ".cmd", ".bat")


class _Word(NamedTuple):
    text: str
    glob: str | None

    def matches(self, word: str, fold: bool = False) -> bool:
        if fold:
            return _Word(self.text.lower(), self.glob and self.glob.lower()).matches(word.lower())
        return fnmatchcase(word, self.glob) if self.glob else word == self.text


class CommandPattern:
    """Words, where `*` and `?` match within one word and a last `*` matches any further words."""

    def __init__(self, text: str) -> None:
        self.text = text
        words = _split(text.strip())
        # Other tools write `git push:*` for a prefix. As a glob it would silently match nothing.
        if found := re.fullmatch(r"(.*\w):\*", text.strip()):
            raise PolicyError(
                f"{quoted(f'shell({text})')} is ambiguous. For any further words, write "
                f"{quoted(f'shell({found[1]} *)')}. For a word with a colon in it, write "
                f"{quoted(f'shell({found[1]}:?*)')}."
            )
        count = next(
            (at for at, w in enumerate(words) if not re.match(r"\w+=", w.text)), len(words)
        )
        self._settings, words = words[:count], words[count:]
        if not words:
            raise PolicyError(f"{quoted(f'shell({text})')} names no program. `shell(*)` is any.")
        self._open = words[-1].glob == "*"
        self._words = words[:-1] if self._open else words
        head = words[0]
        self.program = None if head.glob else _basename(head.text)
        """The first word's name in lower case, without its folder. None if it is a glob."""

    def __repr__(self) -> str:
        return f"CommandPattern({self.text!r})"

    def covers(self, run: Run, *, remembered: bool = False) -> bool:
        """Whether an allow rule with this pattern speaks for `run`: only as it is written.

        A `remembered` one was given for one command, so its wildcards stand for nothing worse.
        """
        if not run.words or run.words[0] is None:
            return False
        if not isinstance(run, SimpleCommand):
            return self._spells(run.words, (), run)
        if run.shadowed:
            return not self._words
        layers = [*run.wrappers, Wrapper(run.words, False, run.settings)]
        for at, layer in enumerate(layers):
            # `timeout *` does not cover what it starts, but `timeout 5 pytest *` does.
            names_inner = any(word.text == run.words[0] for word in self._words[1:])
            if (not layer.transparent or names_inner) and self._spells(
                layer.words, layer.settings, run
            ):
                if remembered and not self._shows_harm(layer.words, run):
                    return False
                later = layers[at + 1 :]
                if not later or not layer.transparent or all(w.transparent for w in later[:-1]):
                    return all(w.words for w in later) and (
                        not layer.transparent or run.settings == layer.settings
                    )
            # A helper that a flag names needs a rule of its own, and can have one.
            if not layer.transparent and layer.words:
                break
        return not self._words and not self._settings

    def _shows_harm(self, words: _Words, run: SimpleCommand) -> bool:
        """Whether the pattern spells out each word of `run` that makes it harmful."""
        own, start = self._words, len(words) - len(run.words)
        if not own or not (run.telling or run.discards):
            return True
        if not run.telling or start < 0 or tuple(words[start:]) != run.words:
            return len(own) == len(words) and not any(word.glob for word in own)
        return all(start + at < len(own) and not own[start + at].glob for at in run.telling)

    def _spells(self, words: _Words, settings: tuple[str, ...], run: Run) -> bool:
        own, fold = self._words, run.dialect != "bash"
        if not words or len(words) < len(own) or (len(words) > len(own) and not self._open):
            return False
        if own and not all(any(p.matches(s) for p in self._settings) for s in settings):
            return False
        if own and own[0].glob and re.search(r"[/\\]", words[0] or "") and "/" not in own[0].text:
            return False
        globs = run.shape.globs if isinstance(run, SimpleCommand) else ()
        return all(
            word is not None
            and pattern.matches(word, fold and (at == 0 or word[:1] in "-/"))
            # `tests/*` is not meant to reach `tests/../x`, nor `?` to stand for the shell's `*`.
            and not (pattern.glob and ".." in re.split(r"[/\\]", word) and ".." not in pattern.text)
            and not (word in globs and "*" not in (pattern.glob or "*"))
            for at, (pattern, word) in enumerate(zip(own, words, strict=False))
        )

    def catches(self, run: Run) -> bool | None:
        """Whether a deny or ask rule holds for `run`, however it is spelled. None if it might."""
        if not self._words:
            return True
        if not run.words or run.words[0] is None:
            return None
        shape = run.shape if isinstance(run, SimpleCommand) else CommandShape()
        fold = run.dialect != "bash"
        head = self._words[0]
        name = _Word(_basename(head.text), head.glob and _basename(head.glob))
        if not any(name.matches(n.lower()) for n in (_basename(run.words[0]), *shape.names)):
            return False
        if self._literally(run.words[1:], fold):
            return True
        if not shape.names:
            shape = _guess(run.words[1:])
        if _Match(shape, fold, self._open).holds(self._words[1:], lenient=False):
            return True
        if shape.vague or _Match(shape, fold, self._open).holds(self._words[1:], lenient=True):
            return None if not shape.path or _same_path(self._words[1:], shape) else False
        return False

    def _literally(self, words: _Words, fold: bool) -> bool:
        own = self._words[1:]
        fits = len(words) >= len(own) if self._open else len(words) == len(own)
        return fits and all(
            word is not None and pattern.matches(word, fold)
            for pattern, word in zip(own, words, strict=False)
        )


def _same_path(words: Sequence[_Word], shape: CommandShape) -> bool:
    """Once the subcommand is known, no later word can make it another."""
    named = [word for word in words if not word.text.startswith("-")]
    if not named or words[0].text.startswith("-"):
        return True
    return all(any(map(w.matches, aliases)) for w, aliases in zip(named, shape.path, strict=False))


class _Match:
    """Flags may stand anywhere, under any of their names. Operands keep their order."""

    def __init__(self, shape: CommandShape, fold: bool, open_ended: bool) -> None:
        self.shape, self.fold, self.open = shape, fold, open_ended

    def holds(self, words: Sequence[_Word], *, lenient: bool) -> bool:
        self.lenient = lenient
        positional, after_flag = [], False
        for word in words:
            if self._is_flag(word):
                if not self._has_flag(word):
                    return False
            elif not (after_flag and self._among(word, self.shape.values)):
                positional.append(word)
            after_flag = self._is_flag(word) and "=" not in word.text
        return self._has_operands(positional)

    def _is_flag(self, word: _Word) -> bool:
        slashed = word.text.startswith("/") and word.text.lower() in self.shape.flags
        return (word.text.startswith("-") and len(word.text) > 1) or slashed

    def _has_flag(self, word: _Word) -> bool:
        flags = self.shape.flags
        name, equals, value = word.text.partition("=")
        if equals:
            wanted = _Word(value, word.glob and word.glob.partition("=")[2])
            return self._has_flag(_Word(name, None)) and self._among(wanted, self.shape.values)
        if any(word.matches(flag, self.fold) for flag in flags) or (
            len(name) > 2 and name.lower() in flags
        ):
            return True
        if name.startswith("--"):
            return any(len(flag) > 2 and flag[1] == "-" and name.startswith(flag) for flag in flags)
        return all(f"-{letter}" in flags for letter in name[1:])

    def _among(self, word: _Word, values: _Words) -> bool:
        return any(self._fits(word, value) for value in values)

    def _fits(self, word: _Word, value: str | None) -> bool:
        if value is None:
            return self.lenient or word.glob == "*"
        if self.lenient and value in self.shape.globs:
            return bool(word.glob) or fnmatchcase(word.text, value)
        return word.matches(value, self.fold) or _tidy(word.text) == _tidy(value)

    def _has_operands(self, words: list[_Word]) -> bool:
        shape = self.shape
        for word, aliases in zip(words, shape.path, strict=False):
            if not self._among(word, aliases):
                return False
        if len(words) < len(shape.path):
            return self.open
        words = words[len(shape.path) :]
        at = skipped = 0
        for index, operand in enumerate(shape.operands):
            if operand is None and self.lenient:
                return True
            if at < len(words) and self._fits(words[at], operand):
                at += 1
            elif index not in shape.unsure:
                # A subcommand comes first. Other operands may have more before them.
                if at == 0 and words and shape.has_commands and words[0].text[:1].isalpha():
                    return False
                skipped += 1
        return at == len(words) and (self.open or not skipped)


def _guess(words: _Words) -> CommandShape:
    """The shape of a command whose program's data was not used."""
    flags = {word for word in words if word and word.startswith("-")}
    letters = {f"-{c}" for flag in flags if not flag.startswith("--") for c in flag[1:]}
    operands = tuple(word for word in words if word not in flags)
    return CommandShape(flags=frozenset(flags | letters), operands=operands, vague=None in words)


def _tidy(path: str) -> str:
    return re.sub(r"/(?:\.?/)+", "/", path).removeprefix("./").rstrip("/")


def _basename(word: str) -> str:
    name = re.split(r"[/\\]", word)[-1].lower()
    return name[:-4] if name.endswith(_SUFFIXES) else name


def _split(text: str) -> list[_Word]:
    words: list[list[tuple[str, bool]]] = [[]]
    for found in _PIECE.finditer(text):
        char = "\n" if "\n" in (found[1] or "") else found[5]
        for characters, cause in _FORBIDDEN.items():
            if char and char in characters:
                raise PolicyError(f"In {quoted(f'shell({text})')}, {quoted(char)} {cause}.")
        if found[1]:
            words.append([])
        else:
            words[-1].append((found[found.lastindex or 0], char in ("*", "?")))
    return [_word(pieces) for pieces in words if pieces]


def _word(pieces: list[tuple[str, bool]]) -> _Word:
    text = "".join(piece for piece, _ in pieces)
    if not any(wild for _, wild in pieces):
        return _Word(text, None)
    return _Word(
        text, "".join(p if wild else re.sub(r"[*?[]", r"[\g<0>]", p) for p, wild in pieces)
    )


def suggest(run: Run) -> str | None:
    """The narrow pattern to remember when a person says "always", or None if none is safe."""
    if not isinstance(run, SimpleCommand) or run.hazard or not run.shape.names:
        return None
    whole = next((w.words for w in run.wrappers if w.launcher), run.words)
    words = whole[: len(whole) - len(run.words) + run.shape.prefix]
    if run.shape.open_ended:
        return None
    # What throws work away is remembered only word for word.
    if run.discards:
        words = whole
    elif run.telling:
        words = whole[: max(len(words), len(whole) - len(run.words) + max(run.telling) + 1)]
    if any(word is None or not word.isprintable() or word in run.shape.globs for word in words):
        return None
    text = shlex.join(map(str, words)) + ("" if run.discards else " *")
    try:
        return text if CommandPattern(text).covers(run, remembered=True) else None
    except PolicyError:
        return None
