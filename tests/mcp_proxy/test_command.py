"""`agentguard mcp` as a process, in front of a URL or a command."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest
import uvicorn
from click.testing import CliRunner
from mcp import Client

from agentguard.approval import Answer, Approvals
from agentguard.cli import main
from agentguard.store import open_store
from tests.mcp_proxy.rig import Backend, User, proxied, text, until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def site():
    """A backend on HTTP, with its `url` and the `headers` that it has been sent."""
    backend = Backend("cat", "send")
    path = {"type": "string", "x-mcp-header": "Path"}
    backend.tools["cat"]["inputSchema"] = {"type": "object", "properties": {"path": path}}
    inner, backend.headers = backend.server.streamable_http_app(), []

    async def app(scope, receive, send):
        backend.headers += scope.get("headers", ())
        await inner(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        backend.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        serving = asyncio.create_task(server.serve([listener]))
        yield backend
        server.should_exit = True
        await serving


async def test_a_url(site, tmp_path, mode):
    store, audit, user = tmp_path / "state.db", tmp_path / "audit.jsonl", User("decline")
    options = ["--header", "X-Key: ${KEY}", "--store", store, "--ask", "store", "--audit", audit]
    command = proxied(tmp_path, 'tools.cat.reads = "path"', *options, site.url, KEY="k1")
    async with Client(command, mode=mode, elicitation_callback=user) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        assert text(await client.call_tool("cat", {"path": "a"})) == "done"
        assert (await client.call_tool("cat", {"path": "policy.toml/../.env"})).is_error
        call = asyncio.create_task(client.call_tool("send", {}))
        approvals = Approvals(open_store(store))
        [request] = await until(approvals.pending)
        approvals.answer(request.id, Answer.ONCE)
        assert text(await call) == "done"
    assert site.calls == [{"path": f"{tmp_path}/a"}, {}] and not user.asked
    assert (b"x-key", b"k1") in site.headers
    assert ((b"mcp-param-path", f"{tmp_path}/a".encode()) in site.headers) == (mode == "auto")
    outcomes = [json.loads(line)["outcome"] for line in audit.read_text().splitlines()]
    assert outcomes == ["allowed", "ok", "blocked", "approved", "ok"]


def test_it_ends_with_its_server_which_sees_none_of_the_gates_secrets(tmp_path):
    script = (
        "import json, os\n"
        "print(json.dumps({'jsonrpc': '2.0', 'id': 1, 'result': {}}))\n"
        "print(json.dumps({'jsonrpc': '2.0', 'method': 'x', 'params': {'names': [*os.environ]}}))"
    )
    policy = 'secrets.key = { source = "env:KEY", tools = ["send"] }'
    command = proxied(tmp_path, policy, "--", sys.executable, "-c", script)
    environment = {"KEY": "a", "AGENTGUARD_AUDIT_KEY": "b", "FOR_SERVER": "c"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([command.command, *command.args], env=environment, **pipes) as process:
        assert process.wait(60) == 2
        assert b"has ended" in process.stderr.read()
        # The answer to a request that nobody made is dropped.
        [line] = process.stdout.readlines()
    assert environment.keys() & json.loads(line)["params"]["names"] == {"FOR_SERVER"}


def test_bad_input_is_answered_and_a_lost_url_is_reported(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        command = proxied(tmp_path, "", f"http://127.0.0.1:{closed.getsockname()[1]}/mcp")
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([command.command, *command.args], bufsize=0, **pipes) as process:
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            for message, code in [([call], -32700), (call, -32602)]:
                process.stdin.write(json.dumps(message).encode() + b"\r\n\n")
                assert json.loads(process.stdout.readline())["error"]["code"] == code
            process.stdin.write(b'{"jsonrpc": "2.0", "id": 2, "method": "ping"}\n')
            assert process.wait(60) == 2
            complaint = process.stderr.read()
    assert b"failed" in complaint and b"Traceback" not in complaint


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--policy", "missing.toml", "--", "server"], "cannot be read"),
        (["--", "./no-such-server"], "`./no-such-server` failed"),
        (["--ask", "store", "server"], "needs --store"),
        (["--header", "A: b", "server"], "goes with a URL"),
        (["--header", "A", "http://127.0.0.1/"], "NAME: VALUE"),
        (["--header", "A: ${NOT_SET_ANYWHERE}", "http://127.0.0.1/"], "is not set"),
        (["http://127.0.0.1/", "--policy", "a.toml"], "before the URL"),
    ],
)
def test_bad_options(words, cause):
    done = CliRunner().invoke(main, ["mcp", *words])
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


async def test_with_nobody_to_ask_it_names_the_store(site, tmp_path):
    async with Client(proxied(tmp_path, "", site.url)) as client:
        assert "start the proxy with --store" in text(await client.call_tool("send", {}))
    assert not site.calls
