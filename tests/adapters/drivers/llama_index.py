import asyncio

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM

from agentguard.adapters import functions
from tests.adapters.world import Driver


class Agents(Driver):
    adapter = functions

    def build(self, tools, guard):
        return guard(tools)

    def reply(self, messages, tools=(), **options):
        if results := [message.content for message in messages if message.role == "tool"]:
            self.script.finish(results)
            return ChatMessage(role="assistant", content="done")
        self.script.schemas = [tool.metadata.to_openai_tool() for tool in tools]
        calls = [
            ToolCallBlock(tool_call_id=id, tool_name=name, tool_kwargs=given)
            for id, name, given in self.script.numbered
        ]
        return ChatMessage(role="assistant", blocks=calls)

    def start(self):
        model = MockFunctionCallingLLM(response_generator=self.reply, is_chat_model=True)

        async def run():
            await FunctionAgent(tools=self.target, llm=model, streaming=False).run("go")

        asyncio.run(run())
