import os

import pytest

from agentguard.runner.tools import guarded_tools
from tests.support import make_gate


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def tools_for(project, request):
    """The tools under a policy that allows all that is within its boundaries."""

    def make(resolver=None, **keys):
        make.gate = make_gate(project, **{"mode": "allow_all", **keys})
        request.addfinalizer(make.gate.stop)  # Or its sandbox would last until pytest ends.
        return guarded_tools(make.gate, resolver=resolver)

    return make


@pytest.fixture
def tools(tools_for):
    return tools_for()


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """No key, proxy or log of the user's takes part."""
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_PROXY")) or name.startswith("OPENAI_BASE"):
            monkeypatch.delenv(name)
    for name in ("STORE", "CENTRAL_POLICY", "AUDIT_KEY"):
        monkeypatch.delenv(f"AGENTGUARD_{name}", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
