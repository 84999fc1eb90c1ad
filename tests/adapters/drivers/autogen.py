import asyncio
import json

from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, FunctionExecutionResultMessage, RequestUsage

from agentguard.adapters import functions
from tests.adapters.world import Driver


class Scripted:
    def __init__(self, script):
        self.script = script
        self.model_info = {"function_calling": True, "vision": False, "family": "unknown"}

    async def create(self, messages, *, tools=(), **options):
        if isinstance(messages[-1], FunctionExecutionResultMessage):
            self.script.finish([result.content for result in messages[-1].content])
            content = "done"
        else:
            self.script.schemas = tools
            content = [
                FunctionCall(id, json.dumps(given), name)
                for id, name, given in self.script.numbered
            ]
        return CreateResult(
            finish_reason="stop", content=content, usage=RequestUsage(0, 0), cached=False
        )


class Agents(Driver):
    adapter = functions

    def build(self, tools, guard):
        return guard(tools)

    def start(self):
        agent = AssistantAgent(
            "clerk", Scripted(self.script), tools=self.target, max_tool_iterations=2
        )
        asyncio.run(agent.run(task="go"))
