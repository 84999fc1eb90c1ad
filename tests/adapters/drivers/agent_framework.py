import asyncio

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
)

from agentguard.adapters import functions
from tests.adapters.world import Driver


class Scripted(FunctionInvocationLayer, BaseChatClient):
    async def _inner_get_response(self, *, messages, stream, options, **rest):
        contents = [content for message in messages for content in message.contents]
        if results := [each.result for each in contents if each.type == "function_result"]:
            self.script.finish(results)
            return ChatResponse(messages=[Message("assistant", ["done"])])
        self.script.schemas = [tool.to_json_schema_spec() for tool in options["tools"]]
        calls = [
            Content.from_function_call(call_id=id, name=name, arguments=given)
            for id, name, given in self.script.numbered
        ]
        return ChatResponse(messages=[Message("assistant", calls)])


class Agents(Driver):
    adapter = functions

    def build(self, tools, guard):
        return guard(tools)

    def start(self):
        client = Scripted(function_invocation_configuration={"include_detailed_errors": True})
        client.script = self.script

        async def run():
            await Agent(client, tools=self.target).run("go")

        asyncio.run(run())
