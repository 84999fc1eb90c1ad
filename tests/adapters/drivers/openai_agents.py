import asyncio

from agents import Agent, AgentsException, Runner, RunState, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from agentguard.adapters import openai_agents
from tests.adapters.world import Driver


def scripted(script, calls=None):
    def reply(request):
        if results := [item for item in request.input if item.get("type", "").endswith("_output")]:
            script.finish(results)
            return [assistant_message("done")]
        script.schemas = [
            [getattr(tool, key, None) for key in ("name", "description", "params_json_schema")]
            for tool in request.tools
        ]
        return calls or [
            function_call(name, given, call_id=id) for id, name, given in script.numbered
        ]

    return ScriptedModel([ModelStep.respond(reply) for _ in range(8)])


class Agents(Driver):
    adapter = openai_agents

    def build(self, tools, guard):
        options = {"failure_error_function": lambda context, error: str(error)}
        # A plan's steps hold any arguments, which a strict schema cannot say.
        tools = [
            function_tool(t, strict_mode=t.__name__ != "propose_plan", **options) for t in tools
        ]
        return guard(Agent(name="clerk", model=scripted(self.script), tools=tools))

    def go(self, input):
        if self.mode == "sync":
            return Runner.run_sync(self.target, input)
        return asyncio.run(Runner.run(self.target, input))

    def start(self):
        result = self.go("go")
        self.paused = [item.call_id for item in result.interruptions]
        self.saved = result.to_state().to_string() if self.paused else None

    def answer(self, answers, amount):
        saved = self.saved.replace(r"amount\":7000", rf"amount\":{amount or 7000}")
        assert (saved != self.saved) == bool(amount)
        try:
            state = asyncio.run(RunState.from_string(self.target, saved))
            for item in state.get_interruptions():
                (state.approve if answers[item.call_id] else state.reject)(item)
            self.go(state)
        except AgentsException:
            # The SDK may notice the edit itself.
            if not amount:
                raise
