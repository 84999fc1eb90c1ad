"""`agentguard run`: the reference agent, at work on a folder."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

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

STOPPED = 130
KEY_VARIABLE = "AGENTGUARD_API_KEY"

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


@click.command()
@click.argument("task")
@click.option("--model", metavar="NAME", required=True, help="PROVIDER:MODEL, as in Pydantic AI.")
@click.option(
    "--base-url",
    metavar="URL",
    help="An OpenAI-compatible server, such as http://localhost:11434/v1. NAME is then the "
    f"server's own name for the model, and {KEY_VARIABLE} holds any key.",
)
@workspace_option
@policy_option
@store_option
@click.option("--audit", metavar="FILE", help="The audit log. By default, in your state folder.")
@click.option("--agent", help="The agent's name, for the policy and the log.")
@click.option("--user", help="Whose run this is, for the policy, grants and the log.")
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    help="The most requests to the model.",
)
def command(task: str, model: str, base_url: str | None, max_steps: int, **options: Any) -> None:
    """Let a model work on a task, with file, shell and fetch tools under the policy.

    Esc or Ctrl-C stops it. The answer goes to standard output, and all else to standard error.
    Exits with 1 if the model fails or runs out of steps, 2 on misuse, and 130 after a stop.
    """
    from platformdirs import user_state_path

    from agentguard.approval import TerminalApprover
    from agentguard.runner.tools import guarded_tools

    if not task.strip():
        raise click.UsageError("The task is empty.")
    task = click.format_filename(task)  # Like a file's name, an argument need not be valid text.
    policy = load_policy(options["policy"], options["workspace"])
    with extra("runner"):
        from pydantic_ai.exceptions import AgentRunError

        from agentguard.runner import run_agent
    chosen, screen, approver = _model(model, base_url), Screen(), TerminalApprover()
    audit = options["audit"] or str(user_state_path("agentguard", appauthor=False) / "audit.jsonl")
    gate = open_gate(policy, store=options["store"], audit=audit, approver=approver, sinks=[screen])
    screen.introduce(gate)
    screen.fact("Policy", f"{options['policy'] or 'the defaults'}, in mode {gate.policy.mode}")
    is_url = "://" in audit  # It may hold a password.
    screen.fact("Audit log", "PostgreSQL" if is_url else os.path.abspath(os.path.expanduser(audit)))
    if not options["store"]:
        screen.fact("Store", "none, so answers are remembered for this run only (see --store)")
    try:
        session = gate.session(agent=options["agent"], user=options["user"])
    except Blocked as blocked:
        raise Misuse(blocked.decision.reason) from None
    screen.fact("Session", session.id)
    tools = guarded_tools(gate).values()
    work = run_agent(
        task, model=chosen, session=session, tools=tools, max_steps=max_steps, on_text=screen.quote
    )
    try:
        answer = printable(supervise(work, session, screen), keep="\n\t")
    except AgentRunError as error:
        raise click.ClickException(printable(_explained(error, chosen, max_steps))) from None
    finally:
        screen.say(f"\n{screen.summary()}")
    if sys.stdout.isatty():
        answer = "\n" + as_quote(answer)
    click.echo(answer)


def supervise(work: Coroutine[Any, Any, str], session: Session, screen: Screen) -> str:
    """Run the agent until it answers. Esc or a signal stops its session, and exits."""
    import asyncio

    import pydantic_ai

    from agentguard.approval.keyboard import watch_for_escape

    pydantic_ai.BANNER_ENABLED = False

    async def watched() -> str:
        loop = asyncio.get_running_loop()
        for name in _SIGNALS:
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task.
                    cause = "Ctrl-C" if name == "SIGINT" else name
                    loop.add_signal_handler(number, _stopper(session, cause))
        with watch_for_escape(_stopper(session, "Esc")) as escape:
            screen.fact("To stop", f"{'Esc or ' * escape}Ctrl-C")
            screen.say()
            return await work

    try:
        return asyncio.run(watched())
    except Blocked as blocked:
        screen.say("\n" + blocked.decision.reason.removesuffix(" Make no further calls."))
        sys.exit(STOPPED)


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
    if isinstance(error, exceptions.ModelConnectionError):
        advice = f"The model's server at {where} cannot be reached. Is it running?"
    elif status in (401, 403):
        variable = f" Set {KEY_VARIABLE}." if model.system == "openai-compatible" else ""
        advice = f"The server at {where} wants a valid key.{variable}"
    elif status == 404:
        advice = f"There is no model {model.model_name} at {where}. Check the name and the URL."
    else:
        advice = "The model failed."
    return SecretScanner().redact(f"{advice} ({str(error)[:500]})")
