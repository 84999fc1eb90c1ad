import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.importorskip("cryptography")
pytest.importorskip("keyring")

from tests.channel.folder_keyring import FolderKeyring
from tests.channel.support import Host


@pytest.fixture(autouse=True)
def vault(tmp_path_factory, monkeypatch):
    """The folder that stands in for the OS keyring, here and in child processes."""
    folder = tmp_path_factory.mktemp("keyring")
    monkeypatch.setenv("TEST_KEYRING", str(folder))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "folder_keyring.FolderKeyring")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    monkeypatch.setattr("keyring.core._keyring_backend", FolderKeyring())
    return folder


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths can be too long.
        yield Path(folder, "gate.sock")


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Host(tmp_path, *args, **options))


@pytest.fixture
def host(start):
    return start()
