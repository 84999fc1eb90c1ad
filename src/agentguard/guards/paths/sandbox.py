"""`PathSandbox`: its settings, its verdicts, and the file operations that obey them."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from stat import S_IFDIR, S_IFREG
from typing import IO, TYPE_CHECKING, Any, Literal, TypeAlias

from agentguard.core.actions import Action, PathAction, Read, Write
from agentguard.core.calls import Context
from agentguard.core.decision import Decision, Finding, Verdict, settle
from agentguard.core.errors import Blocked, InputTooLarge, PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.guards.paths import descend, trees
from agentguard.guards.paths.hard_links import HardLinks
from agentguard.guards.paths.locate import Located, Locator, malformed
from agentguard.guards.paths.resolve import Resolved, absolute, resolve, within
from agentguard.guards.paths.rules import Rules, denial

if TYPE_CHECKING:
    from agentguard.guards.paths.gitignore import IgnoreFile

StrPath: TypeAlias = str | os.PathLike[str]


class PathSandbox:
    """A guard that keeps reads and writes inside a workspace, and away from secrets and hooks.

    `check` and `judge` give a verdict on the files as they are now. `open` and the other operations
    also hold while another process swaps links about. They raise the usual `OSError` for a failure
    that is not a refusal.

    Limits: it goes by names, so it does not see a copy of a secret, nor what a program opens by
    itself.

    Args:
        root: The workspace.
        roots: More folders that may be read and written.
        read_only_roots: More folders that may only be read. Where roots lie inside one another, the
            innermost decides.
        deny: Patterns for what is neither read nor written, beside the built-in names.
        read_only: Patterns for what is not written.
        exceptions: Patterns that lift `deny`, `ignore_files` and the built-in names. They do not
            lift `read_only`, `protect` or the roots.
        ignore_files: Files in gitignore syntax whose matches are neither read nor written. The
            files themselves are never written.
        protect: Files that are never written, moved or deleted, such as the policy, the store and
            the audit log. Each also covers `NAME-wal`, `NAME-shm`, `NAME-journal` and
            `NAME.anything`, and moving or deleting a folder above it.
        outside: The verdict for a command's path that is outside the roots or cannot be worked out.
            A path outside them that a tool declares is always denied.
        unsafe_disable: Whether to turn every check off.

    Raises:
        PolicyError: The workspace is not a folder, or a setting cannot be used.
    """

    def __init__(
        self,
        root: StrPath,
        *,
        roots: Iterable[StrPath] = (),
        read_only_roots: Iterable[StrPath] = (),
        deny: Iterable[str] = (),
        read_only: Iterable[str] = (),
        exceptions: Iterable[str] = (),
        ignore_files: Iterable[StrPath | IgnoreFile] = (),
        protect: Iterable[StrPath] = (),
        outside: Literal["ask", "deny"] = "ask",
        unsafe_disable: bool = False,
    ) -> None:
        if outside not in ("ask", "deny"):
            hint = suggestion(str(outside), ("ask", "deny"))
            raise PolicyError(f"outside cannot be {quoted(str(outside))}. {hint}")
        if not isinstance(unsafe_disable, bool):
            raise PolicyError(f"unsafe_disable is True or False, not {unsafe_disable!r}")
        start = "/" if isinstance(root, str | os.PathLike) and os.path.isabs(root) else os.getcwd()
        (workspace,) = _places("The workspace", [root], start)
        if workspace.kind not in (0, S_IFDIR):
            raise PolicyError(f"The workspace {quoted(workspace.path)} is not a folder.")
        self.root = workspace.path
        self.roots = tuple(place.path for place in _places("The root", roots, self.root))
        self.read_only_roots = tuple(
            place.path for place in _places("The read-only root", read_only_roots, self.root)
        )
        if isinstance(ignore_files, str | os.PathLike):
            ignore_files = [ignore_files]
        self.ignore_files = tuple(map(self._ignore_file, ignore_files))
        ignoring = _places("The ignore file", [file.path for file in self.ignore_files], self.root)
        protected = [*_places("The protected file", protect, self.root), *ignoring]
        self.protected_files = tuple(place.path for place in protected)
        self.disabled = unsafe_disable
        deny = (deny,) if isinstance(deny, str) else tuple(deny)
        given = workspace.aliases[0] if workspace.aliases else self.root
        self._rules = Rules(
            given if resolve(given).path == self.root else self.root,
            roots=(self.root, *self.roots),
            read_only_roots=self.read_only_roots,
            deny=deny,
            read_only=read_only,
            exceptions=exceptions,
            protect=[name for place in protected for name in (place.path, *place.aliases)],
            ignore_files=self.ignore_files,
        )
        named = (os.fspath(pattern).removesuffix("/**") for pattern in deny)
        denied = [os.path.expanduser(path) for path in named if path.startswith(("/", "~/"))]
        self._links = HardLinks(
            (self.root, *self.roots), (*self.protected_files, *self.read_only_roots, *denied)
        )
        self._locator = Locator(
            self.root, self._rules, self._links, Verdict(outside), unsafe_disable
        )

    def _ignore_file(self, file: StrPath | IgnoreFile) -> IgnoreFile:
        """One that is kept outside the roots speaks of the workspace, as git's global file does."""
        # Here, since pathspec and the regex engine would add to every start-up.
        from agentguard.guards.paths.gitignore import IgnoreFile

        if isinstance(file, IgnoreFile):  # Another sandbox has read it.
            return file
        (place,) = _places("The ignore file", [file], self.root)
        folder = os.path.dirname(path := place.link or place.path)
        governs = within(folder, (self.root, *self.roots, *self.read_only_roots))
        above = within(self.root, [folder]) and os.path.lexists(os.path.join(folder, ".git"))
        return IgnoreFile(path, folder if governs or above else self.root)

    def __repr__(self) -> str:
        return f"PathSandbox({self.root!r}{', unsafe_disable=True' if self.disabled else ''})"

    def check(self, path: StrPath, access: Literal["read", "write"] = "read") -> Decision:
        """Decide whether a path may be read or written.

        Args:
            path: The path. A relative one starts at the workspace.
            access: Which of the two to decide.

        Returns:
            The decision.
        """
        if access not in ("read", "write"):
            why = 'is not a kind of access: use "read" or "write".'
            return settle([denial(str(access), why, "invalid")])
        action = (Read if access == "read" else Write)(path)  # type: ignore[arg-type]
        return settle([self.locate(action).finding])

    def judge(self, action: Action, context: Context | None = None, /) -> Finding | None:
        """Judge the path of a `Read` or a `Write`, or the files that a search command would open.

        Args:
            action: The action to judge.
            context: The call that it comes from, which this guard does not need.

        Returns:
            The objection, or None if there is none.
        """
        if isinstance(action, PathAction):
            return self.locate(action).finding
        # A command that the classifier has read knows which files a search of a folder opens.
        objection_at = getattr(action, "objection_at", None)
        return objection_at(self) if objection_at else None

    def locate(self, action: PathAction) -> Located:
        """Work out where an action leads, and judge it.

        Args:
            action: A `Read` or a `Write`.

        Returns:
            A named tuple. `paths` has the resolved path, or the matches of a pattern, and `names`
            has other spellings of them. `finding` is the objection, if any. `link` is where the
            last name itself lies, if it is a link.
        """
        return self._locator.locate(action)

    def access(self, path: str, *, folder: bool = False) -> Literal["write", "read", "none"]:
        """Tell the most that may be done at a path, going by its name alone.

        Args:
            path: A resolved, absolute path.
            folder: Whether it names a folder.

        Returns:
            `"write"`, `"read"` or `"none"`.
        """
        if self.disabled:
            return "write"
        writable = self._rules.writable(path)
        if writable and not self._rules.objection(path, True, folder=folder):
            return "write"
        hidden = writable is None or self._rules.objection(path, False, folder=folder)
        return "none" if hidden else "read"

    def hide(self, path: StrPath) -> None:
        """Refuse from now on to read, write or move a file. No exception lifts that.

        Args:
            path: The path. A relative one starts at the workspace.
        """
        (place,) = _places("The hidden file", [path], self.root)
        for name in (place.path, *place.aliases):
            self._rules.hide(name)
        self.protected_files += (place.path,)
        self._links.add(place.path)

    def open(
        self,
        path: StrPath,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        """Open a file as the built-in `open` does. Devices, pipes and sockets are not opened.

        Args:
            path: The path. A relative one starts at the workspace.
            mode: As for `open`. A mode with `w`, `a`, `x` or `+` counts as a write.
            buffering: As for `open`.
            encoding: The encoding of text, which is UTF-8 by default.
            errors: As for `open`.
            newline: As for `open`.

        Returns:
            The open file.

        Raises:
            Blocked: The path may not be opened in this mode.
        """
        real = self._reach(Read if set(mode).isdisjoint("wax+") else Write, path)
        if encoding is None and "b" not in mode:
            encoding = "utf-8"
        opener = None if self.disabled else descend.open_file
        return builtins.open(real, mode, buffering, encoding, errors, newline, opener=opener)

    def write_bytes(self, path: StrPath, data: bytes) -> None:
        """Make or replace a file in one step, so that a failure leaves it as it was.

        The data is written to a draft beside the file. The file keeps its mode and, on Linux, its
        extended attributes. Other hard links keep the old contents, so a package cache is not
        changed.

        Args:
            path: The path. A relative one starts at the workspace.
            data: The new contents.

        Raises:
            Blocked: The path may not be written.
        """
        real = self._reach(Write, path)
        descend.replace(os.path.realpath(real) if self.disabled else real, data)

    def listdir(self, path: StrPath = ".") -> list[str]:
        """List a folder.

        Args:
            path: The path. A relative one starts at the workspace.

        Returns:
            The names in it, sorted. Those of protected files are among them.

        Raises:
            Blocked: The folder may not be read.
        """
        return [name for name, _ in descend.entries(self._reach(Read, path))]

    def walk(self, path: StrPath = ".") -> Iterator[str]:
        """Find the files that may be read at or under a path, as a search tool needs to.

        Links to folders are not entered, and whatever cannot be read is passed over.

        Args:
            path: The path. A relative one starts at the workspace.

        Returns:
            An iterator over the absolute paths of the files, in a fixed order.

        Raises:
            Blocked: `path` itself may not be read.
        """
        top = self._reach(Read, path)
        if descend.kind(top) != S_IFDIR:
            return iter([top])
        return self._files(top, absolute(os.fspath(path), self.root))

    def mkdir(self, path: StrPath, *, parents: bool = False, exist_ok: bool = False) -> None:
        """Make a folder, as `pathlib.Path.mkdir` does.

        Args:
            path: The path. A relative one starts at the workspace.
            parents: Whether to make missing folders above it too.
            exist_ok: Whether to accept a folder that is there already.

        Raises:
            Blocked: One of the folders may not be written.
        """
        real = self._reach(Write, path)
        missing = [real]
        while parents and not os.path.lexists(above := os.path.dirname(missing[-1])):
            missing.append(self._reach(Write, above))
        for folder in reversed(missing):
            try:
                descend.make_folder(folder)
            except FileExistsError:
                if (folder == real and not exist_ok) or descend.kind(folder) != S_IFDIR:
                    raise

    def rename(self, source: StrPath, target: StrPath) -> None:
        """Move a file, link or folder, as `os.replace` does. A link is moved, not followed.

        Args:
            source: What to move.
            target: Its new path.

        Raises:
            Blocked: Either path may not be written, or the move would take something out of
                protection or into it.
        """
        old, new = self._entry(source, recursive=True), self._entry(target, recursive=True)
        if old.kind == S_IFDIR and not self.disabled:
            self._check_landing(old.path, new.path)
        descend.rename(old.path, new.path)

    def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        """Delete a file, a link (not its target) or an empty folder.

        Args:
            path: The path. A relative one starts at the workspace.
            recursive: Whether to delete a folder with everything in it.

        Raises:
            Blocked: The path, or something under it, may not be written.
        """
        descend.remove(self._entry(path, recursive=recursive).path, recursive=recursive)

    def _reach(self, kind: type[PathAction], path: StrPath) -> str:
        action = kind(path)  # type: ignore[arg-type]
        located = self.locate(action)
        _require(located.finding)
        if not located.paths:  # Only when disabled.
            return absolute(action.path, self.root)
        return located.paths[0]

    def _entry(self, path: StrPath, *, recursive: bool) -> Resolved:
        """The place of a name that may be moved or deleted, even if it is a link to elsewhere."""
        action = Write(path, recursive=recursive)  # type: ignore[arg-type]
        _require(malformed(action.path))
        folder, name = os.path.split(absolute(action.path, self.root).rstrip("/" + os.sep))
        if name in ("", ".", ".."):
            _require(denial(action.path, "does not end in a name. Name the folder.", "invalid"))
        located = self.locate(Read(folder))
        if not located.paths:
            _require(located.finding)
        real, *aliases = (os.path.join(f, name) for f in located.paths + located.names or [folder])
        kind = 0
        with suppress(FileNotFoundError):
            kind = descend.kind(real)
        found = Resolved(real, kind, tuple(aliases))
        _require(self._locator.objection(action, found))
        if not self.disabled:
            if self._rules.is_root(real):
                _require(denial(real, "is a root of the sandbox. Name what is in it.", "root"))
            _require(self._rules.pinned(real))
        return found

    def _check_landing(self, old: str, new: str) -> None:
        """What is harmless where it lies may be a hook where it lands."""
        rules = self._rules
        entries = trees.Search().contents(old, rules.is_installed(old), lambda _: True)
        try:
            for entry, installed in entries:
                landing, folder = new + entry.path[len(old) :], entry.is_dir(follow_symlinks=False)
                # Installed code may keep the test keys that it ships, but not bring hooks along.
                found = rules.objection(landing, True, folder=folder)
                if found and installed and rules.objection(entry.path, True, folder=folder):
                    found = rules.objection(landing, True, built_in=False)
                _require(found)
        except InputTooLarge as error:
            _require(denial(old, f"cannot be searched ({error}). Move less at once.", "too_many"))

    def _files(self, top: str, spelled: str) -> Iterator[str]:
        pending = [""]
        while pending:
            folder, inner = pending.pop(), []
            with suppress(OSError):
                for name, is_folder in descend.entries(os.path.normpath(os.path.join(top, folder))):
                    relative = os.path.join(folder, name)
                    if is_folder:
                        inner.append(relative)
                    elif self._readable(os.path.join(spelled, relative)):
                        yield os.path.join(top, relative)
            pending += (
                relative
                for relative in reversed(inner)
                if self.disabled or self._rules.may_hold_readable(os.path.join(top, relative))
            )

    def _readable(self, path: str) -> bool:
        with suppress(OSError):
            return descend.kind(self._reach(Read, path)) == S_IFREG
        return False


def _require(finding: Finding | None) -> None:
    if finding:
        raise Blocked(settle([finding]))


def _places(what: str, paths: Iterable[StrPath], start: str) -> list[Resolved]:
    places = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        text = os.fspath(path) if isinstance(path, os.PathLike) else path
        if finding := malformed(text):
            raise PolicyError(f"{what} {finding.reason}")
        try:
            places.append(resolve(absolute(text, start)))
        except (OSError, ValueError) as error:
            raise PolicyError(f"{what} {quoted(text)} cannot be followed: {error}") from None
    return places
