"""Who may issue a pairing, where its secret is kept, and how it ends."""

import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import keyring.backends.fail
import keyring.backends.null
import pytest

from agentguard import Blocked, guarded
from agentguard.channel import Client, Operator, connection, pairings
from agentguard.core.errors import StoreError
from tests.channel.support import fails, until


def test_an_agent_cannot_use_the_operators_routes(host):
    agent = Operator(host.pair(scopes=["echo"]))
    wider = host.folder / "wider.json"
    for attempt in (
        lambda: agent.pair(wider, agent="helper", scopes=["*"]),
        lambda: agent.revoke("helper"),
        agent.list,
    ):
        with fails("route"):
            attempt()
    assert [p["scopes"] for p in host.operator.list()] == [["echo"]]
    assert not wider.exists()
    assert len(host.found(rule="channel.route", agent="helper")) == 3


def test_the_operator_file_calls_no_tool(host):
    with fails("route"):
        Client(host.operator_file).call("echo", {"text": "hi"})
    assert host.ran == []


@pytest.mark.parametrize("reloaded", [False, True])
def test_hosted_tools_cannot_touch_connection_files(start, tmp_path, reloaded):
    @guarded(reads="path")
    def read(path: str):
        return Path(path).read_text()

    @guarded(writes="path")
    def write(path: str):
        Path(path).write_text("")

    host = start(read, write, secret_in="file")
    client = host.client()
    host.pair("other", secret_in="file")
    if reloaded:
        host.gate.reload()
    (tmp_path / "notes.json").write_text("{}")
    (tmp_path / "link").symlink_to("other.json")
    assert client.call("read", {"path": "notes.json"}) == "{}"
    for tool in ("read", "write"):
        for path in ("operator.json", "other.json", "link"):
            with pytest.raises(Blocked):
                client.call(tool, {"path": path})


def test_the_secret_is_in_the_keyring_unless_the_operator_says_otherwise(host, vault):
    wrapped, plain = host.pair("wrapped"), host.pair("plain", secret_in="file")
    kept = {entry.read_text() for entry in vault.iterdir()}
    for file, in_keyring in ((wrapped, True), (plain, False)):
        secret = connection.load(file)[1].hex()
        assert (secret in kept, secret not in file.read_text()) == (in_keyring, in_keyring)
        assert secret not in repr(connection.load(file)[0])
        assert file.stat().st_mode & 0o777 == 0o600
        assert Client(file).call("echo", {"text": "hi"}) == "hi"


def test_a_secret_file_that_others_can_read_is_refused(host):
    file = host.pair(secret_in="file")
    file.chmod(0o640)
    with fails("connection_file", "chmod 600"):
        Client(file)


@pytest.mark.parametrize("backend", [keyring.backends.fail, keyring.backends.null])
def test_without_a_keyring_nothing_falls_back_to_a_file(host, monkeypatch, backend):
    monkeypatch.setattr("keyring.core._keyring_backend", backend.Keyring())
    with fails("keyring", "--secret-in file"):
        host.pair()
    assert not (host.folder / "helper.json").exists()
    assert host.operator.list() == []


def test_pairing_replaces_only_a_connection_file(host, vault):
    notes = host.folder / "notes.json"
    notes.write_text('{"keep": 1}')
    for target in (notes, host.operator_file, host.folder, host.folder / "no" / "folder.json"):
        with fails("connection_file"):
            host.operator.pair(target, agent="helper", scopes=["*"])
    assert (notes.read_text(), host.operator.list()) == ('{"keep": 1}', [])
    host.pair()
    assert host.client().call("echo", {"text": "hi"}) == "hi"
    assert len(list(vault.iterdir())) == 2


@pytest.mark.parametrize("change", [{"version": 2}, {"address": 0}, {"secret": "ab" * 47}])
def test_a_damaged_connection_file_is_named_without_its_secret(host, change):
    file = host.pair(secret_in="file")
    settings = json.loads(file.read_text()) | change
    file.write_text(json.dumps(settings))
    with fails("connection_file", next(iter(change))) as caught:
        Client(file)
    assert settings["secret"][:12] not in str(caught.value)


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"scopes": ["ecoh"]}, "Did you mean `echo`"),
        ({"scopes": ["[e,f]*"]}, "not a tool's name"),
        ({"scopes": []}, "scopes"),
        ({"scopes": "echo"}, "scopes"),
        ({"seconds": 0}, "seconds"),
        ({"seconds": 1e12}, "seconds"),
        ({"agent": ""}, "agent"),
    ],
)
def test_bad_terms_issue_nothing(host, terms, said):
    with fails("bad_request", said):
        host.pair(**terms)
    assert host.operator.list() == []


def test_revoking_by_id_or_agent_spares_the_others(host):
    first, second, third, other = (host.client(n) for n in ("a", "a", "a", "b"))
    assert len(host.operator.revoke(host.operator.list()[0]["id"])) == 1
    with fails("unpaired"):
        first.call("echo", {"text": "no"})
    second.call("echo", {"text": "second"})
    assert len(host.operator.revoke("a")) == 2
    with fails("unpaired"):
        third.call("echo", {"text": "no"})
    other.call("echo", {"text": "other"})
    assert host.ran == ["second", "other"]
    assert len(host.found(outcome="revoked", agent="a")) == 3
    with fails("bad_request", "No live pairing"):
        host.operator.revoke("a")


def test_a_restart_needs_a_new_pairing(start, socket_path, vault):
    host = start(socket=socket_path)
    assert socket_path.stat().st_mode & 0o777 == 0o600
    client = host.client(secret_in="file")
    host.stop()
    assert not any([socket_path.exists(), host.operator_file.exists(), *vault.iterdir()])
    with fails("unreachable"):
        client.call("echo", {"text": "no"})
    host = start(socket=socket_path)
    with fails("wrong_server", "pair again"):
        client.call("echo", {"text": "no"})
    host.client().call("echo", {"text": "yes"})
    assert host.ran == ["yes"]


def test_a_server_takes_over_only_an_abandoned_socket(start, socket_path, tmp_path):
    with socket.socket(socket.AF_UNIX) as crashed:
        crashed.bind(str(socket_path))
    host = start(socket=socket_path)
    notes = socket_path.with_name("notes")
    notes.write_text("keep")
    second = {"operator": tmp_path / "second.json"}
    for options in ({}, {**second, "socket": socket_path}, {**second, "socket": notes}):
        with fails("listen"):
            start(**options)
    with fails("listen", "its own with --operator"):
        start()
    assert notes.read_text() == "keep"
    assert host.client().call("echo", {"text": "hi"}) == "hi"


@pytest.mark.parametrize("end", ["revoke", "expire", "shutdown", "timeout"])
def test_an_async_tool_in_flight_is_cancelled(start, end, monkeypatch):
    started, cancelled = threading.Event(), threading.Event()

    async def linger():
        started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.set()
            raise

    host = start(linger)
    file = host.pair(seconds=600)
    client = Client(file, timeout=3 if end == "timeout" else 30)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.call, "linger")
        until(started.is_set)
        if end == "revoke":
            host.operator.revoke("helper")
        elif end == "expire":
            monkeypatch.setattr(pairings, "time", SimpleNamespace(time=lambda: time.time() + 601))
            assert host.operator.list() == []
        elif end == "shutdown":
            host.stop()
        with fails("unconfirmed" if end == "timeout" else "aborted"):
            call.result()
    until(cancelled.is_set)
    until(lambda: host.found(kind="result", outcome="cancelled"))
    if end == "expire":
        assert host.found(outcome="expired", agent="helper")
        with fails("unpaired"):
            client.call("echo", {"text": "late"})


def test_revocation_does_not_wait_for_a_sync_tool_and_withholds_its_result(start):
    started, release = threading.Event(), threading.Event()

    def grind():
        started.set()
        release.wait(60)
        return "too late"

    host = start(grind)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(host.client().call, "grind")
        until(started.is_set)
        assert host.client("other").call("echo", {"text": "hi"}) == "hi"
        host.operator.revoke("helper")
        with fails("aborted"):
            call.result()
    release.set()
    [event] = until(lambda: host.found(kind="result", tool="grind"))
    assert event["outcome"] in ("withheld", "cancelled")


def test_a_pairing_expires_by_itself(host):
    host.pair(seconds=0.1)
    until(lambda: host.found(outcome="expired", agent="helper"))


def test_a_pairings_secret_is_kept_as_the_operators_is(start, vault):
    host = start(secret_in="file")
    assert "secret" in json.loads(host.pair().read_text())
    assert not any(vault.iterdir())
    assert "secret" not in json.loads(host.pair(secret_in="keyring").read_text())


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_a_senseless_timeout_is_refused(host, timeout):
    with pytest.raises(ValueError, match="timeout"):
        Client(host.pair(), timeout=timeout)


def test_revocation_needs_no_store(start, monkeypatch):
    def down(*arguments):
        raise StoreError("the store is down")

    host = start()
    clients = [host.client(), host.client()]
    for method in ("get", "items", "swap", "revision"):
        monkeypatch.setattr(host.gate.store, method, down)
    assert len(host.operator.revoke("helper")) == 2
    for client in clients:
        with fails("unpaired"):
            client.call("echo", {"text": "no"})
    with pytest.raises(Blocked, match="the store is down"):
        host.client("later").call("echo", {"text": "no"})
