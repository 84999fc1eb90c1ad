"""What cmd and PowerShell share: finding a program, and what its paths mean."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice

from agentguard.core.actions import Fetch, Read, Write
from agentguard.core.text import quoted
from agentguard.guards.shell.apply_program import apply_program
from agentguard.guards.shell.bash.shell import BASH
from agentguard.guards.shell.invocation import Invocation, Shell, ShellFrame
from agentguard.guards.shell.programs import Catalog, Program, items
from agentguard.guards.shell.report import CommandShape
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import DOWNLOAD, ShellPath, Value, unknown
from agentguard.guards.shell.tree import Redirect
from agentguard.guards.shell.windows import places

# Only an administrator can put a program in these.
_TRUSTED = re.compile(
    r"c:/windows(?:/(?:system32|syswow64)(?:/wbem|/openssh|/windowspowershell/v1\.0)?)?"
    r"|c:/program files(?: \(x86\))?(?:/[^/.][^/]*)+|(?:/usr)?/bin"
)
_VITAL = ("shell.delete_root", "shell.delete_system")
_RUNNABLE = re.compile(r"(.+)\.(exe|com|bat|cmd|ps1|vbs|vbe|js|jse|wsf|wsh|msc)")
BATCH_FILES = frozenset(("npm", "npx", "yarn", "pnpm", "az", "gcloud", "mvn", "gradle", "code"))
"""Programs that are installed as batch files, so that cmd reads their arguments again."""


PROGRAMS = Catalog(__file__, {"style": "slash"})


class WindowsShell(Shell):
    """Its `catalog` has the commands that are part of the shell itself."""

    def identify(self, word: str) -> tuple[str, bool]:
        folder, slash, name = word.lower().replace("\\", "/").rpartition("/")
        certain = not slash or bool(_TRUSTED.fullmatch(folder))
        if found := _RUNNABLE.fullmatch(name.rstrip(". ")):
            name, kind = found.groups()
            usual = "com" if name in ("format", "more", "tree", "chcp", "mode") else "exe"
            certain &= kind == usual or (kind == "cmd" and name in BATCH_FILES)
        # A file is never one of the shell's own commands, whatever it is called.
        return name, certain and not ((found or slash) and name in self.catalog)

    def is_builtin(self, call: Invocation) -> bool:
        return call.name in self.catalog

    def program(self, name: str) -> Program | None:
        return self.catalog.get(name) or PROGRAMS.get(name) or _shared(name)

    def locate(self, value: Value, folder: str | None) -> ShellPath | None:
        return places.locate(value, folder)

    def target(self, redirect: Redirect, frame: ShellFrame) -> list[Value]:
        value = self.value(redirect.target, frame)
        place = places.locate(value, None)
        if place and (url := _server(place.path)):
            frame.walk.actions[Fetch(url, inferred=True, unknown=not value.known)] = None
            frame.walk.redirected("network", f"A redirect opens {quoted(value.text, 60)}.")
        return [value]

    def run(self, call: Invocation) -> None:
        before = len(call.frame.walk.actions)
        self.examine(call)
        _note_environment(call)
        _follow_paths(call, len(call.frame.walk.actions) - before)

    def examine(self, call: Invocation) -> None:
        name, certain = self.identify(call.words[0].text)
        program = self.catalog.get(name) or PROGRAMS.get(name)
        given = [word.text for word in call.words[1:]]
        if call.frame.walk.downloads and self.program(name) is None:
            # It is looked for in the current folder, where it may just have been saved.
            call.runs_code(call.words[0])
        if program is None or name in call.frame.walk.programs:
            apply_program(call)
        elif given == ["/?"] and certain and call.words[0].exact and program.style == "slash":
            call.name, call.shape = (
                name,
                CommandShape((name, *items(program.table.get("aliases", "")))),
            )
        elif program.table.get("twin") and any(re.match(r"--?[a-z]", text) for text in given):
            # With such flags it is the Unix program of the same name, which Git installs.
            call.words[0] = call.words[0]._replace(text=name) if certain else call.words[0]
            call.hand_over("bash")
        else:
            if program.style == "slash":
                dashes = name not in self.catalog
                call.words[1:] = [
                    found for word in call.words[1:] for found in _switches(word, program, dashes)
                ]
            apply_own_program(call, program)

    def inspect(self, call: Invocation, place: ShellPath, change: str) -> None:
        if place.unknown:
            return
        if places.PROVIDER.match(place.path):
            if places.REGISTRY.match(place.path) and change == "delete":
                call.destroys("shell.registry_delete")
            return
        if places.DEVICE.match(place.path):
            call.destroys("shell.write_device")
        elif change == "delete" and (hazard := places.loss(place)):
            call.destroys(hazard)
        elif change == "permissions" and place.whole and places.loss(place) in _VITAL:
            call.destroys("shell.system_permissions")
        elif place.path.startswith("/"):
            BASH.inspect(call, place, change)
        if places.is_system(place):
            call.use("system_change")
        found = _RUNNABLE.fullmatch(place.path.lower().rpartition("/")[2])
        if change == "write" and found and found[2] != "js" and self._is_program(found[1]):
            call.raise_to("unknown", f"writes a file that cmd would run in place of {found[1]}")

    def _is_program(self, name: str) -> bool:
        return name in PROGRAMS or _shared(name) is not None


def apply_own_program(call: Invocation, program: Program) -> None:
    if program.table.get("downloads"):
        # Known beforehand, so that the file is marked whichever operand comes first.
        call.output = unknown(origin=call.output.origin | DOWNLOAD)
    apply_program(call)


def _shared(name: str) -> Program | None:
    """A program that is the same on every system, such as git."""
    program = BASH.program(name)
    if program is None or program.table.get("builtin") or program.table.get("dialect"):
        return None
    return program


def _switches(word: Value, program: Program, dashes: bool) -> list[Value]:
    """One switch to a word, each with a slash: `/f/s`, `-f` and Git Bash's `//f` all count."""
    text = word.text
    if not word.known:
        return [word._replace(prefix="") if word.prefix[:1] == "/" else word]
    if re.match(r"-[a-zA-Z?]|//\w+$", text) and dashes:
        text = "/" + text.lstrip("-/")
    if not text.startswith("/") or len(text) == 1:
        return [word._replace(pattern=None)]
    name, colon, value = text.partition(":")
    found = [f"/{part}" for part in name.split("/")[1:]]
    if program.table.get("bundles") and name.lower() not in program.flags:
        found = [f"/{letter}" for letter in name if letter != "/"]
    if not found:
        return [word]
    found[-1] += colon + value
    attached = items(program.table.get("attached", ""))
    return [
        Value(
            f"{s[:2]}:{s[2:].lstrip(':')}" if s[:2].lower() in attached else s, origin=word.origin
        )
        for s in found
    ]


def _server(path: str) -> str | None:
    found = places.SHARE.match(path.replace("/", "\\"))
    return f"https://{found[1]}/" if found and found[1] not in (".", "?") else None


def _note_environment(call: Invocation) -> None:
    """PowerShell lists variables with their values, as a drive or through .NET."""
    if call.name.startswith("[environment]::getenvironmentvariable"):
        ROLES["variable"](call, call.words[1] if call.words[1:] else Value("*"))
    elif call.name.startswith("get-") or call.name == "select-string":
        for text in [word.text for word in call.words[1:]] or [call.folder or ""]:
            if text.lower().startswith("env:"):
                ROLES["variable"](call, Value(text[len("env:") :].lstrip("\\/")))


def _follow_paths(call: Invocation, count: int) -> None:
    """Go over the newest actions, for the paths that are more or other than local files."""
    actions = call.frame.walk.actions
    for action in list(islice(reversed(actions), max(count, 0))):
        if not isinstance(action, Read | Write):
            continue
        if places.PROVIDER.match(action.path):
            del actions[action]
            if isinstance(action, Write):
                call.raise_to("unknown", f"changes {quoted(action.path, 60)}, which is not a file")
                if action.path[:2].lower() in ("hk", "ce"):
                    call.use("system_change")
        elif url := _server(action.path):
            # Even a look makes Windows log in to the server.
            writes = isinstance(action, Write)
            call.fetch(Value(url, not action.unknown), "PUT" if writes else "GET", body=writes)
        elif action.glob:
            for pattern in places.also_matched(action.path):
                actions[replace(action, path=pattern)] = None
