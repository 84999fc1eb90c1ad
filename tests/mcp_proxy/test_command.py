"""`agentguard mcp` as a process, in front of a URL or a command."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest
import uvicorn
from click.testing import CliRunner
from mcp import Client, MCPError
from starlette.responses import PlainTextResponse

from agentguard.approval import Answer, Approvals
from agentguard.cli import main
from agentguard.store import open_store
from tests.mcp_proxy.rig import Backend, User, proxied, text, until
from tests.support import GITHUB_TOKEN

pytestmark = pytest.mark.anyio


@pytest.fixture
async def site():
    """A backend on HTTP, with its `url` and the `headers` that it has been sent."""
    backend = Backend("cat", "send")
    path = {"type": "string", "x-mcp-header": "Path"}
    backend.tools["cat"]["inputSchema"] = {"type": "object", "properties": {"path": path}}
    inner, backend.headers = backend.server.streamable_http_app(), []
    backend.refusal = lambda headers: None

    async def app(scope, receive, send):
        backend.headers += scope.get("headers", ())
        status = scope["type"] == "http" and backend.refusal(dict(scope["headers"]))
        await (PlainTextResponse("No", status) if status else inner)(scope, receive, send)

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


async def test_a_session_that_the_server_has_forgotten_is_replaced(site, tmp_path):
    def sessions():
        return {value for name, value in site.headers if name == b"mcp-session-id"}

    async with Client(proxied(tmp_path, 'allow = ["send"]', site.url), mode="legacy") as client:
        for count in (1, 2, 3):
            results = await asyncio.gather(*(client.call_tool("send", {}) for _ in range(3)))
            assert [text(result) for result in results] == ["done"] * 3
            assert (len(sessions()), len(site.calls)) == (count, 3 * count)
            lost = sessions()
            site.refusal = lambda sent, lost=lost: sent.get(b"mcp-session-id") in lost and 404


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "401 Unauthorized.*--header"), (404, "404"), (503, "503")]
)
async def test_a_status_is_named_and_the_proxy_goes_on(site, tmp_path, mode, status, advice):
    command = proxied(tmp_path, 'allow = ["send"]', site.url)
    async with Client(command, mode=mode, cache=None) as client:
        site.refusal = lambda sent: status
        with pytest.raises(MCPError, match=advice):
            await client.list_tools()
        assert str(status) in text(await client.call_tool("send", {}))
        site.refusal = lambda sent: None
        assert text(await client.call_tool("send", {})) == "done"


def test_no_secret_of_the_servers_reaches_the_clients_log(tmp_path):
    line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
    begin, end = (f"-----{word} PRIVATE KEY-----\n" for word in ("BEGIN", "END"))
    pieces = ["using " + GITHUB_TOKEN[:9], GITHUB_TOKEN[9:] + "\n", begin, *[line + "\n"] * 3, end]
    script = (
        f"import os, time\nprint({GITHUB_TOKEN!r}, flush=True)\n"
        f"for piece in {[*pieces, 'bound value é, last words']!a}:\n"
        "    os.write(2, piece.encode())\n    time.sleep(0.05)"
    )
    (tmp_path / "server.py").write_text(script)
    policy = 'secrets.key = { source = "env:KEY", tools = ["send"] }'
    command = proxied(tmp_path, policy, "--", sys.executable, tmp_path / "server.py")
    words, pipes = [command.command, *command.args], dict.fromkeys(("stdin", "stderr"), -1)
    with subprocess.Popen(words, env={"KEY": "bound value"}, **pipes) as process:
        log = process.stderr.read().decode()
    assert "using [REDACTED:" in log and "{{secret:key}} é, last words" in log
    assert not any(part in log for part in (GITHUB_TOKEN[:9], GITHUB_TOKEN[-9:], line))
