"""The guard: a command line in, its risk and its actions out."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from agentguard.core.actions import Action, Dialect, Run
from agentguard.core.calls import Context
from agentguard.core.decision import STRICTNESS, Finding, Verdict
from agentguard.core.errors import InputTooLarge, PolicyError
from agentguard.core.text import printable, quoted, suggestion
from agentguard.guards.shell.dialects import NAMES
from agentguard.guards.shell.interpreter import Interpreter
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.programs import DESTRUCTIVE, Program
from agentguard.guards.shell.report import RANK, Classification, SimpleCommand
from agentguard.guards.shell.state import State, Value
from agentguard.guards.shell.tree import MAX_BYTES, MAX_DEPTH
from agentguard.guards.shell.validate import check_examples, load_programs
from agentguard.guards.shell.walk import Walk

_PARSERS = ("both", "tree-sitter")
_TOO_LARGE = "shell.too_large"


class CommandClassifier:
    """A guard that reads command lines, to find those that are read-only or destructive.

    Limits: it sees only the text, so not what a script does, or aliases and configuration that were
    set up earlier. To judge the files that a search opens, it needs a `PathSandbox` beside it.

    Args:
        parser: Which bash parsers to use. With `"tree-sitter"`, bashlex (which is GPLv3+) is never
            imported.
        programs: Descriptions of more programs by name, in the format of the built-in data.
        ask: The ids of destructive commands that should ask, in place of being denied.

    Raises:
        PolicyError: The parser or an id is unknown, or the description of a program is wrong.
    """

    def __init__(
        self,
        *,
        parser: Literal["both", "tree-sitter"] = "both",
        programs: Mapping[str, Mapping[str, Any]] | None = None,
        ask: Iterable[str] = (),
    ) -> None:
        if parser not in _PARSERS:
            hint = suggestion(str(parser), _PARSERS)
            raise PolicyError(f"shell.parser cannot be {quoted(str(parser))}. {hint}")
        self._parser = parser
        self._asked = frozenset(map(_hazard_id, [ask] if isinstance(ask, str) else ask))
        self._programs: dict[str, Program] = {}
        if programs:
            self._programs = load_programs(programs)
            for name, table in programs.items():
                check_examples(f"shell.programs.{name}", table, self.classify)

    def classify(
        self, command: str, dialect: Dialect = "bash", cwd: str | os.PathLike[str] | None = None
    ) -> Classification:
        """Work out what a command line would do. This runs nothing and never raises an error.

        Args:
            command: The command line.
            dialect: The shell that would read it.
            cwd: The folder in which it would start. By default, that is the workspace.

        Returns:
            Its risk and its actions.
        """
        return self._classify(command, dialect, cwd, False)

    def infer(self, action: Action) -> tuple[Action, ...]:
        """Work out the further actions of a `Run`, so that other guards can judge them.

        Args:
            action: The action to look into.

        Returns:
            An action for each simple command, path, URL and category of the command line. There are
            none for any other action, or for a `Run` that is itself inferred.
        """
        if not isinstance(action, Run) or action.inferred:
            return ()
        return self._classify(action.command, action.dialect, action.cwd, action.confined).actions

    def judge(self, action: Action, context: Context | None = None, /) -> Finding | None:
        """Judge the command of a `Run`.

        Args:
            action: The action to judge.
            context: The call that it comes from, which this guard does not need.

        Returns:
            A finding that denies a destructive command, or asks about one that other guards cannot
            see into. Otherwise it is None.
        """
        if isinstance(action, SimpleCommand):
            return self._finding(action)
        if not isinstance(action, Run):
            return None
        found = self._classify(action.command, action.dialect, action.cwd, action.confined)
        findings = (self._finding(a) for a in found.actions if isinstance(a, SimpleCommand))
        # The questions that can be waived are left to the simple commands, each for itself.
        firm = [finding for finding in findings if finding and not finding.waivable]
        return max(firm, key=lambda finding: STRICTNESS[finding.verdict], default=None)

    def _finding(self, run: SimpleCommand) -> Finding | None:
        if run.hazard:
            verdict = Verdict.ASK if run.hazard in self._asked else Verdict.DENY
            return Finding(verdict, f"{run.reason} {_alternative(run.hazard)}", run.hazard)
        if run.shows_environment and not run.confined:
            reason = (
                f"{quoted(run.command, 80)} prints environment variables, which may hold secrets. "
                "Name an ordinary one, as in `printenv PATH`, or test one without printing it."
            )
            return Finding(Verdict.ASK, reason, "shell.environment", waivable=True)
        if run.risk in ("executes", "unknown"):
            return Finding(Verdict.ASK, run.reason, f"shell.{run.risk}", waivable=True)
        return None

    def _classify(self, command: str, dialect: Dialect, cwd: Any, confined: bool) -> Classification:
        if isinstance(cwd, os.PathLike):
            cwd = os.fspath(cwd)
        if problem := _problem(command, dialect, cwd):
            text = command if isinstance(command, str) else ""
            refusal = _refusal(text, dialect if dialect in NAMES else "bash", confined, problem)
            return self._sum_up([refusal])
        # A gate asks twice about each command: to infer from it, and to judge it.
        key, last = (command, dialect, cwd, confined), self._last
        if last and last[0] == key:
            return last[1]
        found = self._examine(command, dialect, cwd, confined)
        self._last = key, found
        return found

    _last: tuple[object, Classification] | None = None

    def _examine(
        self, command: str, dialect: Dialect, cwd: str | None, confined: bool
    ) -> Classification:
        if len(command) > MAX_BYTES or len(command.encode(errors="replace")) > MAX_BYTES:
            reason = f"The command is longer than the limit of {MAX_BYTES // 1024} KB."
            return self._sum_up([_refusal(command, dialect, confined, reason, _TOO_LARGE)])
        walk = Walk(len(command), self._parser, self._programs, self._asked)
        frame = Interpreter(walk, dialect, State(("" if cwd in (None, ".") else cwd,)))
        try:
            frame.script(command)
            frame.finish()
            if not frame.calls:
                Invocation(frame, [Value(":")], command)
        except InputTooLarge as error:
            stopped = _refusal(command, dialect, confined, str(error), _TOO_LARGE)
        except RecursionError:
            reason = f"The command is nested too deeply: the limit is {MAX_DEPTH} levels."
            stopped = _refusal(command, dialect, confined, reason, _TOO_LARGE)
        except Exception as error:
            reason = f"The command cannot be read ({type(error).__name__}: {error})."
            stopped = _refusal(command, dialect, confined, reason)
        else:
            return self._sum_up(_runs(frame.calls, confined), walk)
        hazards = _runs([call for call in frame.calls if call.hazard], confined)
        return self._sum_up([*hazards, stopped], walk)

    def _sum_up(self, runs: list[SimpleCommand], walk: Walk | None = None) -> Classification:
        actions = (*runs, *(walk.actions if walk else ()))
        worst = max(runs, key=self._severity) if runs[1:] else runs[0]
        risk = worst.risk or "unknown"
        if walk and RANK[walk.risk] > RANK[risk]:
            return Classification(walk.risk, actions, walk.reason, f"shell.{walk.risk}")
        reason = worst.reason or "The command only reads."
        rule = worst.hazard or f"shell.{risk}"
        return Classification(risk, actions, reason, rule, _alternative(worst.hazard))

    def _severity(self, run: SimpleCommand) -> tuple[int, bool]:
        return RANK[run.risk or "unknown"], bool(run.hazard) and run.hazard not in self._asked


def _runs(calls: list[Invocation], confined: bool) -> list[SimpleCommand]:
    runs = [
        SimpleCommand(
            call.source,
            dialect=call.frame.shell.name,
            cwd=call.folder or None,
            confined=confined,
            inferred=True,
            words=call.spelled,
            risk=call.risk,
            discards=call.discards,
            reason=call.reason,
            hazard=call.hazard,
            shape=call.shape,
            wrappers=call.frame.wrappers,
            settings=call.settings,
            shadowed=call.shadowed,
            moves=tuple(call.moves),
            deletes=tuple(call.deletes) if call.deletes and not call.keys.get("discards") else (),
            discards_if_exists=tuple(call.discards_if_exists),
            telling=frozenset(range(len(call.spelled))) if call.shows_environment else call.telling,
            surveys=tuple(dict.fromkeys(call.surveys)) if call.surveys else (),
            shows_environment=call.shows_environment,
        )
        for call in calls
    ]
    # A loop is followed more than once.
    return list(dict.fromkeys(runs)) if len(runs) > 1 else runs


def _alternative(hazard: str | None) -> str | None:
    if hazard == _TOO_LARGE:
        return "Split it into smaller commands, and write long files with a file tool."
    return DESTRUCTIVE[hazard]["alternative"] if hazard else None


def _problem(command: object, dialect: object, cwd: object) -> str | None:
    if not isinstance(command, str):
        return f"A command must be text, not {type(command).__name__}."
    if dialect not in NAMES:
        return f"There is no dialect {quoted(str(dialect))}. {suggestion(str(dialect), NAMES)}"
    if not isinstance(cwd, str | None):
        return f"The folder to start in must be a path, not {type(cwd).__name__}."
    return None


def _refusal(
    command: str, dialect: Dialect, confined: bool, reason: str, hazard: str | None = None
) -> SimpleCommand:
    fields: dict[str, Any] = {"risk": "unknown", "reason": printable(reason), "hazard": hazard}
    return SimpleCommand(command, dialect=dialect, confined=confined, inferred=True, **fields)


def _hazard_id(name: object) -> str:
    """The full id, which may be written without its `shell.`."""
    full = f"shell.{str(name).removeprefix('shell.')}"
    if full not in DESTRUCTIVE:
        hint = suggestion(full, DESTRUCTIVE)
        raise PolicyError(
            f"shell.ask: no destructive command has the id {quoted(str(name))}. {hint}"
        )
    return full
