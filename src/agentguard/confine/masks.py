"""What a command finds in place of a hidden path, chosen so that git keeps working."""

from __future__ import annotations

import os
import stat
import struct
import tempfile
import time
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import count
from pathlib import Path

from agentguard.confine.layout import Layout
from agentguard.confine.system import held
from agentguard.guards.paths.npmrc import without_credentials
from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.repository import MAX_INDEX, Index, Repository, entries, repository_at
from agentguard.guards.paths.resolve import within

_SECOND = 1_000_000_000

GIT_CONFIG = b"[core]\n\tcheckStat = minimal\n\ttrustCtime = false\n"
"""With this, git takes a file of the same size and time as unchanged."""


class Masks:
    def __init__(self, layout: Layout, stack: ExitStack) -> None:
        self._layout, self._stack = layout, stack
        self._settled: set[tuple[str, int]] = set()
        self._indexes: dict[str, Index] = {}
        self._names = count()
        self.linkable: list[str] = []
        """The files that are masked by a device, and may as well be by a link."""
        self.lookalikes: list[str] = []
        """Those that git tracks, and are masked by a closed file of the same size and time."""
        self.npm_settings = b""
        """Those of the project's `.npmrc`, where it has to stay hidden."""

    def for_folder(self, path: str) -> str:
        """Its mode. Empty suits tools that walk the tree, but git would commit that as a loss."""
        excepted = any(inner.startswith(f"{path}/") for inner in self._layout.protected)
        return "0000" if not excepted and self._tracked_by(path, "/") else "0755"

    def for_file(self, path: str) -> str:
        """The file to mount over it, which cannot be opened there or holds nothing secret."""
        repository = self._tracked_by(path, "")
        if path in self._layout.filtered:
            with suppress(OSError), held(path) as file:
                content = read_regular(f"/proc/self/fd/{file}", follow=True)
                safe = without_credentials(content)
                # git would commit a copy that differs.
                if safe and (safe == content or not repository):
                    return self._made(safe, len(safe), os.fstat(file), 0o777)
                if within(self._layout.workspace, [os.path.dirname(path)]):
                    self.npm_settings += safe + b"\n" if safe else b""
        if not repository:
            if not _may_be_unignored(path):  # Else `git add -A` would take the link for the file.
                self.linkable.append(path)
            return "/dev/null"
        # A device in place of a tracked file would stop `git commit -a` and `git stash`.
        real = os.lstat(path)
        self.lookalikes.append(path)
        if (key := (repository.git_dir, real.st_mtime_ns // _SECOND)) not in self._settled:
            self._settled.add(key)
            self._settle_index(repository, key[1])
        return self._made(b"", real.st_size, real, stat.S_IXUSR)

    def for_worktree(self, file: str, folder: str) -> str:
        """A `.git` file, by which git sees that a worktree outside is still there."""
        content = os.fsencode(f"gitdir: {folder}\n")
        return self._made(content, len(content), os.lstat(file), 0o666)

    def _made(self, content: bytes, size: int, real: os.stat_result, modes: int) -> str:
        mask = Path(self._folder, str(next(self._names)))
        mask.write_bytes(content)
        os.truncate(mask, size)
        os.utime(mask, ns=(real.st_atime_ns, real.st_mtime_ns))
        mask.chmod(real.st_mode & modes)
        return str(mask)

    def _settle_index(self, repository: Repository, second: int) -> None:
        """git must read a file that dates from the same second as its index, as after a clone.

        If no file of that second has changed, to the nanosecond, the index can be a second newer.
        """
        path = f"{repository.git_dir}/index"
        with suppress(OSError, ValueError, IndexError, struct.error), held(path) as index:
            status = os.fstat(index)
            if status.st_mtime_ns // _SECOND != second or second > time.time():
                return
            if self._layout.access(path)[0] != "write":
                return
            if not stat.S_ISREG(status.st_mode) or status.st_size >= MAX_INDEX:
                return
            time.sleep(max(0, second + 1.02 - time.time()))
            for name, changed, _ in entries(Path(f"/proc/self/fd/{index}").read_bytes()):
                recent = changed // _SECOND >= second
                if recent and os.lstat(f"{repository.top}/{name}").st_mtime_ns != changed:
                    return
            os.utime(f"/proc/self/fd/{index}", (second + 1, second + 1))

    def _tracked_by(self, path: str, end: str) -> Repository | None:
        """A guess, which a command can sway. It decides how a mask looks, never whether."""
        repository = repository_at(os.path.dirname(path))
        if not repository or self._layout.access(repository.git_dir)[0] == "none":
            return None
        if (git_dir := repository.git_dir) not in self._indexes:
            self._indexes[git_dir] = Index(git_dir)
        name = os.path.relpath(path, repository.top) + end
        found = self._indexes[git_dir].names_under(name)
        return repository if any(end or each == name for each in found) else None

    @cached_property
    def _folder(self) -> str:
        return self._stack.enter_context(tempfile.TemporaryDirectory(prefix="agentguard-"))


def _may_be_unignored(path: str) -> bool:
    """Whether a `!` line may overrule the one by which git is told to pass a hidden file by."""
    repository = repository_at(os.path.dirname(path))
    for folder in Path(path).parents if repository else ():
        with suppress(OSError):
            lines = os.fsdecode(read_regular(f"{folder}/.gitignore")).splitlines()
            names = (line[1:].strip().rpartition("/")[2] for line in lines if line[:1] == "!")
            if any(fnmatchcase(os.path.basename(path), name) for name in names):
                return True
        if repository and str(folder) == repository.top:
            break
    return False
