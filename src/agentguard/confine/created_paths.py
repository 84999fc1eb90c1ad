"""Read-only paths that do not exist yet, and so cannot be mounted.

A repository's missing hooks folder gets a stand-in for as long as the command runs, and so does
the store's write-ahead log. Whatever else appears under a read-only name is renamed afterwards,
so that it has no effect and nothing is lost.
"""

from __future__ import annotations

import fcntl
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from agentguard.confine.layout import LayoutBuilder
from agentguard.confine.scan import ProtectedPath
from agentguard.confine.system import held
from agentguard.core.text import quoted
from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.resolve import within

_STAND_IN_MODE = 0o1700  # by the sticky bit, any run knows a stand-in, also one left by a crash
_MAX_CONFIG = 64 * 1024
_INERT_GIT_KEYS = {
    "core": "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks autocrlf"
    " eol quotepath precomposeunicode sparsecheckout sparsecheckoutcone",
    "extensions": "objectformat refstorage",
    "user": "name email",
    "remote": "url pushurl fetch tagopt promisor partialclonefilter",
    "branch": "remote merge rebase",
    "pull": "rebase ff",
    "push": "default autosetupremote",
    "gc": "auto",
    "init": "defaultbranch",
    "commit": "gpgsign",
}


def scan_before(
    builder: LayoutBuilder, store: str | None, stack: ExitStack
) -> dict[str, ProtectedPath]:
    """The protected paths, with stand-ins that last until `stack` is closed."""
    own = list(builder.paths.protected_files)
    if store and within(store := os.path.realpath(store), builder.writable):
        # SQLite would replay either of these into the store. Empty, it ignores them.
        own.append(f"{store}-journal")
        with suppress(OSError):
            _stand_in(f"{store}-wal", stat.S_IFREG, stack)
    for path in own:
        # The guard is about to make this file, and a command must not get there first.
        if within(path, builder.writable) and not os.path.lexists(path):
            with suppress(OSError), _held(os.path.dirname(path)) as folder:
                if builder.paths.access(path) == "read":
                    os.mknod(f"{folder}/{os.path.basename(path)}", stat.S_IFREG | 0o600)
    found, repositories = builder.scanner.scan()
    for hooks in (
        f"{repository}/hooks" for repository in filter(None, (*repositories, builder.git_dir))
    ):
        with suppress(OSError):
            outside = os.path.dirname(hooks) == builder.git_dir
            protected = outside or builder.paths.access(f"{hooks}/pre-commit") == "read"
            if protected and _stand_in(hooks, stat.S_IFDIR, stack):
                found[hooks] = ProtectedPath("folder", "read", "write")
    return found


def _stand_in(path: str, kind: int, stack: ExitStack) -> bool:
    """Keep an empty file or folder at `path`, unless a real one is there."""
    with suppress(FileNotFoundError):
        if os.lstat(path).st_mode != kind | _STAND_IN_MODE:
            return False
    name = os.path.basename(path)
    with _held(os.path.dirname(path)) as above:
        folder = os.open(above, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, folder)
    # Removing it would undo the mount in every other sandbox, so only the last to leave may.
    for _ in range(1000):
        with suppress(BlockingIOError):
            fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
            break
        time.sleep(0.001)
    with suppress(FileExistsError):
        make = os.mkdir if kind == stat.S_IFDIR else os.mknod
        make(name, _STAND_IN_MODE, dir_fd=folder)

    @stack.callback
    def remove() -> None:
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if kind == stat.S_IFDIR:
                os.rmdir(name, dir_fd=folder)
            elif not os.lstat(name, dir_fd=folder).st_size:
                os.unlink(name, dir_fd=folder)

    return True


class CreatedPathCleaner:
    """Made before a command starts, to undo afterwards what no mount could prevent."""

    def __init__(self, builder: LayoutBuilder, before: Mapping[str, ProtectedPath]) -> None:
        self._builder, self._before = builder, before
        self._bare = {path: _stamp(path) for path in _bare_settings(builder)}
        inside = {path: entry for path, entry in before.items() if entry.around == "write"}
        self._links = {
            path: _target(path) for path, entry in inside.items() if entry.kind == "link"
        }
        known = (path for path, entry in inside.items() if entry.access == "read")
        self._stamps = {stamp: path for path in known if (stamp := _stamp(path))}

    def clean(self) -> list[str]:
        """Says what was done."""
        return _undo(self.planted(), self._links, self._builder.paths.root)

    def planted(self) -> list[str]:
        before, after = self._before, _scan_after(self._builder, self._before)
        changed = [link for link, target in self._links.items() if _target(link) != target]
        created = [
            path
            for path, entry in after.items()
            if path not in before or before[path].kind == "socket"
            if entry.around == "write" and not self._moved_along(path, entry)
            if _matters(self._builder, path, entry)
        ]
        bare = (p for p in _bare_settings(self._builder) if _stamp(p) != self._bare.get(p))
        active = (path for path in bare if _is_active(path, self._builder))
        return [*created, *_hidden_repositories(before, after), *active, *changed]

    def _moved_along(self, path: str, entry: ProtectedPath) -> bool:
        """Untouched, in a folder that was renamed: from outside, or through Landlock's gap."""
        stamp = _stamp(path) if entry.kind != "link" else None
        old = self._stamps.get(stamp) if stamp else None
        return old is not None and os.path.basename(old) == os.path.basename(path)


def _bare_settings(builder: LayoutBuilder) -> Iterator[str]:
    """No name marks a bare repository, yet git obeys these as soon as it is run inside one."""
    for folder in builder.scanner.bare_repositories():
        for name in ("config", "config.worktree", "commondir", "hooks"):
            if os.path.lexists(path := f"{folder}/{name}"):
                yield path


def _is_active(path: str, builder: LayoutBuilder) -> bool:
    """Whether a bare repository's file may make git run something. An exception lifts this."""
    folder, name = os.path.split(path)
    if (
        builder.paths.access(f"{folder}/.git/{name}/{'x' * (name == 'hooks')}".rstrip("/"))
        != "read"
    ):
        return False
    with suppress(OSError, ValueError):
        if name == "hooks" and not os.path.islink(path):
            return not _inert(path, ())
        if name == "config" and os.lstat(path).st_nlink == 1:
            text = read_regular(path, _MAX_CONFIG).decode()
            return len(text.encode()) == _MAX_CONFIG or not _inert_config(text)
    return True


def _stamp(path: str) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_dev, status.st_ino, status.st_ctime_ns
    return None


def _undo(paths: Iterable[str], links: Mapping[str, str | None], workspace: str) -> list[str]:
    notes = []
    for path in paths:
        shown = quoted(os.path.relpath(path, workspace))
        try:
            aside = _set_aside(path, links.get(path))
        except OSError as error:
            done = f"That could not be undone ({error.strerror}): tell the operator"
        else:
            done = f"What was put there is now {quoted(aside)}" if aside else "It has been restored"
        notes.append(
            f"{shown} is read-only by policy, and was written while the command ran. {done}."
        )
    return notes


def _hidden_repositories(
    before: Mapping[str, ProtectedPath], after: Mapping[str, ProtectedPath]
) -> Iterator[str]:
    """In a new hidden folder nothing counts as read-only, yet git outside would look there."""
    for path, entry in after.items():
        if path not in before and entry == ("folder", "none", "write"):
            for folder, folders, files in os.walk(path):
                if ".git" in folders or ".git" in files:
                    folders[:] = [name for name in folders if name != ".git"]
                    yield f"{folder}/.git"


def _scan_after(
    builder: LayoutBuilder, before: Mapping[str, ProtectedPath]
) -> dict[str, ProtectedPath]:
    """Reopens folders that the command has closed to listing, as git still runs hooks in them."""
    tried = {path for path, entry in before.items() if entry.kind == "unlisted"}
    while True:
        after, _ = builder.scanner.scan()
        closed = {path for path, entry in after.items() if entry.kind == "unlisted"} - tried
        if not closed:
            return after
        tried |= closed
        for path in closed:
            with suppress(OSError), _held(path) as folder:
                if within(path, builder.writable):
                    os.chmod(folder, os.stat(folder).st_mode | stat.S_IRUSR | stat.S_IXUSR)


def _matters(builder: LayoutBuilder, path: str, entry: ProtectedPath) -> bool:
    if path.startswith(builder.paths.protected_files):
        return entry.kind == "link"  # The guard itself adds rotated logs and locks meanwhile.
    if entry.access != "read" or builder.is_exposed(path):
        return False  # A new secret is hidden from now on, and a new name might expose it.
    try:
        return entry.kind == "link" or not _inert(path, builder.writable)
    except (OSError, ValueError):
        return os.path.lexists(path)


def _inert(path: str, writable: Iterable[str]) -> bool:
    """What `git init`, `git clone` and `git worktree add` write, none of which runs anything."""
    folder, name = os.path.split(path)
    if os.path.isdir(path):
        return all(name == "hooks" and entry.endswith(".sample") for entry in os.listdir(path))
    if not os.path.isfile(path) or "/.git/" not in f"{path}/":
        return False
    if os.stat(path).st_nlink > 1:  # The next command could change it by its other name.
        return False
    with open(path, encoding="utf-8", newline="") as file:
        text = file.read(_MAX_CONFIG)
    if name == "commondir":
        return text == "../..\n" and re.search(r"/\.git/worktrees/[^/]+\Z", folder) is not None
    if name == ".git":
        target = re.fullmatch(r"gitdir: (/.*/\.git/worktrees/[^/\n]+)\n", text)
        return bool(
            target
            and os.path.realpath(target[1]) == target[1]
            and within(target[1], writable)
            and os.path.isfile(f"{target[1]}/commondir")
        )
    return name == "config" and len(text) < _MAX_CONFIG and _inert_config(text)


def _inert_config(text: str) -> bool:
    keys: list[str] = []
    for line in filter(None, text.split("\n")):
        if section := re.fullmatch(r'\[([a-z]+)(?: "[^"\\]*")?\]', line):
            keys = _INERT_GIT_KEYS.get(section[1], "").split()
            continue
        setting = re.fullmatch(r"\t([A-Za-z]+) = ([^\\\r]*)", line)
        if not setting or setting[1].lower() not in keys or "::" in setting[2]:
            return False
    return True


def _target(link: str) -> str | None:
    with suppress(OSError):
        return os.readlink(link)
    return None


def _set_aside(path: str, link: str | None) -> str | None:
    """Rename what is at `path`, and put back the link that was there."""
    name, aside = os.path.basename(path), None
    with _held(os.path.dirname(path)) as folder, ExitStack() as stack:
        if not os.access(folder, os.W_OK):
            mode = os.stat(folder).st_mode
            os.chmod(folder, mode | stat.S_IWUSR)
            stack.callback(os.chmod, folder, mode)
        if os.path.lexists(f"{folder}/{name}"):
            names = (f"{name[:60]}.blocked{number or ''}" for number in count())
            aside = next(new for new in names if not os.path.lexists(f"{folder}/{new}"))
            os.rename(f"{folder}/{name}", f"{folder}/{aside}")
        if link is not None:
            os.symlink(link, f"{folder}/{name}")
    return aside


@contextmanager
def _held(folder: str) -> Iterator[str]:
    """A name for `folder` that another command cannot redirect with a link."""
    with held(folder) as descriptor:
        yield f"/proc/self/fd/{descriptor}"
