"""The runner's shell tool, in which `cd` and `export` carry over from one command to the next."""

from __future__ import annotations

import inspect
import logging
import os
import subprocess
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from agentguard import Gate, Session, confine, guarded
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.gate.api import state_of
from agentguard.guards.paths.resolve import within
from agentguard.runner.text import both_ends, without_secrets

if TYPE_CHECKING:
    from agentguard.confine.proxy import Resolver

_MAX_SECONDS = 3600
# Or cmd would take `git` to mean a git.bat that the model has put in the workspace.
_VARIABLES = {"NoDefaultCurrentDirectoryInExePath": "1"} if os.name == "nt" else {}
_BACK = "The next command starts in the workspace."

_exported: WeakKeyDictionary[Session, dict[str, str | None]] = WeakKeyDictionary()


def shell_tool(gate: Gate, resolver: Resolver | None) -> Callable[..., Any]:
    enforceable = confine.check(session=gate.current_session)
    if not (confined := enforceable.allowed):
        logging.getLogger("agentguard.runner").warning(
            "Commands are NOT confined: %s",
            enforceable.reason,
        )

    # The gate adds what is carried over to the call, so that it is judged, shown and audited:
    # `cwd`, and `exports`, a line that names the variables and leaves out their values.
    @guarded(
        gate=gate,
        runs=["command", "exports?"],
        cwd="cwd?",
        confined=confined,
        dialect="cmd" if os.name == "nt" else "bash",
    )
    async def shell(command: str, timeout: int = 120, **carried: str) -> str:
        """Run a command line, with no input. It is ended after `timeout` seconds at the latest.

        The first starts in the workspace. `cd` and `export` carry over to later ones, but other
        tools' paths still start at the workspace. To start a server, use `COMMAND >LOG 2>&1 &`.
        """
        if not 0 < timeout <= _MAX_SECONDS:
            raise ValueError(f"timeout is in seconds, from 1 to {_MAX_SECONDS}.")
        session, cwd = gate.current_session, carried.get("cwd", gate.paths.root)
        judged = ["OLDPWD=...", *carried.get("exports", "").split()]
        variables = {n: v for n, v in _exported.get(session, {}).items() if f"{n}=..." in judged}
        # A policy can call this tool confined too. Then it must be, or not run at all.
        run = confine.arun if confined or gate.spec("shell").confined else confine.arun_unconfined
        try:
            done = await run(
                command,
                timeout=timeout,
                cwd=cwd,
                env=_VARIABLES | variables,
                shared=True,
                text=True,
                stderr=subprocess.STDOUT,
                resolver=resolver,
            )
            output, ending = done.stdout, f"Exit code {done.returncode}."
            ending += _keep_folder(session, done, cwd) + _keep_variables(session, done.exported)
        except subprocess.TimeoutExpired as late:
            output, ending = late.output, f"Timed out, and ended, after {late.timeout:g} seconds."
        except (FileNotFoundError, NotADirectoryError):
            if not _carried(session).pop("cwd", None):
                raise
            raise ValueError(f"Nothing was run, since {quoted(cwd)} is gone. {_BACK}") from None
        return f"{ending}\n{both_ends(without_secrets(gate, output or ''))}"

    signature = inspect.signature(shell, eval_str=True)
    offered = signature.replace(parameters=list(signature.parameters.values())[:-1])
    shell.__signature__ = offered  # type: ignore[attr-defined]
    return shell


def _tool_name(session: Session) -> str:
    return call.tool if (call := session.current_call) else "shell"


def _carried(session: Session) -> dict[str, str]:
    return state_of(session).carried.setdefault(_tool_name(session), {})


def _objections(session: Session) -> list[Finding]:
    """To any next command. What is carried over must never block the one that would undo it."""
    decision = session.gate.check(_tool_name(session), {"command": ":"}, session=session)
    return [] if decision.allowed else list(decision.findings)


def _keep_variables(session: Session, changed: Mapping[str, str | None]) -> str:
    carried, merged = _carried(session), {**_exported.get(session, {}), **changed}
    _exported[session] = {n: v for n, v in merged.items() if v is not None or n in os.environ}
    if changed.keys() <= {"OLDPWD"}:
        return ""
    carried.pop("exports", None)
    if names := sorted(_exported[session].keys() - {"OLDPWD"}):
        before = _objections(session)
        carried["exports"] = " ".join(["export", *(f"{name}=..." for name in names)])
        can_ask = state_of(session).gate.approver and session.gate.policy.approval.prompts
        new = (finding for finding in _objections(session) if finding not in before)
        if any(finding.verdict is Verdict.DENY or not can_ask for finding in new):
            del carried["exports"], _exported[session]
            return " The policy does not allow `export`, so no variable carries over."
    return ""


def _keep_folder(session: Session, done: confine.Completed, start: str) -> str:
    carried, paths = _carried(session), session.gate.paths
    if done.cwd is None or done.cwd == start:
        return ""
    carried.pop("cwd", None)
    if done.cwd == paths.root:
        return f" {_BACK}"
    own_tmp = done.backend == "bubblewrap" and within(done.cwd, ["/tmp"])
    if own_tmp or paths.check(done.cwd).allowed:
        before, carried["cwd"] = _objections(session), done.cwd
        new = (finding for finding in _objections(session) if finding not in before)
        if not any(f.verdict is Verdict.DENY or f.rule.startswith("path.") for f in new):
            shown = done.cwd.removeprefix(f"{paths.root}/")
            return f" The next command starts in {quoted(shown)}."
        del carried["cwd"]
    return f" Commands cannot start in {quoted(done.cwd)}. {_BACK}"
