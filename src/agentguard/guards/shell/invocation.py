"""One simple command under examination, the frame that it runs in, and that frame's shell."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

from agentguard.core.actions import Dialect, Fetch, Read, Risk, Use, Write
from agentguard.core.text import quoted
from agentguard.guards.shell.arguments import Arguments
from agentguard.guards.shell.programs import DESTRUCTIVE, Catalog, Program
from agentguard.guards.shell.report import RANK, CommandShape, Wrapper
from agentguard.guards.shell.searched import (
    Search,
    each_found,
    found_below,
    looks_secret,
    plain_path,
)
from agentguard.guards.shell.state import (
    DOWNLOAD,
    NOTHING,
    PROCESSES,
    SCRIPT,
    UNKNOWN,
    ShellPath,
    State,
    Value,
    origin_of,
    unknown,
)
from agentguard.guards.shell.surveys.folders import FolderSearch
from agentguard.guards.shell.surveys.selections import ByName, Selection
from agentguard.guards.shell.surveys.site import Survey
from agentguard.guards.shell.tree import Assignment, Node, Redirect, Word, check_depth
from agentguard.guards.shell.walk import Walk

Handler = Callable[["Invocation"], None]

_NO_SHAPE = CommandShape()
_UNKNOWN_OUTPUT = unknown()
_INPUTS = r"/dev/(?:stdin|fd/(?![12]$)\d+)"


class Shell(ABC):
    """A dialect: its reader, and what it knows."""

    name: Dialect
    catalog: Catalog

    def __init__(self, handlers: dict[str, Handler]) -> None:
        self.handlers = handlers
        """The code for each `handler` that the data names."""

    @abstractmethod
    def read(self, text: str, parser: str) -> Node:
        """The tree for `text`, with an `Unreadable` node for whatever is not understood."""

    @abstractmethod
    def words(self, words: Sequence[Word], frame: ShellFrame) -> list[Value]:
        """The arguments that words turn into. Any commands inside them are walked."""

    @abstractmethod
    def value(self, word: Word, frame: ShellFrame) -> Value:
        """A word as one value, as on the right of an assignment."""

    @abstractmethod
    def identify(self, word: str) -> tuple[str, bool]:
        """A program's name in the catalog, and whether `word` is sure to mean that program."""

    @abstractmethod
    def run(self, call: Invocation) -> None:
        """Work out what one simple command does."""

    @abstractmethod
    def locate(self, value: Value, folder: str | None) -> ShellPath | None:
        """Where a known word leads from `folder`. None if it is no file, as with /dev/null."""

    @abstractmethod
    def inspect(self, call: Invocation, place: ShellPath, change: str) -> None:
        """Note what is destructive or sensitive in a `write`, `delete` or `permissions` change."""

    def other_words(self, words: Sequence[Word], frame: ShellFrame) -> list[Value]:
        """A second reading of the arguments that must pass too, such as zsh's, if there is one."""
        return []

    def target(self, redirect: Redirect, frame: ShellFrame) -> list[Value]:
        if redirect.operator == "<<":
            return [self.value(redirect.target, frame)]
        return self.words([redirect.target], frame) + self.other_words([redirect.target], frame)

    def assign(self, assignment: Assignment, frame: ShellFrame, exported: bool) -> None:
        """Record a variable in `frame.state`. `exported` ones are set for a single command."""
        raise NotImplementedError  # cmd has no such syntax.

    def bind(self, name: str, value: Value, frame: ShellFrame) -> None:
        frame.state = frame.state.assign(name, value)

    def is_taken(self, name: str) -> bool:
        """Whether a function of this name would stand in for something that is trusted."""
        return self.program(self.identify(name)[0]) is not None

    def is_builtin(self, call: Invocation) -> bool:
        """Whether it runs in the shell itself: `/usr/bin/cd` moves nothing."""
        return call.spelled[0] == call.name

    def program(self, name: str) -> Program | None:
        return self.catalog.get(name)

    def wrap(self, call: Invocation, words: list[Value]) -> None:
        """Examine the operands that have the role `command`."""
        keys = call.keys
        same_shell, remote = keys.get("same_shell", False), keys.get("remote", False)
        launcher = not remote and bool(call.shape.path or keys.get("targets"))
        call.wrap(words, same_shell=same_shell, remote=remote, launcher=launcher)


class ShellFrame(ABC):
    """A point in the script, as a command sees it. `Interpreter` moves it along."""

    def __init__(self, walk: Walk, shell: Shell, state: State) -> None:
        self.walk, self.shell, self.state = walk, shell, state
        self.calls: list[Invocation] = []
        """Every command met so far, in any frame."""
        self.stdin, self.output = UNKNOWN, NOTHING
        self.wrappers: tuple[Wrapper, ...] = ()
        self.piped = False
        """The command's input is a pipe from the command before it."""
        self.remote = False
        """It runs on another machine or in a container, so its paths are not ours."""
        self.depth = self.forks = 0

    def nested(self, stdin: Value | None = None, *, levels: int = 1) -> Self:
        inner = object.__new__(type(self))  # `copy.copy` takes four times as long.
        vars(inner).update(vars(self))
        inner.stdin, inner.output, inner.depth = stdin or self.stdin, NOTHING, self.depth + levels
        inner.piped = self.piped and stdin is None
        check_depth(inner.depth)
        return inner

    def unreadable(self, source: str, why: str) -> None:
        call = Invocation(self, (), source)
        call.risk, call.reason = "unknown", f"{quoted(source, 80)} cannot be read: {why}."

    @abstractmethod
    def switch_to(self, dialect: str) -> None: ...

    @abstractmethod
    def script(self, text: str) -> Value:
        """Read and walk `text` in this frame's dialect, and give its output."""

    @abstractmethod
    def substitute(self, body: Node, stdin: Value | None = None) -> Value:
        """The output of commands that run in a subshell."""

    @abstractmethod
    def either_way(self, node: Node) -> None:
        """Walk a node, and keep what holds whether it succeeded or failed."""


class Invocation:
    """Starts out `read_only`. Whoever examines it can only raise that."""

    arguments: Arguments
    """Set once the program's data has been found."""
    keys: dict[str, Any] = {}  # noqa: RUF012 (replaced before it is changed)
    """The program's data, with the cases that apply laid over it."""
    search: Search | None = None
    opens: ByName | None = None
    """Which of the files that it is given it opens."""

    def __init__(self, frame: ShellFrame, words: Sequence[Value], source: str) -> None:
        self.frame = frame
        self.words = list(words)
        self.source = source
        self.spelled = tuple([word.text if word.known else None for word in words])
        self.settings = frame.state.settings
        self.folder = frame.state.folders[0]
        self.name = ""
        self.risk: Risk = "read_only"
        self.reason = ""
        self.hazard: str | None = None
        self.discards = False
        self.discards_if_exists: list[str] = []
        self.moves: list[str] = []
        self.deletes: list[ShellPath] = []
        self.telling: frozenset[int] = frozenset()
        self.shows_environment = False
        self.surveys: list[Survey] = []
        self.shadowed = False
        self.files = 0
        """How many files it reads."""
        self.shape = _NO_SHAPE
        origin = (frame.stdin.origin & ~SCRIPT) | origin_of(words)
        self.output = unknown(origin=origin) if origin else _UNKNOWN_OUTPUT
        self.failed: State | None = None
        """The shell's state if this command fails, where that is not `frame.state`."""
        frame.walk.step(len(self.words))
        frame.calls.append(self)

    def raise_to(self, risk: Risk, why: str) -> None:
        """`why` completes a sentence that starts with the command."""
        if RANK[risk] > RANK[self.risk]:
            self.risk, self.reason = risk, f"{quoted(self.source, 80)} {why}."

    def destroys(self, hazard: str) -> None:
        # One that the policy turns into a question must not hide one that it denies.
        if self.hazard is None or self.hazard in self.frame.walk.asked:
            self.risk, self.hazard = "destructive", hazard
            self.reason = f"{quoted(self.source, 80)} {DESTRUCTIVE[hazard]['reason']}."

    def use(self, category: str) -> None:
        self.frame.walk.actions[Use(category, inferred=True)] = None

    def places(self, value: Value) -> list[ShellPath]:
        if value.places:
            return list(value.places)
        if not value.known:
            return [ShellPath(value.text, unknown=True)]
        if not value.text:
            return []
        locate = self.frame.shell.locate
        return [place for folder in self.frame.state.folders if (place := locate(value, folder))]

    def read(self, value: Value, *, recursive: bool = False, handed: bool = False) -> None:
        for place in self.places(value):
            if self.frame.walk.downloads and plain_path(place) in self.frame.walk.downloads:
                self.output = unknown(origin=self.output.origin | DOWNLOAD)
            if self.frame.walk.listings and plain_path(place) in self.frame.walk.listings:
                self.output = unknown(origin=self.output.origin | PROCESSES)
            self.files += 1
            self._touch(Read, place, recursive and place.names is None, handed)
            survey = (self.search or place.found or place.whole) and self.survey_of(place)
            if survey and not (recursive or self.frame.remote or self.keys.get("summary")):
                self.surveys.append(survey)
            for name in place.names or ():
                if recursive or looks_secret(name):
                    for below in found_below(place, name):
                        self._touch(Read, below, False)

    def survey_of(self, place: ShellPath) -> Survey | None:
        """The files that reading a place opens without naming them."""
        if isinstance(place.found, FolderSearch):
            return place.found.given_to(self.opens or ByName(), self.search is not None)
        if place.found or place.unknown or not (self.search or place.whole):
            return place.found
        selection, follows_links, rewrite = self.search or (Selection(), False, None)
        folder = self.frame.state.folders[0] or ""
        return FolderSearch(place.path, place.glob, selection, folder, follows_links, rewrite)

    def write(
        self, value: Value, *, recursive: bool = False, change: str = "write", own: bool = True
    ) -> list[ShellPath]:
        """Gives the places. `own` is false for a redirect, which is not the command's doing."""
        walk = self.frame.walk
        # Opening one of these again for writing would change the file that is being read.
        is_input = value.text.startswith("/dev/") and re.fullmatch(_INPUTS, value.text)
        if is_input and value.text not in walk.pipes:
            value = value.guessed()
        if value.text in walk.shells and self.output.origin & DOWNLOAD:
            self.destroys("shell.download_execute")
        places = self.places(value)
        for place, searched in [(p, f.names) for f in places for p in each_found(f)]:
            whole = (recursive and not searched) or place.whole
            if not searched:
                inspected = place if whole == place.whole else place._replace(whole=whole)
                self.frame.shell.inspect(self, inspected, change)
            if self.output.origin & DOWNLOAD and change == "write":
                walk.downloads.add(plain_path(place))
            if self.output.origin & PROCESSES and change == "write":
                walk.listings.add(plain_path(place))
            self._touch(Write, place, whole)
            if own and self.risk != "read_only":
                continue
            why = f"{'deletes' if change == 'delete' else 'changes'} {quoted(place.path, 60)}"
            if own:
                self.raise_to("writes", why)
            else:
                walk.redirected("writes", f"A redirect {why}.")
        return places

    def _touch(
        self, kind: type[Read | Write], place: ShellPath, recursive: bool, handed: bool = False
    ) -> None:
        if not self.frame.remote:
            action = kind(
                place.path,
                inferred=True,
                glob=place.glob,
                recursive=recursive,
                unknown=place.unknown,
                handed=handed,
            )
            self.frame.walk.actions[action] = None

    def fetch(
        self, url: Value, method: str = "GET", *, body: bool = False, own: bool = True
    ) -> None:
        """`url` has its scheme."""
        walk = self.frame.walk
        if not url.known and url.prefix.count("/") >= 3:
            # The host is certain, so a denied one is denied. What is sent to it is not.
            walk.actions[Fetch(url.prefix, method, body=body, inferred=True)] = None
        action = Fetch(url.text, method, body=body, inferred=True, unknown=not url.known)
        walk.actions[action] = None
        self.output = unknown(origin=self.output.origin | DOWNLOAD)
        if own:
            self.raise_to("network", "uses the network")
        else:
            walk.redirected("network", f"A redirect connects to {quoted(url.text, 60)}.")

    def runs_code(self, code: Value) -> None:
        """Note that `code`, or the file that it names, is run."""
        downloads = self.frame.walk.downloads
        if (code.origin & DOWNLOAD and not code.prefix) or (
            downloads and any(plain_path(place) in downloads for place in self.places(code))
        ):
            self.destroys("shell.download_execute")
        self.raise_to("executes", "runs code whose effects cannot be seen")

    def wrap(
        self,
        words: Sequence[Value],
        *,
        dialect: str | None = None,
        same_shell: bool = False,
        remote: bool = False,
        stdin: Value | None = None,
        launcher: bool = False,
    ) -> None:
        """Examine a command that this one starts. Raise this one's risk first, if it is a
        wrapper that changes what the inner command can do."""
        if words:
            inner = self._inner(dialect, remote, stdin, launcher=launcher)
            call = Invocation(inner, words, " ".join(map(_spell, words)))
            inner.shell.run(call)
            self.output = call.output if same_shell else call.output.guessed()
            if launcher:
                prefix = len(self.words) - len(words) + call.shape.prefix
                self.shape = self.shape._replace(prefix=prefix, open_ended=call.shape.open_ended)
            if same_shell:
                self.frame.state, self.failed = inner.state, call.failed

    def open(
        self,
        script: Value,
        *,
        dialect: str | None = None,
        same_shell: bool = False,
        remote: bool = False,
        variables: dict[str, Value] | None = None,
        helper: bool = False,
    ) -> None:
        """Examine text that this command hands to a shell. A `helper` is named by a flag, so a
        rule that allows this command says nothing of it."""
        if script.origin & DOWNLOAD:
            self.destroys("shell.download_execute")
        if script.origin & PROCESSES:
            # Either the text names `kill`, or the command before put it in front of each id.
            before = self.frame.calls[-4:] if script is self.frame.stdin else []
            texts = [script.text, *(call.source for call in before)]
            if any(re.search(r"\bkill\b(?! -0)", text) for text in texts):
                self.destroys("shell.kill_by_name")
        stdin = None
        if script is self.frame.stdin:
            stdin = unknown(origin=script.origin | SCRIPT * ("\n" in script.text.strip()))
        inner = self._inner(dialect, remote, stdin, helper=helper)
        if not same_shell:
            # Exported functions and variables are out of sight, and so are not worked out.
            kept = {name: unknown(origin=v.origin) for name, v in inner.state.variables.items()}
            for name, _, text in (setting.partition("=") for setting in inner.state.settings):
                if (value := inner.state.variables.get(name)) and value.text == text:
                    kept[name] = value
            kept.pop("IFS", None)
            inner.state = inner.state._replace(variables=kept | (variables or {}), functions={})
        if not script.exact:
            inner.unreadable(self.source, "the text given to a shell is not worked out")
            inner.state = inner.state.forget()
        # Even so, its known pieces may be plainly destructive, or meet a deny rule.
        if script.exact or " " in script.text:
            output = inner.script(script.text)
            self.output = output if script.exact else unknown(origin=output.origin)
        if same_shell:
            self.frame.state = inner.state

    def hand_over(self, dialect: str) -> None:
        """Examine this very command with what another dialect knows of its program."""
        own = self.frame.shell
        self.frame.switch_to(dialect)
        try:
            self.frame.shell.run(self)
        finally:
            self.frame.shell = own

    def _inner(
        self,
        dialect: str | None,
        remote: bool,
        stdin: Value | None,
        *,
        helper: bool = False,
        launcher: bool = False,
    ) -> ShellFrame:
        inner = self.frame.nested(stdin)
        transparent = self.risk == "read_only" and not helper
        words = () if helper else self.spelled
        inner.wrappers += (Wrapper(words, transparent, self.settings, launcher),)
        inner.remote |= remote
        if dialect:
            inner.switch_to(dialect)
        return inner


def by_name(prefix: str, *handlers: Handler) -> dict[str, Handler]:
    """Handlers under the names that the data gives them."""
    return {prefix + handler.__name__.removeprefix("handle_"): handler for handler in handlers}


def _spell(word: Value) -> str:
    if word.exact and (not word.text or any(c in word.text for c in " \t\n'\";|&<>$")):
        return "'" + word.text.replace("'", "'\\''") + "'"
    return word.text
