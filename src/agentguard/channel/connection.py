"""The connection file: where the server is, who it is, and where the pairing's secret is kept."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import keyring
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentguard.channel.errors import ChannelError, problems
from agentguard.channel.wire import ID_SIZE, SECRET_SIZE, Pins
from agentguard.core.text import quoted

SERVICE = "agentguard-channel"
LOOPBACK = "127.0.0.1"
_MAX_FILE = 64 * 1024

Keeping: TypeAlias = Literal["keyring", "file"]
# A unix socket's path or a loopback port: there is no way to spell another host.
Address: TypeAlias = str | Annotated[int, Field(gt=0, lt=65536)]


class Connection(BaseModel):
    """What a connection file holds. Without `secret`, that is in the keyring under `pairing`."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, hide_input_in_errors=True)

    version: Literal[1] = 1
    address: Address
    pins: Pins
    pairing: str = Field(pattern=f"^[0-9a-f]{{{2 * ID_SIZE}}}$")
    secret: str | None = Field(default=None, pattern=f"^[0-9a-f]{{{2 * SECRET_SIZE}}}$", repr=False)


def load(path: str | os.PathLike[str]) -> tuple[Connection, bytes]:
    """A connection file and its secret."""
    connection, mode = _read(Path(path))
    if connection.secret is not None:
        _require_modes()
        if mode & 0o077:
            raise _unusable(path, "holds a secret, but others may open it. Run chmod 600 on it")
        return connection, bytes.fromhex(connection.secret)
    with _keyring():
        if secret := keyring.get_password(SERVICE, connection.pairing):
            return connection, bytes.fromhex(secret)
    raise _unusable(path, "has no secret in this user's keyring. Pair again")


def occupant(path: Path) -> Connection | None:
    """The connection that saving at `path` would replace. Raises if any other file is there."""
    vacant = not os.path.exists(path) or (path.is_file() and not path.stat().st_size)
    return None if vacant else _read(path)[0]


def save(path: Path, connection: Connection, secret: bytes, keeping: Keeping) -> None:
    """Write an owner-only connection file, in place of an earlier one but of no other file."""
    earlier = occupant(path)
    if keeping == "file":
        _require_modes()
        connection = connection.model_copy(update={"secret": secret.hex()})
    else:
        with _keyring():
            keyring.set_password(SERVICE, connection.pairing, secret.hex())
            if keyring.get_password(SERVICE, connection.pairing) != secret.hex():
                raise ValueError("it does not keep what it is given")
    try:
        _replace(path, connection.model_dump_json(indent=2, exclude_none=True) + "\n")
    except OSError as error:
        _forget(connection)
        raise _unusable(path, f"cannot be written: {error.strerror}") from error
    if earlier:
        _forget(earlier)


def remove(path: Path, pairing: str) -> None:
    """Delete the file and keyring entry of an ended pairing, if the file is still that one's."""
    with suppress(ChannelError, OSError):
        if (connection := _read(path)[0]).pairing == pairing:
            _forget(connection)
            path.unlink()


def _read(path: Path) -> tuple[Connection, int]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text, mode = file.read(_MAX_FILE), os.fstat(file.fileno()).st_mode
        return Connection.model_validate_json(text), mode
    except OSError as error:
        raise _unusable(path, f"cannot be read: {error.strerror}") from error
    except ValidationError as error:
        problem = f"is not a version 1 connection file ({problems(error)})"
        raise _unusable(path, problem) from None


def _replace(path: Path, text: str) -> None:
    # No draft under another name, which the gate would not protect; and a new file, since
    # someone may hold the old one open.
    path.unlink(missing_ok=True)
    created = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(created, "w", encoding="utf-8") as file:
        file.write(text)


def _forget(connection: Connection) -> None:
    if connection.secret is None:
        with suppress(ChannelError), _keyring():
            keyring.delete_password(SERVICE, connection.pairing)


@contextmanager
def _keyring() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Back ends raise their platform's own errors.
        raise ChannelError(
            "keyring",
            f"The OS keyring cannot be used ({type(error).__name__}). Unlock it, or keep the "
            "secret in an owner-only file with `--secret-in file`.",
        ) from error


def _require_modes() -> None:
    if os.name == "nt":
        raise ChannelError("connection_file", "On Windows the secret must be in the keyring.")


def _unusable(path: str | os.PathLike[str], problem: str) -> ChannelError:
    return ChannelError("connection_file", f"{quoted(os.fspath(path))} {problem}.")
