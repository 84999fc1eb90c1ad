"""From a call's arguments to its actions, each with what the guards make of it."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from agentguard.core.actions import Action, Fetch, Read, Run, Submit, Use, Write
from agentguard.core.calls import Context, ToolSpec
from agentguard.core.decision import Finding, Verdict
from agentguard.core.guard import Guard, consult, infer
from agentguard.core.text import quoted
from agentguard.policy.arguments import Argument, BadArgument

if TYPE_CHECKING:
    from agentguard.guards.domains import DomainMatcher
    from agentguard.guards.paths import PathSandbox
    from agentguard.guards.shell import CommandClassifier


@dataclass(slots=True)
class Effect:
    """An action, where it really leads, and the guards' objections to it."""

    action: Action
    kind: str
    """The kind of rule that can name it: read, write, shell, fetch, submit or use."""
    category: str | None
    findings: list[Finding]
    paths: tuple[str, ...] = ()
    """Resolved. Several for a glob, and none when it could not be worked out."""
    names: tuple[str, ...] = ()
    """Other spellings of those paths, which a deny rule must see too."""
    host: str | None = None
    port: int | None = None
    confined: bool = False
    remark: str = ""
    """Why the classifier does not find a command read-only."""

    @property
    def target(self) -> str:
        match self.action:
            case Read() | Write():
                exact = len(self.paths) == 1 and not self.action.glob
                return self.paths[0] if exact else self.action.path
            case Run():
                return self.action.command
            case Fetch():
                return f"{self.action.method} {self.action.url}"
            case Submit():
                return f"{self.action.form.method} {self.action.form.action}"
        return self.category or ""


class Declared:
    """The arguments that a spec names, parsed once."""

    def __init__(self, spec: ToolSpec, in_code: ToolSpec | None) -> None:
        def named(key: str) -> list[Argument]:
            return [Argument(name) for name in spec.names(key)]

        self.spec = spec
        self.categories = list(
            filter(None, dict.fromkeys((spec.category, in_code.category if in_code else None)))
        )
        self.paths = [(a, Read) for a in named("reads")] + [(a, Write) for a in named("writes")]
        self.runs, self.cwd = named("runs"), named("cwd")
        self.fetches, self.method, self.body = named("fetches"), named("method"), named("body")
        self.no_secrets = named("no_secrets")


class Examiner:
    """Puts actions before the built-in guards and the user's own."""

    def __init__(
        self,
        paths: PathSandbox,
        hosts: DomainMatcher,
        shell: Callable[[], CommandClassifier],
        guards: Sequence[Guard],
        start: str | None,
    ) -> None:
        self._start = start or paths.root
        self.paths = paths
        self.hosts = hosts
        self._make_shell = shell
        self._guards = guards

    @cached_property
    def shell(self) -> CommandClassifier:
        return self._make_shell()

    def call(self, tool: Declared, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[Effect]]:
        """The checked arguments, which are what the body gets, and the effects of the call."""
        arguments, effects = dict(given), list[Effect]()
        for argument, kind in tool.paths:
            self._paths(argument, kind, tool.spec.recursive, arguments, effects)
        if tool.fetches:
            self._urls(tool, arguments, effects)
        if tool.runs:
            self._commands(tool, arguments, effects)
        for category in tool.categories:
            effects.append(Effect(Use(category), "use", category, []))
        return arguments, effects or [Effect(Use(), "use", None, [])]

    def action(self, action: Action, *, confined: bool = False) -> list[Effect]:
        """The effects of one action: itself first, then whatever can be inferred from it."""
        match action:
            case Read() | Write():
                return [self._path(action, confined)]
            case Fetch():
                return [self._url(action)]
            case Run():
                return self._command(action, confined)
            case Submit():
                return self._form(action)
            case Use():
                return [Effect(action, "use", action.category, [])]
        raise BadArgument(f"Expected an action such as Fetch(url), not {type(action).__name__}.")

    def consult_others(self, effects: list[Effect], context: Context) -> None:
        """Add what the user's guards infer, and their objections."""
        stated = [effect.action for effect in effects if not effect.action.inferred]
        inferred, failures = infer(stated, self._guards)
        effects[0].findings += failures
        for action in inferred:
            effects += self.action(action)
        for effect in effects:
            found = (consult(guard, effect.action, context) for guard in self._guards)
            effect.findings += filter(None, found)

    def _paths(
        self,
        argument: Argument,
        kind: type[Read | Write],
        recursive: bool,
        arguments: dict[str, Any],
        effects: list[Effect],
    ) -> None:
        def check(value: object) -> object:
            text = os.fspath(value) if isinstance(value, os.PathLike) else value
            if not isinstance(text, str):
                raise _wrong_type(argument, "a path", value)
            effects.append(effect := self._path(kind(text, recursive=recursive), False))
            if not effect.paths:
                return value
            if self._guards:
                effect.action = kind(effect.paths[0], recursive=recursive)
            return type(value)(effect.paths[0]) if isinstance(value, PurePath) else effect.paths[0]

        argument.replace(arguments, check)

    def _urls(self, tool: Declared, arguments: dict[str, Any], effects: list[Effect]) -> None:
        methods = [method.upper() for method in _texts(tool.method, "a method", arguments)]
        method = next((m for m in methods if m not in ("GET", "HEAD")), (*methods, "GET")[0])
        body = any(value not in ("", b"") for a in tool.body for value in a.values(arguments))
        for argument in tool.fetches:

            def check(value: object, argument: Argument = argument) -> object:
                if not isinstance(value, str) and not type(value).__name__.lower().endswith("url"):
                    raise _wrong_type(argument, "a URL", value)
                effects.append(effect := self._url(Fetch(str(value), method, body=body)))
                url = effect.action.url  # type: ignore[union-attr]
                return url if isinstance(value, str) else type(value)(url)  # type: ignore[call-arg]

            argument.replace(arguments, check)

    def _commands(self, tool: Declared, arguments: dict[str, Any], effects: list[Effect]) -> None:
        folders: list[Effect] = []
        for argument in tool.cwd:
            self._paths(argument, Read, False, arguments, folders)
        effects += folders
        root = self._start
        starts = [None if path == root else path for folder in folders for path in folder.paths]
        for cwd in starts or [None]:
            for command in _texts(tool.runs, "one command line", arguments):
                run = Run(command, dialect=tool.spec.dialect, cwd=cwd, confined=tool.spec.confined)
                effects += self._command(run, run.confined)

    def _path(self, action: Read | Write, confined: bool) -> Effect:
        if self._start != self.paths.root and not action.unknown and action.path[:1] not in "~":
            start = glob.escape(self._start) if action.glob else self._start
            action = replace(action, path=os.path.join(start, action.path))
        place = self.paths.locate(action)
        kind, category = ("read", "read") if isinstance(action, Read) else ("write", "file_write")
        findings = [place.finding] if place.finding else []
        return Effect(action, kind, category, findings, place.paths, place.names, confined=confined)

    def _url(self, action: Fetch) -> Effect:
        reads = action.method.upper() in ("GET", "HEAD") and not action.body
        effect = Effect(action, "fetch", "fetch" if reads else "network_write", [])
        if action.unknown:
            effect.findings += filter(None, [self.hosts.judge(action, Context())])
        elif (url := self._locate(action.url, effect)) != action.url:
            effect.action = replace(action, url=url)
        return effect

    def _locate(self, url: str, effect: Effect) -> str:
        place = self.hosts.locate(url)
        effect.host, effect.port = place.host, place.port
        effect.findings += filter(None, [place.finding])
        return place.url

    def _command(self, run: Run, confined: bool) -> list[Effect]:
        effect = Effect(run, "shell", "shell", [], confined=confined or run.confined)
        if run.inferred:
            if self._checks_out_a_file(run):
                effect.action = replace(run, discards=True)
            finding = self.shell.judge(run, Context())
            # Running a program is the `shell` category's question. Not knowing which one is not.
            if finding and finding.waivable and run.words and run.words[0]:
                effect.remark = finding.reason
            elif finding:
                effect.findings.append(finding)
            return [effect]
        inferred = list(self.shell.infer(run))
        if not any(isinstance(action, Run) for action in inferred):
            inferred.append(replace(run, inferred=True, risk="unknown"))
        return [effect, *(e for a in inferred for e in self.action(a, confined=effect.confined))]

    def _checks_out_a_file(self, run: Run) -> bool:
        """Only the file system tells `git checkout FILE` from `git checkout BRANCH`."""
        words = run.words
        if words[:1] != ("git",) or "checkout" not in words or {"-b", "-B"} & set(words):
            return False
        folder = os.path.join(self._start, run.cwd or "")
        operands = words[words.index("checkout") + 1 :]
        return any(word and os.path.lexists(os.path.join(folder, word)) for word in operands)

    def _form(self, action: Submit) -> list[Effect]:
        decision = action.form.decision
        effect = Effect(action, "submit", "search" if decision.allowed else "form_submit", [])
        effect.findings += (
            f for f in decision.findings if f.verdict is Verdict.DENY or not f.waivable
        )
        self._locate(action.form.action, effect)
        if getattr(action.form, "payment", False):
            return [effect, Effect(Use("payment", inferred=True), "use", "payment", [])]
        return [effect]


def is_whole_command(effect: Effect) -> bool:
    """A command line is decided by its parts, and needs no consent of its own."""
    return effect.kind == "shell" and not effect.action.inferred


def describe(effect: Effect) -> str:
    """An effect as the subject of a sentence."""
    verbs = {"read": "Reading", "write": "Writing", "shell": "Running", "submit": "The form"}
    if effect.kind == "use":
        return f"Using `{effect.category}`" if effect.category else "This tool"
    from agentguard.guards.secrets import SecretScanner

    # Redacted before it is cut short, since half a key is no longer found.
    return (
        f"{verbs.get(effect.kind, 'The request')} {quoted(SecretScanner().redact(effect.target))}"
    )


def _texts(declared: Iterable[Argument], what: str, arguments: Mapping[str, Any]) -> list[str]:
    found = []
    for argument in declared:
        for value in argument.values(arguments):
            value = value.value if isinstance(value, Enum) else value
            if not isinstance(value, str):
                raise _wrong_type(argument, f"{what} as a string", value)
            found.append(value)
    return found


def _wrong_type(argument: Argument, what: str, value: object) -> BadArgument:
    return BadArgument(
        f"The argument `{argument.name}` must be {what}, not {type(value).__name__}."
    )
