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

from agentguard.core.actions import Action, Fetch, Read, Run, Submit, Use, Write, target_of
from agentguard.core.calls import Context
from agentguard.core.decision import Finding, Verdict
from agentguard.core.guard import Guard, consult, infer
from agentguard.core.text import quoted
from agentguard.guards.domains import DomainMatcher
from agentguard.guards.domains.addresses import reach_of
from agentguard.guards.paths import PathSandbox
from agentguard.guards.paths.patterns import PathPatterns
from agentguard.guards.redaction import redact
from agentguard.policy.engine.arguments import Argument, BadArgument, DeclaredArguments, is_url

if TYPE_CHECKING:
    from agentguard.guards.shell import CommandClassifier
    from agentguard.guards.shell.surveys.site import Survey


_UNKNOWN_SQL = Finding(
    Verdict.ASK,
    "What this SQL does could not be worked out. Send plain statements, without comments.",
    "sql.unknown",
)


@dataclass(slots=True)
class CheckedAction:
    """An action, where it really leads, and the guards' objections to it."""

    action: Action
    kind: str
    """The kind of rule that can name it: read, write, shell, fetch, submit, sql or use."""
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
    surveys: tuple[Survey, ...] = ()
    """What is left to look up on the disk, such as the files that a search opens."""
    link: str | None = None
    """The link that leads to `paths`, if the path ends in one."""
    leads_to: str | None = None
    """Set on the action that is about such a link itself."""

    @property
    def target(self) -> str:
        if len(self.paths) == 1 and isinstance(self.action, Read | Write) and not self.action.glob:
            return self.paths[0]
        return target_of(self.action)


class ActionResolver:
    """Puts actions before the built-in guards and the user's own."""

    def __init__(
        self,
        paths: PathSandbox,
        hosts: DomainMatcher,
        shell: Callable[[], CommandClassifier],
        guards: Sequence[Guard],
        start: str | None,
        exposed: PathPatterns | None = None,
    ) -> None:
        self._exposed = exposed
        self.start = start or paths.root
        self.paths = paths
        self.hosts = hosts
        self._make_shell = shell
        self._guards = guards

    @cached_property
    def shell(self) -> CommandClassifier:
        return self._make_shell()

    def call(
        self, tool: DeclaredArguments, given: Mapping[str, Any]
    ) -> tuple[dict[str, Any], list[CheckedAction]]:
        """The checked arguments, which are what the body gets, and the actions of the call."""
        arguments = dict(given)
        actions: list[CheckedAction] = []
        for argument, kind in tool.paths:
            recursive, writes = tool.spec.recursive, bool(tool.spec.writes)
            self._paths(argument, kind, recursive, arguments, actions, keep_links=writes)
        if tool.fetches:
            self._urls(tool, arguments, actions)
        if tool.runs:
            self._commands(tool, arguments, actions)
        for text in _texts(tool.sql, "SQL", arguments) if tool.sql else ():
            actions += self.sql(text, tool.database)
        for category in tool.categories:
            actions.append(CheckedAction(Use(category), "use", category, []))
        actions = actions or [CheckedAction(Use(), "use", None, [])]
        for line in _texts(tool.searches, "one command line", arguments) if tool.searches else ():
            for action in self.shell.classify(line).actions:
                actions[0].surveys += getattr(action, "surveys", ())
        return arguments, actions

    def action(self, action: Action, *, confined: bool = False) -> list[CheckedAction]:
        """The actions of one action: itself first, then whatever can be inferred from it."""
        match action:
            case Read() | Write():
                return [self._path(action, confined)]
            case Fetch():
                return [self._url(action, confined)]
            case Run():
                return self._command(action, confined)
            case Submit():
                return self._form(action)
            case Use():
                return [CheckedAction(action, "use", action.category, [])]
        raise BadArgument(f"Expected an action such as Fetch(url), not {type(action).__name__}.")

    def sql(self, text: str, dialect: str | None) -> list[CheckedAction]:
        from agentguard.guards.sql.statements import queries  # An optional package.

        return [
            CheckedAction(query, "sql", query.category, [] if query.verb else [_UNKNOWN_SQL])
            for query in queries(text, dialect)
        ]

    def consult_others(self, actions: list[CheckedAction], context: Context) -> None:
        """Add what the user's guards infer, and their objections."""
        stated = [checked.action for checked in actions if not checked.action.inferred]
        inferred, failures = infer(stated, self._guards)
        actions[0].findings += failures
        for action in inferred:
            actions += self.action(action)
        for checked in actions:
            found = (consult(guard, checked.action, context) for guard in self._guards)
            checked.findings += filter(None, found)

    def _paths(
        self,
        argument: Argument,
        kind: type[Read | Write],
        recursive: bool,
        arguments: dict[str, Any],
        actions: list[CheckedAction],
        *,
        keep_links: bool = False,
    ) -> None:
        """A tool that writes may delete or move a link, so it gets the link and both are judged."""

        def check(value: object) -> object:
            text = value
            if not isinstance(text, str) and isinstance(text, os.PathLike):
                text = os.fspath(text)
            if not isinstance(text, str):
                raise _wrong_type(argument, "a path", value)
            actions.append(checked := self._path(kind(text, recursive=recursive), False))
            if not checked.paths:
                return value
            path = checked.paths[0]
            if self._guards or checked.link:
                checked.action = kind(path, recursive=recursive)
            if keep_links and (link := checked.link):
                itself = replace(checked, action=kind(link), findings=[], paths=(link,), names=())
                actions.append(replace(itself, link=None, leads_to=path))
                path = link
            return type(value)(path) if isinstance(value, PurePath) else path

        argument.replace(arguments, check)

    def _urls(
        self, tool: DeclaredArguments, arguments: dict[str, Any], actions: list[CheckedAction]
    ) -> None:
        methods = [method.upper() for method in _texts(tool.method, "a method", arguments)]
        method = next((m for m in methods if m not in ("GET", "HEAD")), (*methods, "GET")[0])
        body = any(value not in ("", b"") for a in tool.body for value in a.values(arguments))
        for argument in tool.fetches:

            def check(value: object, argument: Argument = argument) -> object:
                if not isinstance(value, str) and not is_url(value):
                    raise _wrong_type(argument, "a URL", value)
                actions.append(checked := self._url(Fetch(str(value), method, body=body)))
                url = checked.action.url  # type: ignore[union-attr]
                return url if isinstance(value, str) else type(value)(url)  # type: ignore[call-arg]

            argument.replace(arguments, check)

    def _commands(
        self, tool: DeclaredArguments, arguments: dict[str, Any], actions: list[CheckedAction]
    ) -> None:
        folders: list[CheckedAction] = []
        for argument in tool.cwd:
            self._paths(argument, Read, False, arguments, folders)
        for at, folder in enumerate(folders):
            if (
                tool.spec.confined
                and f"{folder.target}/".startswith("/tmp/")
                and is_outside(folder)
            ):
                # It may be the sandbox's own, so it is judged as `cd` to it would be.
                folders[at] = self._path(Read(folder.target, inferred=True), True)
        actions += folders
        root = self.start
        starts = [None if path == root else path for folder in folders for path in folder.paths]
        for cwd in starts or [None]:
            for command in _texts(tool.runs, "one command line", arguments):
                run = Run(command, dialect=tool.shell, cwd=cwd, confined=tool.spec.confined)
                actions += self._command(run, run.confined)

    def _path(self, action: Read | Write, confined: bool) -> CheckedAction:
        if self.start != self.paths.root and not action.unknown and action.path[:1] not in "~":
            start = glob.escape(self.start) if action.glob else self.start
            action = replace(action, path=os.path.join(start, action.path))
        paths, names, finding, link = self.paths.locate(action)
        kind, category = ("read", "read") if isinstance(action, Read) else ("write", "file_write")
        checked = CheckedAction(action, kind, category, [finding] if finding else [], paths, names)
        checked.confined, checked.link = confined, link
        return checked

    def _url(self, action: Fetch, confined: bool = False) -> CheckedAction:
        reads = action.method.upper() in ("GET", "HEAD") and not action.body
        checked = CheckedAction(action, "fetch", "fetch" if reads else "network_write", [])
        if action.unknown:
            checked.findings += filter(None, [self.hosts.judge(action, Context())])
        elif (url := self._locate(action.url, checked)) != action.url:
            checked.action = replace(action, url=url)
        plain = confined and action.url.startswith("http:")
        if plain and checked.host and reach_of(checked.host) == "loopback":
            # It stays in the sandbox, or else the proxy sees its method and judges it again.
            checked.category = "fetch"
        return checked

    def _locate(self, url: str, checked: CheckedAction) -> str:
        place = self.hosts.locate(url)
        checked.host, checked.port = place.host, place.port
        checked.findings += filter(None, [place.finding])
        return place.url

    def _command(self, run: Run, confined: bool) -> list[CheckedAction]:
        checked = CheckedAction(run, "shell", "shell", [], confined=confined or run.confined)
        if run.inferred:
            checked.surveys = getattr(run, "surveys", ())
            # Only the file system tells `git checkout FILE` from `git checkout BRANCH`.
            names = getattr(run, "discards_if_exists", ())
            if any(os.path.lexists(os.path.join(self.start, name)) for name in names):
                checked.action = replace(run, discards=True)
            finding = self.shell.judge(run, Context())
            # Running a program is the `shell` category's question. Not knowing which one is not.
            if finding and finding.rule == f"shell.{run.risk}" and run.words and run.words[0]:
                checked.remark = finding.reason
            elif finding:
                checked.findings.append(finding)
            return [checked]
        inferred = list(self.shell.infer(run))
        if not any(isinstance(action, Run) for action in inferred):
            inferred.append(replace(run, inferred=True, risk="unknown"))
        parts = [e for a in inferred for e in self.action(a, confined=checked.confined)]
        if self._exposed and checked.confined:
            _allow_loading(parts, self._exposed)
        return [checked, *parts]

    def _form(self, action: Submit) -> list[CheckedAction]:
        decision = action.form.decision
        checked = CheckedAction(
            action, "submit", "search" if decision.allowed else "form_submit", []
        )
        checked.findings += (
            f for f in decision.findings if f.verdict is Verdict.DENY or not f.waivable
        )
        self._locate(action.form.action, checked)
        if getattr(action.form, "payment", False):
            return [checked, CheckedAction(Use("payment", inferred=True), "use", "payment", [])]
        return [checked]


def _allow_loading(parts: list[CheckedAction], exposed: PathPatterns) -> None:
    """A command that runs code may name an exposed file. One that shows or copies it may not."""
    loads = False
    for part in parts:
        if isinstance(part.action, Run):
            loads = part.action.risk in ("executes", "unknown")
        path = part.paths[0] if part.kind == "read" and len(part.paths) == 1 else None
        if loads and path and exposed.matches(path) and os.path.isfile(path):
            hidden = ("path.protected", "path.denied", "path.handed")
            part.findings = [finding for finding in part.findings if finding.rule not in hidden]


def is_outside(checked: CheckedAction) -> bool:
    return any(finding.rule == "path.outside" for finding in checked.findings)


def is_whole_command(checked: CheckedAction) -> bool:
    """A command line is decided by its parts, and needs no consent of its own."""
    return checked.kind == "shell" and not checked.action.inferred


def describe(checked: CheckedAction) -> str:
    """An action as the subject of a sentence."""
    verbs = {"read": "Reading", "write": "Writing", "shell": "Running", "submit": "The form"}
    if checked.kind == "sql":
        return f"The SQL {quoted(redact(checked.target))}"
    if checked.kind == "use":
        return f"Using `{checked.category}`" if checked.category else "This tool"
    # Redacted before it is cut short, since half a key is no longer found.
    return f"{verbs.get(checked.kind, 'The request')} {quoted(redact(checked.target))}"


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
