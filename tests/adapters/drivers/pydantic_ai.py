import asyncio
import copy
from dataclasses import replace

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from agentguard.adapters import pydantic_ai
from tests.adapters.world import Driver


def unmarked(tool):
    """Less the adapter's own mark, in metadata that is not sent to the model."""
    rest = {k: v for k, v in (tool.metadata or {}).items() if k != "agentguard_toolset"}
    return replace(tool, metadata=rest or None)


def scripted(script):
    def reply(messages, info):
        if len(messages) == 1:
            script.schemas = list(map(unmarked, info.function_tools))
            return ModelResponse(
                [ToolCallPart(name, given, id) for id, name, given in script.numbered]
            )
        script.finish([part.content for message in messages[2:] for part in message.parts])
        return ModelResponse([TextPart("done")])

    return FunctionModel(reply)


class Agents(Driver):
    adapter, error = pydantic_ai, ModelRetry

    def build(self, tools, guard):
        outputs = [str, DeferredToolRequests]
        return guard(Agent(scripted(self.script), tools=tools, output_type=outputs, retries=3))

    def go(self, *args, **options):
        if self.mode == "sync":
            return self.target.run_sync(*args, **options)
        return asyncio.run(self.target.run(*args, **options))

    def start(self):
        self.result = self.go("go")
        self.paused = [call.tool_call_id for call in getattr(self.result.output, "approvals", ())]

    def answer(self, answers, amount):
        history = copy.deepcopy(self.result.all_messages())
        if amount:
            history[1].parts[0].args = {"amount": amount}
        self.go(
            message_history=history, deferred_tool_results=DeferredToolResults(approvals=answers)
        )
