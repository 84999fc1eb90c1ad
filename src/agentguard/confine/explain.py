"""Telling the model when the sandbox is the likely cause of a failure."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from agentguard.confine import hidden_reads
from agentguard.confine.layout import Layout
from agentguard.confine.supervise import ExitResult, Job
from agentguard.confine.system import PRIVATE_HOME, sandboxes_folder
from agentguard.core.actions import Run
from agentguard.core.text import quoted
from agentguard.guards.paths.repository import top_of
from agentguard.guards.paths.resolve import within

_TAIL = 16 * 1024
_MAX_NOTES = 3
_HIDDEN = "is protected by policy and hidden from commands"
_EXPOSE = "Do without it, or ask the operator to list it under `confine.expose`."
_ABSENT = r"no such file|not found|directory nonexistent|enoent"
_REFUSED = r"permission denied|read-only file system|not permitted|resource busy|eacces|erofs|ebusy"
_OF_FILES = re.compile(rf"(?i)({_REFUSED}|unsupported file type|only add regular files)|{_ABSENT}")
_OF_GIT = re.compile(r"^(?:error|fatal|warning): ")
_OF_REMOVAL = re.compile(r"(?i)cannot (?:remove|move)|failed to (?:delete|remove)")
_OF_LANDLOCK = re.compile(r"(?i)\b(?:bind|listen|server_bind|socketserver|SemLock)\b|/dev/shm")
_OF_NETWORK = re.compile(
    r"(?i)network is unreachable|name resolution|(?:could not|unable to) resolve|getaddrinfo"
    r"|name or service not known|eai_again|\benotfound|enetunreach|connection refused|econnrefused"
    r"|(?:couldn't|could not|failed to) connect|urlopen error|socket\.py"
)
_OF_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1\b")
_NO_PROGRAM = re.compile(r"(?m): ([\w.+-]{1,100}): (?:command )?not found$")
_WORD = re.compile(r"['\"`\u2018]([^'\"`\u2019]{1,1000})['\"`\u2019]|([^\s:,;'\"`()]{1,1000})")


def limit_note(job: Job, outcome: ExitResult) -> list[str]:
    if outcome.cause in (None, "stopped", "timeout"):
        return []
    if outcome.cause == "unprotected":
        return ["The command was ended, as a protected path was replaced meanwhile. Run it again."]
    value = getattr(job.settings, str(outcome.cause))
    return [f"The command was ended for passing its limit, `confine.{outcome.cause}` = {value:g}."]


class RunFacts(NamedTuple):
    backend: str
    has_proxy: bool
    proxy_refused: bool
    sought: Sequence[str]
    linked: Sequence[str]


def background_note(job: Job, outcome: ExitResult) -> list[str]:
    if not outcome.background or not job.sandbox:
        return []
    if not job.sandbox.namespaces:
        return ["Background processes were ended with the command. bubblewrap would keep them."]
    return [
        f"Still running in the background: {listed(outcome.background)}. Later commands can reach"
        " or `kill` them. Their output is discarded unless it goes to a file."
    ]


def listed(names: Sequence[str]) -> str:
    more = f", and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(names[:5]) + more


def likely_causes(job: Job, outcome: ExitResult, layout: Layout, facts: RunFacts) -> list[str]:
    """What the back end saw, and guesses from the command's own messages."""
    merged = job.stderr == subprocess.STDOUT
    outputs = [outcome.stderr, outcome.stdout if outcome.returncode or merged else None]
    text = "\n".join(os.fsdecode(output[-_TAIL:]) for output in outputs if output)
    # A command that succeeds may only be printing a log, so only protected paths count there.
    about = _about_paths(text, job, layout, only_protected=merged and not outcome.returncode)
    notes = dict(islice(about, _MAX_NOTES * 2))
    causes = list(dict.fromkeys(notes.values()))[:_MAX_NOTES]
    sought = [path for path in facts.sought if notes.get(path) not in causes]
    causes += _about_hidden(layout, sought, "and the command looked for it")
    guessed = (path for path in _maybe_sought(job, layout, facts) if path not in notes)
    causes += _about_hidden(layout, list(guessed), "in case the command needed it")
    if text.startswith("bwrap: ") and outcome.returncode == 1:
        return ["The sandbox itself may have failed to start. Tell the operator."]
    for folder in layout.stranded if outcome.returncode else ():
        if os.path.basename(folder) in text:
            python = os.path.realpath(f"{folder}/bin/python")
            causes.append(
                f"{quoted(folder)} is kept read-only, since its interpreter {quoted(python)} is"
                " outside the sandbox. The operator can list that under `confine.readable`."
            )
    causes += _programs_outside(text, layout)
    if "not a git repository" in text:
        causes += _repository_outside(job.cwd, layout)
    if (
        facts.backend == "landlock"
        and _OF_LANDLOCK.search(text)
        and re.search(f"(?i){_REFUSED}", text)
    ):
        causes.append(
            "Under Landlock, a command cannot listen on a port or use shared memory."
            " The operator can use bubblewrap."
        )
    elif outcome.returncode and not facts.proxy_refused and _OF_NETWORK.search(text):
        causes.append(
            "The sandbox has no direct network: a program must use the proxy in $HTTPS_PROXY."
            " A server outside on this machine is reached only by the name that the policy lists."
            if facts.has_proxy
            else "The sandbox has no network. The operator can list hosts under `network.allow`."
        )
        if facts.backend == "bubblewrap" and _OF_LOOPBACK.search(text):
            whose = "the session's commands" if job.shared else "this command"
            causes[-1] = (
                "Nothing answered on the sandbox's own loopback, which has only the servers that"
                f" {whose} started and that still run. {causes[-1]}"
            )
    return causes


def _about_hidden(layout: Layout, paths: Sequence[str], remark: str) -> list[str]:
    names = [quoted(os.path.relpath(path, layout.workspace)) for path in paths]
    if not names:
        return []
    others = f" The same goes for {listed(names[1:])}." if names[1:] else ""
    return [f"{names[0]} {_HIDDEN}, {remark}.{others} {_EXPOSE}"]


def _maybe_sought(job: Job, layout: Layout, facts: RunFacts) -> Iterator[str]:
    """A look for a hidden folder, or for a file that git tracks, leaves no trace."""
    if facts.backend != "bubblewrap":
        return
    line = job.command if isinstance(job.command, str) else " ".join(job.command)
    words = set(re.split(r"""[\s/'"=;|&<>()]+""", line))
    for path, entry in layout.protected.items():
        if entry.access == "none" and entry.kind != "socket" and path not in facts.linked:
            folder, name = os.path.split(path)
            if name in words and path not in layout.filtered:
                yield path
            elif "env" in name.split(".") and within(job.cwd, [folder]) and _runs_code(line):
                yield path  # A loader passes over it, so that even a success may be a wrong one.


def _runs_code(line: str) -> bool:
    from agentguard.guards.shell import CommandClassifier  # It is slow to import.

    actions = CommandClassifier().infer(Run(line))
    return any(isinstance(a, Run) and a.risk in ("executes", "unknown") for a in actions)


def _about_paths(
    text: str, job: Job, layout: Layout, *, only_protected: bool
) -> Iterator[tuple[str, str]]:
    """Each path that the messages complain of, with a note."""
    cwd = job.cwd
    complaints = (line for line in reversed(text.splitlines()) if _OF_FILES.search(line))
    for line in islice(complaints, 20):
        refused = re.search(f"(?i){_REFUSED}|file type|regular files", line) is not None
        for word in _names(line[:2000], cwd):
            if not word.isprintable():
                continue
            path = os.path.realpath(os.path.join(cwd, word))
            if refused and (advice := _dead_end(line, path, layout)):
                yield path, advice
            elif only_protected and not layout.access(path)[1]:
                continue
            elif why := _why(path, layout, refused, shared=job.shared):
                yield path, f"{quoted(word)} {why}"


def _dead_end(line: str, path: str, layout: Layout) -> str | None:
    """Where doing without the file, or writing elsewhere, is no way forward."""
    access, protected = layout.access(path)
    if protected and access == "write":
        return None
    shown = quoted(os.path.relpath(protected or path, layout.workspace))
    if _OF_REMOVAL.search(line) and (protected or path in layout.fixed_folders):
        if not protected:
            return f"{shown} holds protected files, so only the user can move or remove it."
        return f"{shown} is protected, so only the user can move or remove it, or its folder."
    if "unable to unlink" in line and access == "read" and not protected:
        return (
            f"git could not update {shown}, which is outside the workspace, so its work may be half"
            " done. Give git the paths that you mean, or ask the user to finish."
        )
    if not protected or not _OF_GIT.match(line):
        return None
    if protected.endswith("/.git/config"):
        return f"{shown} is read-only in the sandbox. Use `git -c KEY=VALUE`, or ask the user."
    if "unable to unlink" in line:
        return (
            f"git could not update {shown}, which is protected, so the checkout may be half done."
            " Do not commit that file, and ask the user to finish."
        )
    if access == "none":
        return (
            f"git cannot read {shown}, which is protected. Give git the paths that you mean."
            " If it holds no secret, the operator can list it under `paths.exceptions`."
        )
    return None


def _names(line: str, cwd: str) -> Iterator[str]:
    """The words that may be paths: in quotes, before the complaint, with a slash, or on disk."""
    words = list(islice(_WORD.finditer(line), 30))
    if line.startswith("/") and line.count(": ") > 1:
        words = words[1:]  # the name of the program that speaks
    for match in words:
        word = match[1] or match[2]
        blamed = line.startswith(": ", match.end()) and _OF_FILES.match(line, match.end() + 2)
        if match[1] or blamed or "/" in word or os.path.lexists(os.path.join(cwd, word)):
            yield word


def _programs_outside(text: str, layout: Layout) -> Iterator[str]:
    """Or the model would take them for missing, and set about installing them."""
    for name in list(dict.fromkeys(_NO_PROGRAM.findall(text)))[:_MAX_NOTES]:
        found = shutil.which(name, path=os.environ.get("PATH"))
        if found and any(layout.access(p) == ("none", None) for p in _both_places(found)):
            yield (
                f"{quoted(name)} is installed at {quoted(os.path.realpath(found))}, outside the"
                " sandbox. The operator can list its folder under `confine.readable`."
            )


def _both_places(program: str) -> tuple[str, str]:
    return os.path.realpath(os.path.dirname(program)), os.path.realpath(program)


def _repository_outside(cwd: str, layout: Layout) -> list[str]:
    """As for a linked worktree, or a workspace that is a part of a repository."""
    git = (top := top_of(cwd)) and os.path.join(top, ".git")
    if git and (os.path.isfile(git) or layout.access(git)[0] == "none"):
        return [
            "The repository's `.git` folder may be outside the sandbox."
            " The operator can add the repository to `paths.roots`."
        ]
    return []


def _why(path: str, layout: Layout, refused: bool, *, shared: bool) -> str | None:
    access, protected = layout.access(path)
    if protected and access == "none":
        return f"{_HIDDEN}. {_EXPOSE}"
    if access == "none" and not within(path, ["/proc", "/dev", hidden_reads.FOLDER]):
        workspace = quoted(layout.workspace)
        private = within(path, ["/tmp", PRIVATE_HOME, sandboxes_folder()])
        if refused or not private or os.path.lexists(path):
            return f"is outside the sandbox. Use the workspace {workspace} or $TMPDIR."
        if shared:
            return None
        return f"is in a folder that starts empty for each command. Keep files in {workspace}."
    if refused and access == "read":
        return "is read-only in the sandbox. Write somewhere else."
    if refused and path in layout.fixed_folders:
        return "holds protected files, so it cannot be moved or removed."
    there = next((p for p in (path, os.path.dirname(path)) if os.path.exists(p)), None)
    if refused and there and os.geteuid() == 0 != os.stat(there).st_uid:
        return "belongs to another user, and root has no special rights in the sandbox."
    return None
