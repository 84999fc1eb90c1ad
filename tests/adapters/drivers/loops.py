"""Replies in the SDKs' own types, and results held to the types that they send."""

import asyncio
import inspect
import json

from pydantic import TypeAdapter

from agentguard.adapters import anthropic, openai
from tests.adapters.world import Driver


class Loop(Driver):
    def build(self, tools, guard):
        # The program writes the schemas, from functions that `guard` leaves as they are.
        self.tools = tools
        return guard(tools)

    def start(self):
        self.script.schemas = [str(inspect.signature(tool)) for tool in self.tools]
        if self.target is self.tools:
            return
        reply = self.reply()
        messages = (
            self.target.run(reply) if self.mode == "sync" else asyncio.run(self.target.arun(reply))
        )
        assert self.answered(messages) == [id for id, _, _ in self.script.numbered]
        self.script.finish(messages)


class Chat(Loop):
    adapter = openai

    def reply(self):
        from openai.types.chat import ChatCompletion

        calls = [
            {
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(given)},
            }
            for id, name, given in self.script.numbered
        ]
        choice = {
            "index": 0,
            "finish_reason": "tool_calls",
            "message": {"role": "assistant", "tool_calls": calls},
        }
        return ChatCompletion(
            id="1", created=0, model="m", object="chat.completion", choices=[choice]
        )

    def answered(self, messages):
        from openai.types.chat import ChatCompletionToolMessageParam

        valid = TypeAdapter(list[ChatCompletionToolMessageParam]).validate_python(messages)
        return [message["tool_call_id"] for message in valid]


class Responses(Loop):
    adapter = openai

    def reply(self):
        from openai.types.responses import Response, ResponseFunctionToolCall

        return Response.model_construct(
            output=[
                ResponseFunctionToolCall(
                    type="function_call", call_id=id, name=name, arguments=json.dumps(given)
                )
                for id, name, given in self.script.numbered
            ]
        )

    def answered(self, messages):
        from openai.types.responses.response_input_param import FunctionCallOutput

        return [
            each["call_id"]
            for each in TypeAdapter(list[FunctionCallOutput]).validate_python(messages)
        ]


class Messages(Loop):
    adapter = anthropic

    def reply(self):
        from anthropic.types import Message

        calls = [
            {"type": "tool_use", "id": id, "name": name, "input": given}
            for id, name, given in self.script.numbered
        ]
        return Message(
            id="1",
            type="message",
            role="assistant",
            model="m",
            content=[{"type": "text", "text": "One moment."}, *calls],
            usage={"input_tokens": 1, "output_tokens": 1},
        )

    def answered(self, messages):
        from anthropic.types import ToolResultBlockParam

        [message] = messages
        assert message["role"] == "user"
        valid = TypeAdapter(list[ToolResultBlockParam]).validate_python(message["content"])
        return [block["tool_use_id"] for block in valid]
