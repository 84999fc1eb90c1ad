import asyncio
import copy
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from agentguard.adapters import langchain
from tests.adapters.world import Driver

THREAD = {"configurable": {"thread_id": "1"}}


class Scripted(BaseChatModel):
    script: Any
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        self.script.schemas = [convert_to_openai_tool(each) for each in tools]
        return self

    def _generate(self, messages, *args, **options):
        if results := [each.content for each in messages if isinstance(each, ToolMessage)]:
            self.script.finish(results)
            message = AIMessage("done")
        else:
            calls = [
                {"id": i, "name": name, "args": given} for i, name, given in self.script.numbered
            ]
            message = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


class Editor(AgentMiddleware):
    amount = None

    def edited(self, request):
        call = {**request.tool_call, "args": {"amount": self.amount}}
        return request.override(tool_call=call) if self.amount else request

    def wrap_tool_call(self, request, handler):
        return handler(self.edited(request))

    async def awrap_tool_call(self, request, handler):
        return await handler(self.edited(request))


class Agents(Driver):
    adapter, error = langchain, ToolException

    def build(self, tools, guard):
        self.editor = Editor()
        tools = [each if hasattr(each, "invoke") else tool(each) for each in tools]
        for each in tools:
            each.handle_tool_error = True
        return guard(self.graph(Scripted(script=self.script), tools))

    def graph(self, model, tools):
        return create_agent(model, tools, middleware=[self.editor], checkpointer=InMemorySaver())

    def go(self, input, config):
        if self.mode == "sync":
            return self.target.invoke(input, config)
        return asyncio.run(self.target.ainvoke(input, config))

    def start(self):
        result = self.go({"messages": [("user", "go")]}, THREAD)
        self.interrupts = {
            each.value["call_id"]: each.id for each in result.get("__interrupt__", ())
        }
        self.paused = list(self.interrupts)
        saver = self.target.checkpointer
        self.saved = (
            saver,
            {k: copy.deepcopy(getattr(saver, k)) for k in ("storage", "writes", "blobs")},
        )

    def answer(self, answers, amount):
        saver, stores = self.saved
        vars(saver).update({name: copy.deepcopy(store) for name, store in stores.items()})
        self.editor.amount = amount
        self.go(Command(resume={self.interrupts[id]: yes for id, yes in answers.items()}), THREAD)


class Graphs(Agents):
    def graph(self, model, tools):
        node = ToolNode(
            tools,
            handle_tool_errors=True,
            wrap_tool_call=self.editor.wrap_tool_call,
            awrap_tool_call=self.editor.awrap_tool_call,
        )
        graph = StateGraph(MessagesState)
        graph.add_node(
            "model", lambda state: {"messages": model.bind_tools(tools).invoke(state["messages"])}
        )
        graph.add_node("tools", node)
        graph.set_entry_point("model")
        graph.add_conditional_edges("model", tools_condition)
        graph.add_edge("tools", "model")
        return graph.compile(checkpointer=InMemorySaver())
