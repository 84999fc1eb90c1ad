"""Listing and searching folders, with only what the policy lets the agent read."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain

from pydantic_core import SchemaError, SchemaValidator, core_schema

from agentguard import Gate, InputTooLarge, Read, Verdict
from agentguard.guards.paths.gitignore import GitIgnores
from agentguard.guards.paths.resolve import within
from agentguard.runner import files
from agentguard.runner.encodings import Undecodable
from agentguard.runner.text import without_secrets

MAX_RESULTS = 5_000
MAX_SECONDS = 20
MAX_PATTERN = 1_000
MAX_LINE = 20_000
SHOWN_LINE = 300

_BULKY = frozenset(
    {".git", ".hg", ".svn", ".venv", "venv", "node_modules", "__pycache__"}
    | {".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
"""Entered only when named as the path, like a folder that a .gitignore lists."""


def listing(gate: Gate, path: str, *, recursive: bool) -> str:
    names: Iterator[str]
    if recursive:
        walk = _Walk(gate, path, "*")
        names = chain((_shown(gate, file) for file in walk.files()), walk.notes())
    else:
        found = gate.paths.listdir(path)
        names = (name + "/" * os.path.isdir(os.path.join(path, name)) for name in found)
    return _collected(names) or "There are no files."


def search(gate: Gate, pattern: str, path: str, glob: str) -> str:
    return _collected(_matches(gate, _matcher(pattern), path, glob)) or "Nothing matches."


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Pydantic brings Rust's regex engine which, unlike `re`, takes linear time on any pattern."""
    if len(pattern) > MAX_PATTERN:
        raise ValueError(f"The pattern is over {MAX_PATTERN:,} characters long.")
    try:
        schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        why = str(error).splitlines()[-1].rpartition("rror: ")[2]
        raise ValueError(f"The pattern cannot be used: {why}") from None


def _matches(gate: Gate, matches: Callable[[str], bool], path: str, glob: str) -> Iterator[str]:
    walk = _Walk(gate, path, glob)

    def found_in(text: str) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n"), 1):
            walk.mind_the_time()
            if matches(line[:MAX_LINE]):
                yield number, line if len(line) <= SHOWN_LINE else f"{line[:SHOWN_LINE]}..."

    for file in walk.files():
        try:
            text = files.read(gate.paths, file)
        except (OSError, ValueError) as error:
            if file == path:
                raise
            walk.passed["are too large"] += isinstance(error, InputTooLarge)
            walk.passed["cannot be decoded"] += isinstance(error, Undecodable)
            walk.passed["cannot be read"] += isinstance(error, OSError)
            continue
        if next(found_in(text), None):  # Redacting costs more than searching.
            name = _shown(gate, file)
            yield from (f"{name}:{n}: {line}" for n, line in found_in(without_secrets(gate, text)))
    yield from walk.notes()


def _fits(file: str, glob: str) -> bool:
    """Whether the glob matches the path's end, as `*.py` and `src/**/*.py` do."""
    return fnmatchcase(
        file.replace(os.sep, "/"), "*/" + glob.removeprefix("./").replace("**/", "*")
    )


def _collected(lines: Iterator[str]) -> str:
    kept: list[str] = []
    try:
        for line in lines:
            if len(kept) == MAX_RESULTS:
                kept.insert(0, f"[Only the first {MAX_RESULTS:,} are listed. Narrow it down.]")
                break
            kept.append(line)
    except TimeoutError:
        kept.insert(0, f"[Given up after {MAX_SECONDS} seconds. Narrow it down.]")
    # A file's name need not be valid text.
    return "\n".join(kept).encode(errors="backslashreplace").decode()


def _shown(gate: Gate, path: str) -> str:
    return path.removeprefix(os.path.join(gate.paths.root, ""))


class _Walk:
    def __init__(self, gate: Gate, top: str, glob: str) -> None:
        self._box, self._session, self._top = gate.paths, gate.current_session, top
        self._glob = glob
        self.passed: Counter[str] = Counter()
        self._deadline = time.monotonic() + MAX_SECONDS
        self._settled = {finding.rule for finding in self._session.check(Read(top)).findings}

    def mind_the_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def files(self) -> Iterator[str]:
        if not os.path.isdir(self._top):
            yield from self._box.walk(self._top)
            return
        pending, ignored = self._inside(self._top), GitIgnores(self._top)
        while pending:
            self._session.raise_if_stopped()
            self.mind_the_time()
            path = pending.pop()
            if os.path.isfile(path):
                if _fits(path, self._glob) and not ignored.ignores(path) and self._may_read(path):
                    yield path
            elif not (
                os.path.islink(path)
                or os.path.basename(path) in _BULKY
                or ignored.ignores(path, folder=True)
            ):
                with suppress(OSError):
                    pending += self._inside(path)

    def notes(self) -> Iterator[str]:
        if counts := [f"{count} that {why}" for why, count in sorted((+self.passed).items())]:
            yield f"[Passed over: {', '.join(counts)}.]"

    def _inside(self, folder: str) -> list[str]:
        return [os.path.join(folder, name) for name in reversed(self._box.listdir(folder))]

    def _may_read(self, path: str) -> bool:
        """Leave for a folder does not cover a file that a rule of its own denies or asks about."""
        # The gate has judged, and noted for the flow rule, only what is in the folder.
        if os.path.islink(path) and not within(os.path.realpath(path), [self._top]):
            self.passed["link out of the folder"] += 1
            return False
        decision = self._session.check(Read(path))
        if decision.allowed or self._settled.issuperset(each.rule for each in decision.findings):
            return True
        self.passed["each need approval"] += decision.verdict is Verdict.ASK
        return False
