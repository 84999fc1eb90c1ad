"""Asking git which files are in a repository, in ways that start no program that it names.

A repository's settings may have been written by a confined command, and this runs unconfined.
So git is never asked to compare the working tree, which would run the repository's filters.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

from agentguard.guards.paths import PathSandbox
from agentguard.guards.paths.plain_files import read_regular
from agentguard.guards.paths.repository import is_bare
from agentguard.guards.paths.resolve import within

SECONDS = 4
_SETTINGS = (
    "core.fsmonitor=",
    "log.showSignature=false",
    "log.diffMerges=separate",
    "log.showRoot=true",
    "diff.relative=false",
    "grep.fullName=false",
    "color.ui=never",
    "color.grep=never",
    "color.diff=never",
    "safe.directory=*",
)
# With no protocol allowed, a partial clone cannot fetch what it lacks.
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


class GitRefused(Exception):
    """git ran, and reported an error."""


def find_root(folder: str) -> str | None:
    """The top of the repository that holds `folder`, which may be a bare one."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        if is_bare(folder) and ".git" not in folder.split(os.sep):
            break
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


class Git:
    """All its questions share one time limit, past which they raise TimeoutError."""

    def __init__(self, program: str, folder: str, options: tuple[str, ...]) -> None:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        self._start = [program, "--no-pager", *settings, *options]
        self._folder, self._deadline = folder, time.monotonic() + SECONDS

    def ask(self, *words: str, given: str = "", fine: int = 0) -> str:
        """What git prints. Raises GitRefused unless its exit code is 0 or `fine`."""
        import subprocess  # Here, since it would add to every start-up.

        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        try:
            done = subprocess.run(
                [*self._start, *words],
                cwd=self._folder,
                env=inherited | _VARIABLES,
                input=given.encode(),
                capture_output=True,
                timeout=max(self._deadline - time.monotonic(), 0.01),
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"git took over {SECONDS} seconds to list the files") from None
        if done.returncode not in (0, fine):
            raise GitRefused(os.fsdecode(done.stderr).strip().partition("\n")[0])
        return os.fsdecode(done.stdout)

    def changed(self, command: str, *words: str) -> set[str]:
        """The files that a `log`, `show` or `diff` of stored trees names, from the top."""
        plain = ("--name-only", "-z", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all")
        renames = () if "--follow" in words else ("--no-renames",)
        layout = () if command == "diff" else ("--format=", "--no-notes")
        text = self.ask(command, *plain, *renames, *layout, *words)
        # A tag's message stands in front of the first name.
        return {*text.split("\0"), *text.replace("\n", "\0").split("\0")} - {""}

    def staged(self, paths: list[str]) -> Iterator[tuple[str, str]]:
        """The name and the id of each file in the index."""
        for line in self.ask("ls-files", "-sz", "--full-name", "--", *paths).split("\0")[:-1]:
            facts, _, name = line.partition("\t")
            yield name, facts.split()[1]


def trusted_git(box: PathSandbox) -> str | None:
    """The first git on the PATH that a command in the workspace could not have put there."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        program = os.path.join(folder, "git.exe" if os.name == "nt" else "git")
        if os.path.isfile(program) and os.access(program, os.X_OK):
            roots = (box.root, *box.roots)
            if box.root == os.sep or not within(os.path.realpath(program), roots):
                return program
    return None


def is_as_staged(path: str, blob: str) -> bool:
    """Whether a file holds just what the index does."""
    import hashlib  # Here, since it would add to every start-up.

    try:
        content = read_regular(path, 1 << 24)
    except OSError:
        return False
    name = "sha1" if len(blob) == 40 else "sha256"
    data = b"blob %d\0%s" % (len(content), content)
    return hashlib.new(name, data, usedforsecurity=False).hexdigest() == blob
