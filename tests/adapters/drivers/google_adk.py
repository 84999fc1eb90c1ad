import asyncio
import copy
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from agentguard.adapters import google_adk
from tests.adapters.world import Driver


class Scripted(BaseLlm):
    model: str = "scripted"
    script: Any

    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        if results := [part.function_response.response for part in parts if part.function_response]:
            self.script.finish(results)
            reply = [types.Part(text="done")]
        else:
            self.script.schemas = llm_request.config.tools
            reply = [
                types.Part(function_call=types.FunctionCall(id=id, name=name, args=given))
                for id, name, given in self.script.numbered
            ]
        yield LlmResponse(content=types.Content(role="model", parts=reply))


def report(tool, args, tool_context, error):
    return {"error": str(error)}


class Agents(Driver):
    adapter = google_adk

    def build(self, tools, guard):
        model = Scripted(script=self.script)
        return guard(
            LlmAgent(name="clerk", model=model, tools=tools, on_tool_error_callback=report)
        )

    def go(self, parts):
        message = types.Content(role="user", parts=parts)
        where = {"user_id": "u", "session_id": "s", "new_message": message}
        if self.mode == "sync":
            return list(self.runner.run(**where))

        async def events():
            return [event async for event in self.runner.run_async(**where)]

        return asyncio.run(events())

    def start(self):
        self.runner = InMemoryRunner(self.target, app_name="shop")
        service = self.runner.session_service
        asyncio.run(service.create_session(app_name="shop", user_id="u", session_id="s"))
        self.note(self.go([types.Part(text="go")]))

    def note(self, events):
        self.requests = {
            call.args["originalFunctionCall"]["id"]: call.id
            for event in events
            for call in event.get_function_calls()
            if call.name == "adk_request_confirmation"
        }
        self.paused = list(self.requests)
        self.saved = copy.deepcopy(self.runner.session_service.sessions)

    def answer(self, answers, amount):
        sessions = self.runner.session_service.sessions = copy.deepcopy(self.saved)
        for event in sessions["shop"]["u"]["s"].events if amount else ():
            for call in event.get_function_calls():
                call.args.get("originalFunctionCall", {"args": call.args})["args"]["amount"] = (
                    amount
                )
        responses = [
            types.FunctionResponse(
                id=self.requests[id], name="adk_request_confirmation", response={"confirmed": yes}
            )
            for id, yes in answers.items()
        ]
        return self.go([types.Part(function_response=response) for response in responses])
