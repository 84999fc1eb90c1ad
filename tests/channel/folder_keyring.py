"""A keyring in a test's own folder, which its child processes can share."""

import os
from pathlib import Path

from keyring.backend import KeyringBackend


class FolderKeyring(KeyringBackend):
    priority = 0

    def _file(self, service, username):
        return Path(os.environ["TEST_KEYRING"], f"{service}.{username}")

    def get_password(self, service, username):
        file = self._file(service, username)
        return file.read_text() if file.exists() else None

    def set_password(self, service, username, password):
        self._file(service, username).write_text(password)

    def delete_password(self, service, username):
        self._file(service, username).unlink()
