"""The policy's paths as a plain description of what to mount or allow."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob
from types import MappingProxyType
from typing import NamedTuple

from agentguard.confine.git_config import hook_folders
from agentguard.confine.scan import Access, Kind, ProtectedPath, ProtectedPathScanner
from agentguard.confine.system import (
    agent_can_redirect,
    sandboxes_folder,
    system_paths,
)
from agentguard.confine.toolchains import (
    interpreter_paths,
    toolchain_paths,
    toolchain_variables,
)
from agentguard.core.decision import refusal
from agentguard.core.errors import Blocked
from agentguard.guards.paths import PathSandbox
from agentguard.guards.paths.hard_links import HardLinks, files_at
from agentguard.guards.paths.names import WRITE_PROTECTED_PATHS
from agentguard.guards.paths.patterns import PathPatterns
from agentguard.guards.paths.repository import live_worktrees, repository_of
from agentguard.guards.paths.resolve import absolute, is_narrow, resolve, within

_PACKAGES = ("/node_modules/", "/site-packages/", "/dist-packages/")
_ANY_NAME = "/" + "\ue000" * 8  # Only a wildcard matches it, and `*~` or `#*` does not.
_STRICTER = ("write", "read", "none").index
_ON_THE_WAY = [path.partition("/")[::2] for path in WRITE_PROTECTED_PATHS if "/" in path]
_HOLDERS = frozenset(first for first, _ in _ON_THE_WAY)


class Layout(NamedTuple):
    """All paths are absolute and free of links."""

    workspace: str
    writable: tuple[str, ...]
    readable: tuple[str, ...]
    aliases: Mapping[str, str]
    """Other names by which those are known, such as /bin for /usr/bin."""
    protected: Mapping[str, ProtectedPath]
    """The exceptions inside them."""
    fixed_folders: tuple[str, ...]
    """Folders that must keep their names, or the next command would not find what is in them."""
    exposed: tuple[str, ...] = ()
    """Secret files that are readable by `confine.expose`."""
    filtered: tuple[str, ...] = ()
    """Hidden `.npmrc` files, of which a command may see all but the credentials."""
    worktrees: Mapping[str, str] = MappingProxyType({})
    """For each live worktree outside, its `.git` file and the folder that this leads to."""
    stranded: tuple[str, ...] = ()
    """Virtual environments whose interpreter is hidden: read-only, or uv would delete them."""

    def access(self, path: str) -> tuple[Access, str | None]:
        """What a command may do at `path`, and the protected path that settles it, if one does."""
        if held := [entry for entry in self.protected if within(path, [entry])]:
            nearest = max(held, key=len)
            return self.protected[nearest].access, nearest
        if within(path, self.writable):
            return "write", None
        return "read" if within(path, self.readable) else "none", None


class PathLimits(NamedTuple):
    """What the policy says about paths that cannot be had from its `PathSandbox`."""

    readable: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    exceptions: tuple[str, ...] = ()
    no_reads: tuple[str, ...] = ()
    no_writes: tuple[str, ...] = ()
    """No exception lifts these two."""
    workspace: str | None = None
    """As the policy spells it, which may be by way of a link."""
    expose: tuple[str, ...] = ()
    share_repository: bool = False
    """Whether to take in the workspace's repository where it lies outside."""


class LayoutBuilder:
    """Works out layouts for one policy, and remembers what it can from one to the next."""

    def __init__(
        self, paths: PathSandbox, limits: PathLimits, environment: Mapping[str, str]
    ) -> None:
        self.paths = paths
        self._roots = (paths.root, *paths.roots)
        repository = repository_of(paths.root)
        self.git_dir, listed = None, [absolute(path, paths.root) for path in limits.readable]
        """The repository's git folder, if it is taken in from outside the roots."""
        sharing = [repository.common_dir] if repository and limits.share_repository else []
        self._in_repository = PathSandbox(paths.root, read_only_roots=sharing, deny=limits.deny)
        if repository and sharing and self._may_share(repository.common_dir):
            self.git_dir = repository.common_dir
            self._roots += (self.git_dir,)
            if repository.top != paths.root:  # Else `git add -A` would commit the loss of the rest.
                listed.append(repository.top)
        self.writable = _outermost(self._roots)
        self.hooks = hook_folders(repository, self.writable)
        listed += (f for f in self.hooks if os.path.isdir(f) and is_narrow(f))
        listed = [path for path in map(os.path.normpath, listed) if self._is_fixed(path)]
        named = [*system_paths(), *filter(self._is_fixed, toolchain_paths(environment)), *listed]
        self._environments = [f"{paths.root}/.venv", environment.get("VIRTUAL_ENV", "")]
        real = {path: resolve(path).path for path in named}
        self._read_only = (*paths.read_only_roots, *(real[path] for path in listed))
        readable = _outermost([*real.values(), *paths.read_only_roots])
        self._readable = tuple(path for path in readable if not within(path, self.writable))
        self._named = {path: target for path, target in real.items() if path != target}
        if limits.workspace not in (None, paths.root):
            self._named[str(limits.workspace)] = paths.root

        self._last_followed: tuple[object, tuple[tuple[str, ...], dict[str, str]]] = None, ((), {})

        self._beyond = PathSandbox(
            paths.root,
            read_only_roots=self._read_only,
            deny=limits.deny,
            exceptions=limits.exceptions,
            ignore_files=paths.ignore_files,
        )
        every = (*self._roots, *self._read_only)
        if whole := sorted({"/", "/proc", "/dev", "/sys"}.intersection(every)):
            reason = (
                f"A root of `{whole[0]}` leaves nothing to confine."
                " The operator must choose a folder."
            )
            raise Blocked(refusal(reason, "confine.workspace"))
        self._no_reads = PathPatterns(limits.no_reads, paths.root, roots=every) or None
        self._no_writes = PathPatterns(limits.no_writes, paths.root, roots=every) or None
        self._denied = [p for p in (*limits.deny, *limits.no_reads) if p.startswith(("/", "~"))]
        self._tops: dict[str, Access] = {
            top: "write" if top in self.writable else "read" for top in _outermost(every)
        }
        self._hard_links = HardLinks(self.writable, paths.protected_files)
        self._expose = PathPatterns(limits.expose, paths.root, roots=every, grants=True) or None
        self._own_hooks = [
            f for f in map(os.path.realpath, self.hooks) if not within(paths.root, [f])
        ]
        if within(sandboxes_folder(), every):  # It must be there, and stay, to be hidden.
            os.makedirs(sandboxes_folder(), 0o700, exist_ok=True)
            os.makedirs(f"{sandboxes_folder()}/kept", exist_ok=True)
        self.variables = toolchain_variables(environment)
        self.scanner = ProtectedPathScanner(self._tops, self._judge)

    def layout(self, found: Mapping[str, ProtectedPath]) -> Layout:
        protected = {path: entry for path, entry in found.items() if entry.kind != "link"}
        plain = Layout(self.paths.root, self.writable, *self._with_interpreters(), protected, ())
        worktrees = dict(self._worktrees_outside(plain))
        links = [(path, entry.access) for path, entry in found.items() if entry.kind == "link"]
        stricter = [
            *self._link_targets(links),
            *self._denied_elsewhere(),
            *self._other_names(plain),
        ]
        stranded = tuple(e for e in self.scanner.environments() if _is_stranded(e, plain))
        stricter += ((folder, "read") for folder in (*worktrees.values(), *stranded))
        for path, access in stricter:
            around, _ = plain.access(path)
            if _STRICTER(access) > _STRICTER(around) and os.path.exists(path):
                protected[path] = ProtectedPath(
                    "folder" if os.path.isdir(path) else "file", access, around
                )
        fixed_folders = {
            folder
            for path in (*protected, *(f"{root}/" for root in self._roots))
            for folder in self._folders_above(path)
        }
        files = [path for path, entry in protected.items() if entry.kind == "file"]
        return plain._replace(
            fixed_folders=tuple(sorted(fixed_folders)),
            exposed=tuple(filter(self.is_exposed, files)),
            filtered=tuple(p for p in files if p.endswith("/.npmrc") and self.hidden_by_name(p)),
            worktrees=worktrees,
            stranded=stranded,
        )

    def is_exposed(self, path: str) -> bool:
        """Never a whole folder, whose values could not be known, nor the guard's own files."""
        return bool(
            self._expose
            and self._expose.matches(path)
            and not path.endswith(_ANY_NAME)
            and not (self._no_reads and self._no_reads.matches(path))
            and self.paths.check(path).rule in ("path.protected", "path.denied")
        )

    def hidden_by_name(self, path: str) -> bool:
        """By a built-in name alone, and not by anything that the operator wrote."""
        denied = self._no_reads and self._no_reads.matches(path)
        return not denied and self.paths.check(path).rule == "path.protected"

    def _may_share(self, git_dir: str) -> bool:
        known = within(git_dir, (*self._roots, *self.paths.read_only_roots))
        return not known and self._in_repository.check(f"{git_dir}/HEAD").allowed

    def _is_fixed(self, path: str) -> bool:
        return not agent_can_redirect(path, self.writable)

    def _with_interpreters(self) -> tuple[tuple[str, ...], dict[str, str]]:
        """The readable paths and their aliases, with what virtual environments now need."""
        linked = [e for e in self._environments if e and os.path.isfile(f"{e}/pyvenv.cfg")]
        environments = {*map(os.path.realpath, linked), *self.scanner.environments()}
        key = {
            (e, _identity(f"{e}/pyvenv.cfg"), _identity(f"{e}/bin/python")) for e in environments
        }
        if (last := self._last_followed)[0] != key:
            last = self._last_followed = key, self._follow(environments)
        return last[1]

    def _follow(self, environments: set[str]) -> tuple[tuple[str, ...], dict[str, str]]:
        known = (*self._readable, *self.writable)
        needed = {*filter(is_narrow, environments), *interpreter_paths(environments)}
        real = {path: os.path.realpath(path) for path in needed}
        new = [p for p in real if not (within(p, known) and within(real[p], known))]
        real = {path: real[path] for path in new if self._is_fixed(path)}
        aliases = {path: target for path, target in real.items() if path != target}
        return _outermost([*self._readable, *real.values()]), self._named | aliases

    def _worktrees_outside(self, layout: Layout) -> Iterator[tuple[str, str]]:
        """git would take them for deleted, and prune their index and HEAD."""
        for git_dir in filter(None, (*self.scanner.repositories(), self.git_dir)):
            for file, folder in live_worktrees(git_dir):
                if layout.access(file) == ("none", None):
                    yield file, folder

    def _folders_above(self, path: str) -> Iterator[str]:
        while (path := os.path.dirname(path)) not in self._tops and within(path, self._tops):
            yield path

    def _link_targets(self, links: Iterable[tuple[str, Access]]) -> Iterator[tuple[str, Access]]:
        """A link cannot be mounted over, so what it leads to is protected in its place."""
        for link, access in links:
            name = os.path.basename(link).lower()
            inner = [f"{link}/{rest}" for first, rest in _ON_THE_WAY if first == name]
            for path in inner or [link]:
                try:
                    target = resolve(path).path
                except OSError:
                    continue
                if within(target, self._tops) and target not in self._tops:
                    yield target, access

    def _other_names(self, plain: Layout) -> Iterator[tuple[str, Access]]:
        """A mount covers one name of a file, so each hard link to it needs its own."""
        if self.paths.disabled:
            return
        closed = [path for path, entry in plain.protected.items() if entry.access != "write"]
        for _, path in files_at([*closed, *self._hard_links.outside()]):
            for other in self._hard_links.other_names(path)[0]:
                if within(path, self._tops):
                    yield other, plain.access(path)[0]
                elif within(other, self.writable) and not self.paths.check(other, "write").allowed:
                    yield other, "read" if self.paths.check(other).allowed else "none"

    def _denied_elsewhere(self) -> Iterator[tuple[str, Access]]:
        """The system's and the toolchain's folders are too large to search."""
        for pattern in self._denied:
            start = os.path.expanduser(pattern).removesuffix("/**")
            for path in map(os.path.realpath, glob(start, include_hidden=True)):
                if not within(path, self._tops):
                    yield path, "none"
        for path in self.paths.protected_files:
            if not within(path, self._tops) and self.paths.access(path) == "none":
                yield path, "none"

    def _judge(self, path: str, kind: Kind) -> Access:
        if kind == "folder":
            path += _ANY_NAME  # A folder counts as what it makes of the things in it.
        access = self.paths.access(path)
        if self.git_dir and within(path, [self.git_dir]):
            # As if it lay in the workspace: a bare repository's `config` has no telling name.
            access = self._judge(f"{self.paths.root}/.git{path.removeprefix(self.git_dir)}", "file")
            own = within(path, self.paths.protected_files)
            if own or self._in_repository.check(path).rule == "path.denied":
                access = "none"
        elif access == "none" and self._read_only and self._only_listed(path):
            access = self._beyond.access(path)
        if within(path, [sandboxes_folder()]) or (self._no_reads and self._no_reads.matches(path)):
            return "none"
        if access == "none" and self.is_exposed(path):
            return "read"
        if access == "read" and self._installed(path):
            access = "write"
        if access != "write":
            return access
        if self._no_writes and self._no_writes.matches(path):
            return "read"
        if within(path, self._own_hooks) and not self.paths.disabled:
            return "read"
        # Such a file or link brings in settings and hooks from a folder with another name.
        name = path.rpartition("/")[2].lower()
        redirects = name in _HOLDERS if kind == "link" else name == ".git"
        # With a HEAD beside a spoilt `.git`, git takes the workspace's own `config` for its own.
        redirects |= _beside_git(path)
        return "read" if redirects and not self.paths.disabled else "write"

    def _only_listed(self, path: str) -> bool:
        known = (*self._roots, *self.paths.read_only_roots, *self.paths.protected_files)
        return within(path, self._read_only) and not within(path, known)

    def _installed(self, path: str) -> bool:
        """All of a package is code that runs later, and installers must be able to replace it."""
        inside = next((path[len(root) :] for root in self.writable if within(path, [root])), "")
        return (
            any(name in inside for name in _PACKAGES)
            and "/.git/" not in inside.lower()  # git would enter it as a submodule
            and not within(path, self.paths.read_only_roots)
            and self.paths.check(path, "write").rule == "path.write_protected"
        )


def _identity(path: str) -> object:
    """It changes when the file does, or a link to it."""
    with suppress(OSError):
        return tuple((s.st_ino, s.st_ctime_ns) for s in (os.lstat(path), os.stat(path)))
    return None


def _is_stranded(environment: str, layout: Layout) -> bool:
    python = os.path.realpath(f"{environment}/bin/python")
    hidden = layout.access(python)[0] == "none" and os.path.isfile(python)
    return hidden and environment not in layout.writable


def _beside_git(path: str) -> bool:
    return path.endswith("/HEAD") and os.path.lexists(f"{os.path.dirname(path)}/.git")


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths)):
        if not within(path, kept):
            kept.append(path)
    return tuple(kept)
