import asyncio
import json
from typing import Any

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

from agentguard.adapters import functions
from tests.adapters.world import Driver


class Scripted(BaseLLM):
    script: Any = None

    def call(self, messages, tools=None, *args, **kwargs):
        if results := [m["content"] for m in messages if m["role"] == "tool"]:
            self.script.finish(results)
            return "done"
        self.script.schemas = tools
        return [
            {"id": id, "function": {"name": name, "arguments": json.dumps(given)}}
            for id, name, given in self.script.numbered
        ]

    async def acall(self, *args, **kwargs):
        return self.call(*args, **kwargs)

    def supports_function_calling(self):
        return True


class Crews(Driver):
    adapter = functions

    def build(self, tools, guard):
        return guard(tools)

    def start(self):
        model = Scripted(model="scripted", script=self.script)
        tools = [tool(function) for function in self.target]
        agent = Agent(role="clerk", goal="help", backstory="none", llm=model, tools=tools)
        crew = Crew(
            agents=[agent], tasks=[Task(description="go", expected_output="a word", agent=agent)]
        )
        crew.kickoff() if self.mode == "sync" else asyncio.run(crew.akickoff())
