import pytest

from tests.checkpoints.support import Workspace


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state" / "agentguard" / ".checkpoints"


@pytest.fixture
def space(tmp_path):
    space = Workspace(tmp_path / "project")
    space.write({"a.txt": "one\n", "src/b.py": "two\n", "src/deep/c.py": "three\n"})
    return space


@pytest.fixture
def repository(space):
    space.sh("git init -q -b main . && git add -A && git commit -qm first")
    return space
