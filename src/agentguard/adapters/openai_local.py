"""The OpenAI Agents SDK's tools that run here but are not functions: shell, patch and custom."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    LocalShellTool,
    ShellActionRequest,
    ShellCommandRequest,
    ShellTool,
)

from agentguard.adapters.bridge import Arguments, Bridge, FrameworkCall, FrameworkTool
from agentguard.adapters.openai_resume import with_answer
from agentguard.core.calls import ToolSpec
from agentguard.core.errors import Blocked


def describe(tool: object) -> FrameworkTool | None:
    if isinstance(tool, ShellTool) and tool.executor is not None:
        return FrameworkTool(tool.name, _schema("commands"), spec=ToolSpec(runs="commands.line"))
    if isinstance(tool, ApplyPatchTool):
        spec = ToolSpec(writes=("path", "move_to?"))
        return FrameworkTool(tool.name, _schema("type", "path", "diff", "move_to"), spec=spec)
    return FrameworkTool(tool.name, _schema("input")) if isinstance(tool, CustomTool) else None


def runs_here(tool: object) -> bool:
    return isinstance(tool, ComputerTool | LocalShellTool)


async def needs_own_approval(tool: Any, *call: Any) -> bool:
    """What a tool's `needs_approval` says: a flag, or a sync or async function of the call."""
    setting = tool.needs_approval
    answer = setting(*call) if callable(setting) else setting
    return bool(await answer if inspect.isawaitable(answer) else answer)


def guarded_tool(bridge: Bridge, original: Any) -> Any:
    tool, known = copy.copy(original), describe(original)
    assert known

    def call(context: Any, given: Any, id: str | None) -> FrameworkCall:
        if isinstance(given, ShellActionRequest):
            # A bare list would be taken for one command's words.
            return FrameworkCall(
                known, {"commands": [{"line": each} for each in given.commands]}, id, context
            )
        if isinstance(given, str):
            return FrameworkCall(known, {"input": given}, id, context)
        return FrameworkCall(
            known, {k: getattr(given, k) for k in (known.schema or {})["properties"]}, id, context
        )

    async def run_guarded(
        call: FrameworkCall, start: Callable[[Arguments], Any], refused: Any = str
    ) -> Any:
        async def body(checked: Arguments) -> Any:
            return await result if inspect.isawaitable(result := start(checked)) else result

        call = with_answer(call, has_own_approval=bool(original.needs_approval))
        try:
            return await bridge.acall(call, body)
        except Blocked as blocked:
            return refused(str(blocked))

    async def execute(request: ShellCommandRequest) -> Any:
        data = request.data

        def action(checked: Arguments) -> ShellActionRequest:
            return replace(data.action, commands=[each["line"] for each in checked["commands"]])

        return await run_guarded(
            call(request.ctx_wrapper, data.action, data.call_id),
            lambda checked: original.executor(
                replace(request, data=replace(data, action=action(checked)))
            ),
        )

    async def edit(operation: ApplyPatchOperation) -> Any:
        return await run_guarded(
            call(operation.ctx_wrapper, operation, operation.call_id),
            lambda checked: getattr(original.editor, operation.type)(replace(operation, **checked)),
            lambda text: ApplyPatchResult(status="failed", output=text),
        )

    async def invoke(context: Any, text: str) -> Any:
        return await run_guarded(
            call(context, text, context.tool_call_id),
            lambda checked: original.on_invoke_tool(context, checked["input"]),
        )

    async def needs_approval(context: Any, given: Any, id: str) -> bool:
        held = bridge.pauses and await bridge.must_pause(call(context, given, id))
        if await needs_own_approval(original, context, given, id):
            bridge.keep_session(id, context)
            return True
        return held

    if isinstance(tool, ShellTool):
        tool.executor = execute
    elif isinstance(tool, ApplyPatchTool):
        tool.editor = SimpleNamespace(create_file=edit, update_file=edit, delete_file=edit)
    else:
        tool.on_invoke_tool = invoke
    if bridge.pauses or original.needs_approval:
        tool.needs_approval = needs_approval
    return tool


def _schema(*names: str) -> dict[str, Any]:
    return {"properties": dict.fromkeys(names, True)}
