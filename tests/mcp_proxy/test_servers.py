"""The shipped specs, against the real reference servers."""

import os
import shlex
import shutil
import subprocess
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from agentguard.core.calls import ARGUMENT_KEYS
from agentguard.mcp_proxy import servers
from tests.mcp_proxy.rig import Proxy, User, proxied, text
from tests.support import GITHUB_TOKEN

pytestmark = pytest.mark.anyio


def program(server):
    if not (found := shutil.which(f"mcp-server-{server}")):
        pytest.skip(f"needs mcp-server-{server} on PATH: .ci/run shows how to install it")
    return found


@asynccontextmanager
async def guarded(server, arguments, workspace, user, **keys):
    command = StdioServerParameters(command=program(server), args=arguments)
    with open(os.devnull, "w") as quiet:
        proxy = Proxy(
            stdio_client(command, quiet), workspace, known=servers.tools_of(server), **keys
        )
        async with proxy.client("auto", elicitation_callback=user) as client:
            await assert_specs_fit(client, server)
            yield client


async def assert_specs_fit(client, server):
    real, known = (await client.list_tools()).tools, servers.tools_of(server)
    assert {tool.name for tool in real} == known.keys()
    for tool in real:
        ours = known[tool.name]
        named = [name for key in ARGUMENT_KEYS for name in ours.spec.names(key)]
        named += [word.strip("{}") for word in (ours.command or "").split() if "{" in word]
        named += filter(None, [ours.revision, ours.excludes, ours.dry_run, *ours.moves])
        assert set(named) <= tool.input_schema.get("properties", {}).keys(), tool.name
        assert tool.annotations.read_only_hint == (not ours.spec.writes and not ours.command)


@pytest.fixture
def project(tmp_path):
    for name in ("a.txt", ".env", "secrets/plan.txt", "x/[s]ecrets/deep.txt", "new/ci/run.sh"):
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(f"text of {name}")
    (tmp_path / "outside.txt").write_text("outside")
    return tmp_path / "project"


async def test_filesystem_through_the_command(project, tmp_path):
    (project / "key.txt").write_text(GITHUB_TOKEN)
    (project / "link").symlink_to(tmp_path / "outside.txt")
    policy = 'workspace = "project"\ndeny = ["move_file"]'
    user = User()
    command = proxied(tmp_path, policy, "--", program("filesystem"), tmp_path)
    async with Client(command, elicitation_callback=user) as client:
        assert "move_file" not in str(await client.list_tools())
        assert text(await client.call_tool("read_text_file", {"path": "a.txt"})) == "text of a.txt"
        for path in (".env", "link", "../outside.txt"):
            result = await client.call_tool("read_multiple_files", {"paths": ["a.txt", path]})
            assert text(result).startswith("Blocked (path.")
        result = await client.call_tool("read_text_file", {"path": "key.txt"})
        assert GITHUB_TOKEN not in str(result) and "REDACTED" in text(result)
        edit = {"path": "a.txt", "edits": [{"oldText": "text", "newText": "new"}], "dryRun": True}
        assert "+new" in text(await client.call_tool("edit_file", edit))
        assert not user.asked and (project / "a.txt").read_text() == "text of a.txt"
        await client.call_tool("write_file", {"path": "b.txt", "content": "new"})
        assert "+new" in user.asked[0]
    assert (project / "b.txt").read_text() == "new"


async def test_filesystem_trees_and_moves(project, tmp_path):
    paths = {"deny": ["secrets/", "?s?ecrets/"], "read_only": ["tools/ci/*.sh"]}
    user, keys = User(), {"extends": "coding", "paths": paths}
    async with guarded("filesystem", [str(tmp_path)], project, user, **keys) as client:

        async def move(source, destination):
            arguments = {"source": source, "destination": destination}
            return not (await client.call_tool("move_file", arguments)).is_error

        for tool, more in [("directory_tree", {}), ("search_files", {"pattern": "**/*.txt"})]:
            found = text(await client.call_tool(tool, {"path": ".", **more}))
            assert "a.txt" in found and "plan.txt" not in found and "deep.txt" not in found
        assert await move("a.txt", "b.txt")
        assert not await move(".env", "c.txt")
        assert not await move("b.txt", "../b.txt")
        assert not await move("x", "y")
        assert not await move("new", "tools")
        assert not user.asked
        assert await move("new", "old")
    assert (project / "old/ci/run.sh").exists() and len(user.asked) == 1


async def test_git(project):
    def git(*words):
        return subprocess.run(["git", *words], cwd=project, check=True, capture_output=True).stdout

    program("git")
    git("init")
    git("add", "a.txt", ".env")
    git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "First")
    user, rules = User("decline"), {"allow": ["shell(git add *)"], "deny": ["shell(git reset *)"]}
    async with guarded("git", [], project, user, extends="coding", **rules) as client:

        async def call(tool, **arguments):
            return text(await client.call_tool(tool, {"repo_path": ".", **arguments}))

        assert "First" in await call("git_log")
        assert await call("git_show", revision="HEAD:a.txt") == "text of a.txt"
        for revision in ("HEAD:.env", ":0:.env"):
            assert (await call("git_show", revision=revision, implied=[])).startswith("Blocked")
        assert "outside" in await call("git_status", repo_path="..")
        assert (await call("git_add", files=["new", ".env"])).startswith("Blocked (path.")
        assert "staged successfully" in await call("git_add", files=["new"])
        assert "deny:shell(git reset *)" in await call("git_reset")
        assert not user.asked
        assert "refused" in await call("git_commit", message="a; b")
        assert "git commit -m 'a; b'" in user.asked[0]
    assert git("diff", "--cached", "--name-only") == b"new/ci/run.sh\n"


async def test_fetch(project):
    asked = []

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"a page")

    options = ["--ignore-robots-txt", "--allow-private-ips"]
    with HTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{site.server_port}"
            rule = {"verdict": "deny", "tool": "fetch", "when": {"url": {"glob": "*/closed"}}}
            async with guarded("fetch", options, project, User(), rules=[rule]) as client:
                assert "a page" in text(
                    await client.call_tool("fetch", {"url": f"{url}/a/../open"})
                )
                assert (await client.call_tool("fetch", {"url": f"{url}/a/../closed"})).is_error
        finally:
            site.shutdown()
    assert asked == ["/open"]


@pytest.mark.parametrize(
    ("command", "server"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem .", "filesystem"),
        ("npx.cmd @modelcontextprotocol/server-filesystem@2026.8.31", "filesystem"),
        ("/usr/bin/mcp-server-git --repository .", "git"),
        ("uvx mcp-server-fetch", "fetch"),
        ("python3.12 -m mcp_server_git", "git"),
        ("cmd /c npx -y @modelcontextprotocol/server-filesystem C:/work", "filesystem"),
        (r"'C:\Windows\System32\CMD.EXE' /d /s /C 'uvx mcp-server-git -r .'", "git"),
        (r"cmd /c 'C:\Program Files\uv\uvx.exe' mcp-server-fetch", "fetch"),
        ("cmd /c uvx mcp-server-git --help & other", None),
        ("cmd /c", None),
        ("cmd /c other uvx mcp-server-git", None),
        ("npx -y mcp-server-git", None),
        ("npx -y @modelcontextprotocol/server-filesystem@npm:other", None),
        ("npx -y other @modelcontextprotocol/server-filesystem", None),
        ("uvx mcp-server-github", None),
        ("uvx --from other mcp-server-git", None),
    ],
)
def test_a_server_is_recognised_by_its_command_alone(command, server):
    assert servers.recognised(shlex.split(command)) == server
