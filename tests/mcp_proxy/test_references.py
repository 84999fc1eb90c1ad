"""Resources and prompts that name a file or a URL, and what else a server says beside a result."""

import pytest
from mcp import MCPError, types
from mcp.server import Server

from tests.mcp_proxy.rig import Backend, Proxy, User
from tests.support import GITHUB_TOKEN

pytestmark = pytest.mark.anyio

META = {"debug": f"sent {GITHUB_TOKEN}", "password": "plain words", "page": "a < b & c"}


@pytest.fixture
def server(tmp_path):
    async def read(context, params):
        server.asked.append(params.uri)
        content = types.TextResourceContents(uri=params.uri, text=f"text {GITHUB_TOKEN}")
        return types.ReadResourceResult(contents=[content], _meta=META)

    async def prompt(context, params):
        server.asked.append(params.arguments)
        return types.GetPromptResult(messages=[], _meta=META)

    (tmp_path / ".env").touch()
    server = Server("references", on_read_resource=read, on_get_prompt=prompt)
    server.asked = []
    return server


async def test_a_resource_is_judged_as_the_file_or_url_that_it_names(server, tmp_path, mode):
    proxy = Proxy(server, tmp_path, network={"allow": ["a.example"], "deny": ["b.example"]})
    allowed = [f"file://{tmp_path}/my%20notes.txt", "https://a.example/x", "notes://b.example"]
    async with proxy.client(mode) as client:
        for uri in allowed:
            assert (await client.read_resource(uri)).contents[0].text.startswith("text [REDACTED")
        for uri in [
            f"file://{tmp_path}/.env",
            f"FILE://localhost{tmp_path}/%2Eenv",
            f"file:{tmp_path}/.env?raw",
            f"file://{tmp_path}/a#/../.env",
            "file://.env",
            f"{tmp_path}/.env",
        ]:
            with pytest.raises(MCPError, match=r"path\.protected"):
                await client.read_resource(uri)
        with pytest.raises(MCPError, match=r"b\.example"):
            await client.read_resource("https://b.example/x")
    assert server.asked == allowed
    assert proxy.outcomes() == ["allowed", "ok"] * 2 + ["blocked"] * 7


async def test_a_prompts_arguments_are_judged_but_not_its_prose(server, tmp_path, mode):
    allowed = [
        {"file": "a.py"},
        {"text": "https://b.example/ is down", "profile": "/admin", "command": "/help"},
    ]
    async with Proxy(server, tmp_path, network={"deny": ["b.example"]}).client(mode) as client:
        for arguments in allowed:
            await client.get_prompt("p", arguments)
        for arguments in [
            {"url": "https://b.example/a b"},
            {"page": " HTTP://b.example"},
            {"logFile": "sub/.env"},
            {"source": ".env"},
            {"source": f"file://{tmp_path}/.env"},
        ]:
            with pytest.raises(MCPError, match=r"b\.example|path\.protected"):
                await client.get_prompt("p", arguments)
    assert server.asked == allowed


@pytest.mark.parametrize("action", ["accept", "decline"])
async def test_an_unknown_host_is_put_to_the_user(server, tmp_path, mode, action):
    user = User(action)
    async with Proxy(server, tmp_path).client(mode, elicitation_callback=user) as client:
        try:
            await client.read_resource("https://c.example/")
        except MCPError:
            assert action == "decline"
    assert len(user.asked) == 1 and "c.example" in user.asked[0]
    assert len(server.asked) == (action == "accept")


async def test_secrets_are_taken_out_of_meta(server, tmp_path, mode):
    backend = Backend("work")
    backend.result["_meta"] = backend.tools["work"]["_meta"] = META
    tools = {"work": {"returns": "html"}}
    async with Proxy(backend.server, tmp_path, mode="allow_all", tools=tools).client(
        mode
    ) as client:
        results = [await client.call_tool("work", {}), *(await client.list_tools()).tools]
    async with Proxy(server, tmp_path).client(mode) as client:
        results += [await client.read_resource("file://a"), await client.get_prompt("p", {})]
    for result in results:
        assert result.meta["debug"].startswith("sent [REDACTED")
        assert result.meta["password"].startswith("[REDACTED")
        assert result.meta["page"] == META["page"]
