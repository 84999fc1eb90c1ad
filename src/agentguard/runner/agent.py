"""The loop: ask the model, run the tools that it calls, and go on until it answers."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_ai import Agent, RunContext, UsageLimits
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import ToolDefinition

from agentguard import Blocked, Session, confine
from agentguard.adapters.pydantic_ai import guard
from agentguard.gate import learning
from agentguard.gate.api import state_of
from agentguard.runner import files
from agentguard.runner.instructions import instructions_for
from agentguard.runner.tools import guarded_tools

_RETRIES = 5


async def run_agent(
    task: str,
    *,
    model: Model | str,
    session: Session,
    tools: Iterable[Callable[..., Any]] | None = None,
    max_steps: int = 50,
    on_text: Callable[[str], object] | None = None,
) -> str:
    """Let a model work on a task with guarded tools. Pydantic AI's errors pass through unchanged.

    Args:
        task: What the user asks for.
        model: A Pydantic AI model, or its name as `PROVIDER:MODEL`.
        session: The session that the calls belong to. Its gate decides them.
        tools: The functions that the model may call. By default, they are those of `guarded_tools`.
        max_steps: The most requests to make to the model.
        on_text: A function that is given whatever the model says beside its calls.

    Returns:
        The model's final answer.

    Raises:
        Blocked: The session was stopped.
    """
    with session:
        return await Conversation(model, session, tools, max_steps, Progress(on_text)).send(task)


class Progress(NamedTuple):
    """Whom to tell what, while the model works."""

    text: Callable[[str], object] | None = None
    """What the model says beside its calls."""
    output: Callable[[str], object] | None = None
    """A command's result, as the model gets it."""
    edit: Callable[[str, str], object] | None = None
    """A file's text before and after it was written."""


class Conversation:
    """A task and its follow-ups. The caller stays inside `with session` for all of them."""

    def __init__(
        self,
        model: Model | str,
        session: Session,
        tools: Iterable[Callable[..., Any]] | None,
        max_steps: int,
        progress: Progress,
    ) -> None:
        gate = session.gate
        offered = list(guarded_tools(gate).values() if tools is None else tools)
        has_shell = any(getattr(tool, "__name__", "") == "shell" for tool in offered)
        self._confined = confine.check(session=session).allowed if has_shell else None
        if gate.policy.mode == "plan":
            offered.append(gate.plan_tool(asynchronous=True))
        self._agent = Agent(
            model,
            name="agentguard",
            tools=offered,
            retries=_RETRIES,
            capabilities=[_Steps(session, progress)],
        )
        guard(self._agent, gate, session=session)
        self._session, self._limits = session, UsageLimits(request_limit=max_steps)
        self._instructions = ""
        self._messages: list[ModelMessage] = []

    async def send(self, text: str) -> str:
        """The model's answer. It remembers what was said and done before."""
        session = state_of(self._session)
        await session.gate.off_loop(learning.from_task, session, text)
        # Only once, so that the model cannot write its own.
        if not self._instructions:
            self._instructions = await instructions_for(self._session, confined=self._confined)
        # In order: two edits of one file must not race, nor a prompt time out behind another.
        with self._agent.parallel_tool_call_execution_mode("sequential"):
            result = await self._agent.run(
                text,
                instructions=self._instructions,
                message_history=self._messages,
                usage_limits=self._limits,
            )
        self._messages = result.all_messages()
        return result.output


@dataclass
class _Steps(AbstractCapability[Any]):
    session: Session
    progress: Progress

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        self.session.raise_if_stopped()
        # The gate cuts tools and prompts short. A request to the model is ours to end.
        request = asyncio.ensure_future(handler(request_context))
        loop = request.get_loop()
        unwatch = self.session.on_stop(lambda: loop.call_soon_threadsafe(request.cancel))
        try:
            response = await request
        except asyncio.CancelledError:
            self.session.raise_if_stopped()
            raise
        finally:
            unwatch()
        usage = response.usage
        self.session.record_usage(input=usage.input_tokens, output=usage.output_tokens)
        if self.progress.text and response.text and response.tool_calls:
            self.progress.text(response.text)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        on_edit = self.progress.edit if call.tool_name in ("write_file", "edit_file") else None
        before = self._text_of(args["path"]) if on_edit else ""
        result = await handler(args)
        if on_edit:
            on_edit(before, self._text_of(args["path"]))
        elif self.progress.output and call.tool_name == "shell":
            self.progress.output(str(result))
        return result

    def _text_of(self, path: str) -> str:
        try:
            return self.session.scrub(files.read(self.session.gate.paths, path))
        except (Blocked, OSError, ValueError):
            return ""

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, error: Exception, **_: Any
    ) -> Any:
        # A missing file or a dead link is for the model to deal with. Anything else is a bug.
        if isinstance(error, OSError | ValueError):
            raise ToolFailed(str(error)) from None
        raise error
