import asyncio
import json

from strands import Agent, tool
from strands.models import Model

from agentguard.adapters import functions
from tests.adapters.world import Driver


class Scripted(Model):
    update_config = structured_output = None

    def __init__(self, script):
        self.script = script

    def get_config(self):
        return {}

    async def stream(self, messages, tool_specs=None, *args, **options):
        yield {"messageStart": {"role": "assistant"}}
        if len(messages) > 1:
            self.script.finish(messages[-1]["content"])
            yield {"contentBlockDelta": {"delta": {"text": "done"}}}
            yield {"contentBlockStop": {}}
            yield {"messageStop": {"stopReason": "end_turn"}}
            return
        self.script.schemas = tool_specs
        for id, name, given in self.script.numbered:
            yield {"contentBlockStart": {"start": {"toolUse": {"toolUseId": id, "name": name}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(given)}}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use"}}


class Agents(Driver):
    adapter = functions

    def build(self, tools, guard):
        return guard(tools)

    def start(self):
        tools = [tool(function) for function in self.target]
        agent = Agent(model=Scripted(self.script), tools=tools, callback_handler=None)
        agent("go") if self.mode == "sync" else asyncio.run(agent.invoke_async("go"))
