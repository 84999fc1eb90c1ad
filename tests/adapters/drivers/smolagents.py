from smolagents import ChatMessage, CodeAgent, Model, ToolCallingAgent, tool
from smolagents.models import (
    ChatMessageToolCall,
    ChatMessageToolCallFunction,
    get_tool_json_schema,
)

from agentguard.adapters import smolagents
from tests.adapters.world import Driver


class Scripted(Model):
    def __init__(self, script, reply):
        super().__init__()
        self.script, self.reply, self.made = script, reply, 0

    def generate(self, messages, tools_to_call_from=None, **options):
        self.script.schemas = (
            messages[0].content,
            [*map(get_tool_json_schema, tools_to_call_from or ())],
        )
        calls = self.script.numbered[self.made :]
        if not calls:
            self.script.finish([each.content for each in messages if each.role == "tool-response"])
        made, message = self.reply(calls or [("end", "final_answer", {"answer": "done"})])
        self.made += made
        return message


class ToolCalling(Driver):
    adapter, agent = smolagents, ToolCallingAgent

    def build(self, tools, guard):
        model = Scripted(self.script, self.reply)
        return guard(self.agent([tool(each) for each in tools], model, verbosity_level=-1))

    def reply(self, calls):
        made = [
            ChatMessageToolCall(ChatMessageToolCallFunction(given, name), id, "function")
            for id, name, given in calls
        ]
        return len(made), ChatMessage("assistant", tool_calls=made)

    def start(self):
        self.target.run("go")


class Code(ToolCalling):
    """One call a step, since a refusal ends the step's code."""

    agent = CodeAgent

    def reply(self, calls):
        _, name, given = calls[0]
        arguments = ", ".join(map(repr, given.values()))
        return 1, ChatMessage("assistant", f"<code>print({name}({arguments}))</code>")
