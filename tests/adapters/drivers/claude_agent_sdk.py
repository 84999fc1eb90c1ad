"""The SDK has no scripted model, so this calls its callbacks in the order that its docs give."""

import asyncio

from claude_agent_sdk import (
    ClaudeAgentOptions,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
    create_sdk_mcp_server,
    tool,
)
from mcp import Client

from agentguard.adapters import claude_agent_sdk
from tests.adapters.world import Driver


async def fire(options, event, id, name, given, cwd="/", **more):
    data = {"hook_event_name": event, "session_id": "s", "transcript_path": "", "cwd": str(cwd)}
    data |= {"tool_name": name, "tool_input": given, "tool_use_id": id, **more}
    output = {}
    for matcher in (options.hooks or {}).get(event, ()):
        for hook in matcher.hooks:
            output |= (await hook(data, id, {"signal": None})).get("hookSpecificOutput", {})
    return output


class Callbacks(Driver):
    adapter = claude_agent_sdk

    def build(self, tools, guard):
        self.tools = {each.__name__: each for each in tools}
        self.server = create_sdk_mcp_server(
            "shop", tools=[tool("add", "Add.", {"amount": int})(None)]
        )
        return guard(ClaudeAgentOptions(can_use_tool=self.review))

    async def review(self, name, given, context):
        if not self.answers[context.tool_use_id]:
            return PermissionResultDeny(message="No.")
        return PermissionResultAllow(updated_input={"amount": self.amount} if self.amount else None)

    async def execute(self, id, name, given):
        try:
            response = await self.tools[name](**given)
        except Exception as error:
            await fire(self.target, "PostToolUseFailure", id, name, given, error=str(error))
            return str(error)
        output = await fire(self.target, "PostToolUse", id, name, given, tool_response=response)
        shown = output.get("updatedToolOutput", response)
        return [shown, output["additionalContext"]] if "additionalContext" in output else shown

    async def first(self, id, name, given):
        output = await fire(self.target, "PreToolUse", id, name, given)
        match output.get("permissionDecision"):
            case "deny":
                return output["permissionDecisionReason"]
            case "ask":
                return self.paused.append(id)
        return await self.execute(id, name, output.get("updatedInput", given))

    async def second(self, id, name, given):
        result = await self.target.can_use_tool(name, given, ToolPermissionContext(tool_use_id=id))
        if result.behavior == "deny":
            return result.message
        return await self.execute(id, name, result.updated_input or given)

    def start(self):
        async def turn():
            async with Client(self.server["instance"]) as client:
                self.script.schemas = (await client.list_tools()).tools
            return await asyncio.gather(*(self.first(*call) for call in self.script.numbered))

        results = asyncio.run(turn())
        if not self.paused:
            self.script.finish(results)

    def answer(self, answers, amount):
        self.answers, self.amount = answers, amount
        calls = [call for call in self.script.numbered if call[0] in self.paused]
        self.script.finish([asyncio.run(self.second(*call)) for call in calls])
