"""The real Claude Code, Codex CLI and Gemini CLI behind the hook. `nox -s clients` runs these.

Each is a pinned copy that nox has installed. It gets an empty environment, a temporary home and a
dummy key, in a network namespace with nothing but loopback, where a scripted model answers it.
"""

import os
import socket
from pathlib import Path

import pytest

from tests.clients.clients import CLIENTS

_SYSTEM_SETTINGS = ("/etc/claude-code", "/etc/codex", "/etc/gemini-cli")


@pytest.fixture(scope="session")
def programs():
    if not (folder := os.environ.get("AGENTGUARD_TEST_CLIENTS")):
        pytest.skip("needs the coding agents: run `nox -s clients`")
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "the agents may run only where there is nothing but loopback"
    found = list(filter(os.path.exists, _SYSTEM_SETTINGS))
    assert not found, f"the agents would read this machine's settings in {found}"
    return Path(folder, "node_modules/.bin")


@pytest.fixture(params=CLIENTS)
def client(request, programs, tmp_path):
    client = CLIENTS[request.param](programs / request.param, tmp_path.resolve())
    yield client
    client.close()
