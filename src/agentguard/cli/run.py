"""`agentguard run`: the reference agent, at work on a folder."""

from __future__ import annotations

import os
import re
import select
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from agentguard.cli.common.options import (
    Misuse,
    extra,
    load_policy,
    open_gate,
    policy_option,
    store_option,
    workspace_option,
)
from agentguard.cli.common.screen import Screen, as_quote
from agentguard.core.errors import Blocked
from agentguard.core.text import printable

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from agentguard.gate import Session

Work: TypeAlias = Coroutine[Any, Any, str]

STOPPED = 130
KEY_VARIABLE = "AGENTGUARD_API_KEY"

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
# Local servers have no error code for it, only their own words.
_FULL = re.compile(r"context[ _](length|size|window)|(prompt|input) is too long", re.IGNORECASE)


@click.command()
@click.argument("task")
@click.option(
    "--model",
    metavar="NAME",
    required=True,
    help="The model, as Pydantic AI names it: PROVIDER:MODEL. Its key is read from the "
    "provider's usual variable. The runner extra brings OpenAI's and Anthropic's clients.",
)
@click.option(
    "--base-url",
    metavar="URL",
    help="The URL of an OpenAI-compatible server, such as http://localhost:11434/v1. --model "
    "is then the server's own name for the model. Its key, if any, is AGENTGUARD_API_KEY, "
    "and OPENAI_API_KEY is never sent to it.",
)
@workspace_option
@policy_option
@store_option
@click.option(
    "--audit",
    metavar="FILE",
    help="The audit log. By default, it is audit.jsonl in your state folder, which is "
    "~/.local/state/agentguard on Linux.",
)
@click.option("--agent", help="The agent's name, for the policy and the log.")
@click.option("--user", help="The user whose session this is, for the policy, grants and the log.")
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    help="The most requests to the model for the task, and for each follow-up.",
)
def command(task: str, model: str, base_url: str | None, max_steps: int, **options: Any) -> None:
    """Let a model work on a task, with file, shell and fetch tools under the policy.

    At a terminal, it takes follow-ups. Esc or Ctrl-C stops it. The answer goes to standard output,
    and all else to standard error.
    Exits with 1 if the model fails or runs out of steps, 2 on misuse, and 130 after a stop.
    """
    from platformdirs import user_state_path

    from agentguard.approval import TerminalApprover

    if not task.strip():
        raise click.UsageError("The task is empty.")
    policy = load_policy(options["policy"], options["workspace"])
    with extra("runner"):
        from pydantic_ai.exceptions import AgentRunError

        from agentguard.runner.agent import Conversation, Progress
    chosen, screen, approver = _model(model, base_url), Screen(), TerminalApprover()
    audit = options["audit"] or str(user_state_path("agentguard", appauthor=False) / "audit.jsonl")
    gate = open_gate(policy, store=options["store"], audit=audit, approver=approver, sinks=[screen])
    screen.introduce(gate)
    screen.fact("Policy", f"{options['policy'] or 'the defaults'}, in mode {gate.policy.mode}")
    is_url = "://" in audit  # It may hold a password.
    screen.fact("Audit log", "PostgreSQL" if is_url else os.path.abspath(os.path.expanduser(audit)))
    if not options["store"]:
        screen.fact("Store", "none, so grants last for this session only (see --store)")
    try:
        session = gate.session(agent=options["agent"], user=options["user"])
    except Blocked as blocked:
        raise Misuse(blocked.decision.reason) from None
    screen.fact("Session", session.id)
    screen.fact("To undo", "agentguard undo" if gate.policy.undo.enabled else "turned off")
    progress = Progress(screen.quote, screen.output, screen.edit)
    conversation = Conversation(chosen, session, None, max_steps, progress)
    try:
        with session, supervisor(session, screen) as supervise:
            while task:
                # Like a file's name, an argument need not be valid text.
                answer = supervise(conversation.send(click.format_filename(task)))
                answer = printable(answer, keep="\n\t")
                click.echo("\n" + as_quote(answer) if sys.stdout.isatty() else answer)
                task = _follow_up(screen)
    except AgentRunError as error:
        raise click.ClickException(printable(_explained(error, chosen, max_steps))) from None
    finally:
        screen.say(f"\n{screen.summary()}")


@contextmanager
def supervisor(session: Session, screen: Screen) -> Iterator[Callable[[Work], str]]:
    """Gives a way to run the agent until it answers. Esc or a signal stops it, and exits."""
    import asyncio

    import pydantic_ai

    from agentguard.approval.keyboard import watch_for_escape

    pydantic_ai.BANNER_ENABLED = False
    first = True

    async def watched(work: Work) -> str:
        nonlocal first
        loop = asyncio.get_running_loop()
        with ExitStack() as stack:
            for number in _signals():
                with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task.
                    cause = "Ctrl-C" if number == signal.SIGINT else number.name
                    loop.add_signal_handler(number, _stopper(session, cause))
                    stack.callback(loop.remove_signal_handler, number)
            escape = stack.enter_context(watch_for_escape(_stopper(session, "Esc")))
            if first:
                screen.fact("To stop", f"{'Esc or ' * escape}Ctrl-C")
            first = False
            screen.say()
            return await work

    try:
        with asyncio.Runner() as runner:  # One loop, to which the model's connections belong.
            yield lambda work: runner.run(watched(work))
    except Blocked as blocked:
        screen.say("\n" + blocked.decision.reason.removesuffix(" Make no further calls."))
        sys.exit(STOPPED)


def _signals() -> list[signal.Signals]:
    """Those that stop a run, except any that is ignored, as under nohup."""
    numbers = (getattr(signal, name, None) for name in _SIGNALS)
    return [number for number in numbers if number and signal.getsignal(number) != signal.SIG_IGN]


def _follow_up(screen: Screen) -> str:
    """What a person at the terminal says next. Empty if that is all, or if there is nobody."""
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        return ""
    if sys.platform != "win32":
        with suppress(OSError):
            if os.tcgetpgrp(0) != os.getpgrp():  # Reading would suspend a background job.
                return ""
    with ExitStack() as stack:
        for number in _signals():
            previous = signal.signal(number, lambda *_: sys.exit(STOPPED))
            stack.callback(signal.signal, number, previous)
        screen.say()
        click.echo(click.style("Follow up, or press Enter to end: ", bold=True), nl=False, err=True)
        typed = sys.stdin.buffer.readline()
        # The further lines of a paste are there already.
        while typed and sys.platform != "win32" and select.select([sys.stdin], [], [], 0.05)[0]:
            if not (line := sys.stdin.buffer.readline()):
                break
            typed += line
    return typed.decode(sys.stdin.encoding, "replace").strip()


def _stopper(session: Session, cause: str) -> Callable[[], None]:
    return lambda: None if session.stopped else session.stop(cause)


def _model(name: str, base_url: str | None) -> Model:
    from pydantic_ai.exceptions import UserError
    from pydantic_ai.models import infer_model

    try:
        return infer_model(name) if base_url is None else _compatible(name, base_url.strip())
    except (UserError, ImportError, ValueError) as error:
        # What follows these words is advice for Python code.
        message = str(error).partition(" or pass it via")[0].partition(" To try")[0].rstrip(".")
        if message.startswith("Unknown model"):
            message += "." * (not message.endswith("?"))
            message += " Write PROVIDER:MODEL, or give a local server's --base-url"
        raise Misuse(printable(f"--model {name} cannot be used. {message}.")) from None


def _compatible(name: str, base_url: str) -> Model:
    from pydantic import HttpUrl, ValidationError
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    try:
        url = str(HttpUrl(base_url))
    except ValidationError:
        raise Misuse("--base-url takes a URL such as http://localhost:11434/v1.") from None
    # Never OPENAI_API_KEY, which is not this server's to see.
    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    provider = OpenAICompatibleProvider("openai-compatible", base_url=url, api_key=key)
    return OpenAIChatModel(name, provider=provider)


def _explained(error: Exception, model: Model, max_steps: int) -> str:
    from pydantic_ai import exceptions

    from agentguard.guards.secrets import SecretScanner

    where, status = model.base_url or model.system, getattr(error, "status_code", None)
    if isinstance(error, exceptions.UsageLimitExceeded):
        return f"The task is not done after {max_steps} steps. Allow more with --max-steps."
    if isinstance(error, exceptions.ModelContextWindowExceededError) or _FULL.search(str(error)):
        advice = (
            "The conversation no longer fits in the model's context. What was done so far stays in "
            "the workspace. Start a new run for the rest of the task, or give the model a larger "
            "context."
        )
    elif isinstance(error, exceptions.ModelConnectionError):
        advice = f"The model's server at {where} cannot be reached. Is it running?"
    elif status in (401, 403):
        variable = f" Set {KEY_VARIABLE}." if model.system == "openai-compatible" else ""
        advice = f"The server at {where} wants a valid key.{variable}"
    elif status == 404:
        advice = f"There is no model {model.model_name} at {where}. Check the name and the URL."
    else:
        advice = "The model failed."
    return SecretScanner().redact(f"{advice} ({str(error)[:500]})")
