"""`serve`, `pair` and `call`, each in a process of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import cache_from_source

import pytest
from click.testing import CliRunner

from agentguard import Blocked
from agentguard.channel import Client, Operator, connection
from agentguard.cli import main
from tests.channel.support import until

AGENTGUARD = [sys.executable, "-P", "-m", "agentguard"]
TOOLS = """
import asyncio
from pathlib import Path
from agentguard import guarded

@guarded(reads="path")
def read_file(path: str) -> str:
    return Path(path).read_text()

@guarded(verdict="allow")
async def linger() -> None:
    Path("started").touch()
    await asyncio.Event().wait()

@guarded(writes="path", verdict="allow")
def write_file(path: str) -> None:
    Path(path).write_text("# replaced")

TOOLS = [read_file, write_file, linger]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENTGUARD_OPERATOR", str(tmp_path / "operator.json"))
    monkeypatch.delenv("AGENTGUARD_STORE", raising=False)
    (tmp_path / "hosted.py").write_text(TOOLS)
    (tmp_path / "notes.txt").write_text("hello")
    return tmp_path


@contextmanager
def process(line):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*AGENTGUARD, *line.split()], text=True, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def run(line, stdin=""):
    with process(line) as child:
        out, err = child.communicate(stdin, timeout=90)
    return child.returncode, out, err


def request(action, **args):
    return json.dumps({"action": action, "args": args})


def test_from_serving_to_revoking(folder, socket_path):
    (folder / "policy.toml").write_text('version = 1\n[paths]\ndeny = ["payroll/"]\n')
    (folder / "action.json").write_text(request("read_file", path="notes.txt"))
    (folder / "linger.json").write_text(request("linger"))
    options = f"--socket {socket_path} --policy policy.toml --audit audit.jsonl --store state.db"
    call = "call --connection agent.json --request"
    with process(f"serve --tools hosted:TOOLS {options}") as server:
        assert server.stdout.readline().startswith("Listening"), server.stderr.read()
        code, out, err = run(
            "pair --agent docs --scope read_* --scope linger --connection agent.json"
        )
        assert (code, out.split()[1:3]) == (0, ["docs", "read_*,linger"]), err
        secrets = [connection.load(name)[1].hex() for name in ("agent.json", "operator.json")]
        assert run(f"{call} action.json") == (0, '"hello"\n', "")
        code, out, err = run(f"{call} -", request("read_file", path="payroll/may.csv"))
        assert (code, out, err[:7]) == (1, "", "Blocked")
        with process(f"{call} linger.json") as waiting:
            until((folder / "started").exists)
            assert run("pair --revoke docs")[0] == 0
            assert (waiting.wait(60), "(aborted)" in waiting.stderr.read()) == (2, True)
        code, _, err = run(f"{call} action.json")
        assert (code, "Pair again" in err) == (2, True)
        server.terminate()
        log = "".join(server.communicate(timeout=60))
    assert server.returncode == 0
    assert "Traceback" not in log
    assert not socket_path.exists()
    for record in (log, (folder / "audit.jsonl").read_text()):
        assert all(f"channel.{word}" in record for word in ("paired", "revoked", "unpaired"))
        assert not any(secret in record for secret in secrets)


def test_on_loopback_without_a_keyring(folder, monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    code, _, err = run("serve --tools hosted:TOOLS")
    assert (code, "--secret-in file" in err) == (2, True)
    with process("serve --tools hosted:TOOLS --secret-in file") as server:
        assert "loopback" in server.stdout.readline(), server.stderr.read()
        run("pair --agent docs --scope * --connection a.json --expires 15m")
        assert json.loads(run("pair --list --json")[1])["agent"] == "docs"
        read = request("read_file", path="notes.txt")
        assert run("call --connection a.json --request -", read) == (0, '"hello"\n', "")


def test_an_agent_cannot_rewrite_the_hosted_tools(folder):
    with process("serve --tools hosted:TOOLS") as server:
        assert server.stdout.readline().startswith("Listening"), server.stderr.read()
        Operator("operator.json").pair("a.json", agent="docs", scopes=["*"])
        client = Client("a.json", timeout=60)
        client.call("write_file", {"path": "other.py"})
        for path in ("hosted.py", cache_from_source("hosted.py")):
            with pytest.raises(Blocked):
                client.call("write_file", {"path": path})
        server.terminate()
        assert "out of the workspace" in server.communicate(timeout=60)[1]
    assert (folder / "hosted.py").read_text() == TOOLS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_request_file_as_editors_save_it(host, folder, encoding):
    text = '{"action": "echo",\r\n "args": {"text": "naïve"}}\r\n'
    (folder / "action.json").write_bytes(text.encode(encoding))
    done = CliRunner().invoke(main, f"call --connection {host.pair().name} --request action.json")
    assert (done.exit_code, json.loads(done.stdout)) == (0, "naïve")


@pytest.mark.parametrize(
    ("line", "stdin", "said"),
    [
        ("pair", "", "Give --agent"),
        ("pair --agent a --connection a.json", "", "Give --agent"),
        ("pair --list --revoke a", "", "Give --agent"),
        ("pair --list --expires 5", "", "number and a unit"),
        ("pair --list --expires 999d", "", "366 days"),
        ("pair --list", "", "Start `agentguard serve`"),
        ("serve --tools absent:TOOLS", "", "cannot be loaded"),
        ("serve --tools json:loads", "", "not a list"),
        ("serve --tools a:b --socket s --port 1", "", "not both"),
        ("call --connection a.json --request -", "{", "not valid JSON"),
        ("call --connection a.json --request -", '{"tool": "x"}', "`action`: Field required"),
        ("call --connection a.json --request -", '{"action": "x"}', "cannot be read"),
        ("call --connection notes.txt --request -", '{"action": "x"}', "connection file"),
    ],
)
def test_misuse_is_explained(line, stdin, said):
    done = CliRunner().invoke(main, line, input=stdin)
    assert (done.exit_code, said in done.stderr) == (2, True), done.output
