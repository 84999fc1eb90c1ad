"""All that is not a tool call passes through, in both directions."""

from typing import Annotated

import pytest
from mcp import types
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from pydantic import BaseModel

from tests.mcp_proxy.rig import Proxy, User, text, until
from tests.support import GITHUB_TOKEN

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]


class Name(BaseModel):
    name: str


def elicit():
    return Elicit("Who?", Name)


def sample():
    message = types.SamplingMessage(role="user", content=types.TextContent(type="text", text="?"))
    return Sample([message], max_tokens=5)


def roots():
    return ListRoots()


@pytest.fixture
def server():
    server = MCPServer("full", instructions="Be brief.")

    @server.resource("notes://{name}")
    def note(name: str) -> str:
        return f"{name} {GITHUB_TOKEN}"

    @server.prompt()
    def greet(name: str) -> str:
        return f"Hello {name}"

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[f"{argument.value}da"])

    @server.tool()
    async def work(context: Context) -> str:
        await context.report_progress(1, 2, "half")
        await context.info(f"using {GITHUB_TOKEN}")
        return "done"

    @server.tool()
    async def announce(context: Context) -> str:
        await context.notify_tools_changed()
        await context.session.send_tool_list_changed()
        return "done"

    @server.tool()
    def gather(
        person: Annotated[Name, Resolve(elicit)],
        reply: Annotated[types.CreateMessageResult, Resolve(sample)],
        where: Annotated[types.ListRootsResult, Resolve(roots)],
    ) -> str:
        return f"{person.name} {reply.content.text} {where.roots[0].uri}"

    return server


async def test_resources_prompts_and_completion(server, tmp_path, mode):
    async with Proxy(server, tmp_path).client(mode) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        assert client.instructions == "Be brief."
        [template] = (await client.list_resource_templates()).resource_templates
        assert template.uri_template == "notes://{name}"
        assert (await client.read_resource("notes://a")).contents[0].text.startswith("a [REDACTED")
        prompt = await client.get_prompt("greet", {"name": "Ada"})
        assert prompt.messages[0].content.text == "Hello Ada"
        reference = types.PromptReference(type="ref/prompt", name="greet")
        completed = await client.complete(reference, {"name": "name", "value": "A"})
        assert completed.completion.values == ["Ada"]


async def test_progress_and_logging(server, tmp_path, mode):
    heard = []

    async def hear(*parts):
        heard.append(parts)

    proxy = Proxy(server, tmp_path, mode="allow_all")
    async with proxy.client(mode, logging_callback=hear, log_level="info") as client:
        await client.call_tool("work", {}, progress_callback=hear)
        await until(lambda: len(heard) == 2)
    assert (1, 2, "half") in heard
    assert "using [REDACTED" in str(heard)


async def test_a_changed_list_is_announced(server, tmp_path, mode):
    heard = []

    async def hear(message):
        heard.append(message)

    proxy = Proxy(server, tmp_path, mode="allow_all")
    async with proxy.client(mode, message_handler=hear) as client:
        if mode == "legacy":
            await client.call_tool("announce", {})
            await until(lambda: "tools/list_changed" in str(heard))
        else:
            async with client.listen(tools_list_changed=True) as events:
                await client.call_tool("announce", {})
                assert type(await anext(aiter(events))).__name__ == "ToolsListChanged"


async def test_the_servers_own_questions_need_one_approval(server, tmp_path, mode):
    async def model(context, params):
        content = types.TextContent(type="text", text="sampled")
        return types.CreateMessageResult(role="assistant", content=content, model="m")

    async def folders(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///project")])

    user, proxy = User(name="Ada"), Proxy(server, tmp_path, budgets={"gather": 1})
    options = {"sampling_callback": model, "list_roots_callback": folders}
    async with proxy.client(mode, elicitation_callback=user, **options) as client:
        assert text(await client.call_tool("gather", {})) == "Ada sampled file:///project"
    assert [question.split()[0] for question in user.asked] == ["Allow", "Who?"]
    assert proxy.outcomes() == ["approved", "ok"]
