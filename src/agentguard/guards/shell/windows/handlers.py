"""Commands of both shells whose meaning takes more than data to say."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from agentguard.guards.shell.apply_program import apply_roles
from agentguard.guards.shell.bash.shell import BASH
from agentguard.guards.shell.invocation import Invocation, by_name
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import (
    PROCESSES,
    UNKNOWN,
    ShellPath,
    Value,
    escape,
    joined,
    origin_of,
    unknown,
)
from agentguard.guards.shell.surveys.folders import FolderSearch
from agentguard.guards.shell.surveys.selections import Selection
from agentguard.guards.shell.windows.places import SHARE


def look(call: Invocation, paths: Iterable[Value], *, inside: bool) -> None:
    """Only names are shown, so what is read is a folder: the path itself, or the one above it."""
    for place in (place for path in paths for place in call.places(path)):
        path = place.path
        if place.glob:
            path = re.split(r"[*?[]", path)[0].rpartition("/")[0] or path[: path[0] == "/"]
            if ".." in place.path[len(path) :]:
                place = place._replace(unknown=True)
        elif not inside and not place.unknown and path.rpartition("/")[2] not in ("..", "~"):
            path = path if SHARE.match(path) else posixpath.dirname(path)
        folder = path + "/" if path.endswith(":") else path or "."
        call.read(Value(folder, False, places=(ShellPath(folder, unknown=place.unknown),)))


def entries(place: ShellPath, name: str, recursive: bool) -> ShellPath:
    """What a search for `name` finds in a folder."""
    if place.unknown:
        return place
    folder = place.path if place.glob else escape(place.path)
    every = name in ("*", "*.*")
    below = f"**/{name}" if recursive and not every else name
    found = FolderSearch(folder or ".", True, Selection()) if recursive and every else None
    return ShellPath(posixpath.join(folder, below), glob=True, whole=bool(found), found=found)


def at_any_depth(call: Invocation, path: Value) -> Value:
    """With `/s`, the last name of a path is looked for in every subfolder too."""
    found = []
    for place in call.places(path):
        folder, name = posixpath.split(place.path)
        if name.strip("*.") and name != "~" and not (place.unknown or SHARE.match(place.path)):
            name = name if place.glob else escape(name)
            found.append(entries(place._replace(path=folder), name, True))
        elif not name.strip("*.") and place.glob:
            place = place._replace(found=FolderSearch(folder or ".", True, Selection()))
        found.append(place)
    return path._replace(places=tuple(found))


def searches(call: Invocation) -> None:
    """del, findstr and xcopy, whose files are searched for with `/s`."""
    arguments = call.arguments
    if arguments.has("/s") or call.keys.get("recursive"):
        start = int(call.keys["operands"].startswith("text"))
        end = 1 if call.name == "xcopy" else None
        paths = arguments.operands[start:end]
        arguments.operands[start:end] = [at_any_depth(call, path) for path in paths]
    apply_roles(call)


def listing(call: Invocation) -> None:
    paths = call.arguments.operands or [Value(".")]
    look(call, paths, inside=True)
    if call.arguments.has("/s") and call.arguments.has("/b"):
        found = []
        for place in (place for path in paths for place in call.places(path)):
            folder, name = posixpath.split(place.path) if place.glob else (place.path, "*")
            found.append(entries(place._replace(path=folder), name, True))
        call.output = Value("...", False, origin=call.output.origin, places=tuple(found))


def exists(call: Invocation) -> None:
    look(call, call.arguments.operands[-1:], inside=False)


def where(call: Invocation) -> None:
    apply_roles(call)
    for operand in call.arguments.operands:
        if not operand.known or re.search(r"[\\/:]", operand.text):
            look(
                call,
                [operand._replace(text=operand.text.rpartition(":")[0] or operand.text)],
                inside=True,
            )


def move_to(call: Invocation, target: Value) -> None:
    frame, found = call.frame, call.places(target)
    if any(SHARE.match(place.path) or place.unknown for place in found):
        call.read(target)
    call.failed = frame.state
    folders = [None if p.unknown or p.glob or p.whole else p.path for p in found]
    # A value such as `$PWD` was relative to the folder that is being left.
    variables = {
        name: unknown(origin=value.origin) if value.text.startswith(".") else value
        for name, value in frame.state.variables.items()
    }
    frame.state = frame.state._replace(variables=variables).moved(folders or [None])


def go_back(call: Invocation) -> None:
    call.failed = call.frame.state
    call.frame.state = call.frame.state.moved([None])


def kill(call: Invocation) -> None:
    """Stopping whatever a search of the processes found is stopping them by name."""
    if (origin_of(call.words) | call.frame.stdin.origin) & PROCESSES:
        call.destroys("shell.kill_by_name")


def copy(call: Invocation) -> None:
    """cmd's `copy a+b c`. With no destination, files are copied to the current folder."""
    operands = call.arguments.operands
    parts = [
        operand._replace(text=text) if operand.known else operand
        for operand in operands[:-1] or operands
        for text in operand.text.split("+")
        if text
    ]
    target = operands[-1] if len(operands) > 1 else Value(".")
    call.arguments.operands = [*parts, target]
    if len(parts) > 1:
        # They are joined into one file, which is the first if no other is named.
        call.write(target if len(operands) > 1 else parts[0])
    apply_roles(call)


def renamed(call: Invocation, old: Value, new: Value) -> None:
    """The new name is in the folder of the old one."""
    ROLES["move"](call, old)
    if old.known and new.known and not re.search(r"[\\/]", new.text):
        new = new._replace(text=re.sub(r"[^\\/]*$", "", old.text.rstrip("\\/"), count=1) + new.text)
    elif not old.known:
        new = unknown(new.text)
    call.write(new)


def rename(call: Invocation) -> None:
    if len(call.arguments.operands) == 2:
        renamed(call, *call.arguments.operands)
    else:
        call.raise_to("unknown", "does not have one old name and one new name")


def robocopy(call: Invocation) -> None:
    arguments = call.arguments
    if len(arguments.operands) < 2:
        return
    source, target, *names = arguments.operands
    for role, value in arguments.values:
        ROLES.get(role, ROLES["text"])(call, value)
    if names and source.known and target.known and not call.keys.get("discards"):
        pairs = [
            [joined([f, n])._replace(text=f"{f.text}/{n.text}") for f in (source, target)]
            for n in names
        ]
    else:
        pairs = [[source, target]]
    for old, new in pairs:
        call.read(old, recursive=True)
        if arguments.has("/mov", "/move"):
            call.write(old, recursive=True, change="delete")
        call.write(new, recursive=True, change="delete" if arguments.has("/mir") else "write")


def forfiles(call: Invocation) -> None:
    flags = call.arguments.flags
    folder = (flags.get("/p") or [Value(".")])[0]
    look(call, [folder], inside=True)
    for command in flags.get("/c", ()):
        call.raise_to("executes", "runs a command for each file")
        mask = (flags.get("/m") or [Value("*")])[0].text
        mask = f"**\\{mask}" if "/s" in flags and mask.strip("*.") else mask
        # With a date, it is only some of the files.
        each = "%file%" if "/d" in flags else f'"{folder.text}\\{mask}"'
        text = each.join(re.split(r"(?i)@(?:file|path|relpath)", command.text))
        call.open(command._replace(text=text), dialect="cmd")


def runs_rest(call: Invocation) -> None:
    """runas, sudo and their kin: after their own words comes a command."""
    words = call.words[1:]
    while words and words[0].text.startswith(("/", "-", "\\\\")):
        takes = words[0].text.lower() in call.keys.get("takes_value", "").split()
        words = words[1 + takes :]
    if len(words) == 1:
        call.open(words[0], dialect="cmd")
    else:
        call.wrap(words, stdin=UNKNOWN)


def schedules(call: Invocation) -> None:
    for command in call.arguments.flags.get("/tr", ()):
        call.open(command, dialect="cmd", helper=True)


def by_words(call: Invocation) -> None:
    """netsh, wmic and others take a sentence. The first of `sentences` that matches it holds."""
    sentence = " ".join(word.text for word in call.words[1:]).lower()
    for entry in call.keys["sentences"]:
        if re.match(entry["matches"], sentence):
            if entry.get("risk") != "read_only" or not all(word.known for word in call.words):
                call.raise_to("unknown", "can change the system")
            if "category" in entry:
                call.use(entry["category"])
            if "destructive" in entry:
                call.destroys(entry["destructive"])
            if entry.get("output") == "processes":
                call.output = unknown(origin=call.output.origin | PROCESSES)
            if found := entry.get("runs") and re.search(entry["runs"], joined(call.words).text):
                call.open(Value(found[1]), dialect="cmd", helper=True)
            return
    call.raise_to("unknown", "is not a command whose effects are known")


def runs_address(call: Invocation) -> None:
    """mshta, regsvr32 and others run what they are given, even from a URL."""
    for word in call.words[1:]:
        if found := re.search(r"(?i)https?://[^\s\"')]*", word.text):
            call.fetch(Value(found[0], word.known))
            call.destroys("shell.download_execute")
        else:
            call.runs_code(word)
            ROLES["argument"](call, word)


def transfers(call: Invocation) -> None:
    """certutil and bitsadmin: a URL, and after it the file that it is saved as."""
    operands = call.arguments.operands
    for at, operand in enumerate(operands):
        if "://" in operand.text:
            ROLES["url"](call, operand)
            for target in operands[at + 1 : at + 2]:
                call.write(target)
            return
    apply_roles(call)


def attributes(call: Invocation) -> None:
    """attrib shows attributes, or with `+r` and the like sets them."""
    words = call.arguments.operands
    paths = [word for word in words if not word.text.startswith(("+", "-", "/"))] or [Value("*")]
    if any(word.text.startswith(("+", "-")) or re.search(r"[,;=]", word.text) for word in words):
        for path in paths:
            ROLES["permissions"](call, path)
    else:
        look(call, paths, inside=False)


def timeout(call: Invocation) -> None:
    """With a command after the time, it is Git's program of that name."""
    call.wrap(call.arguments.operands[1:])


def runs_joined(call: Invocation) -> None:
    call.open(joined(call.words[1:]), dialect="cmd")


# Bash's are for the programs that are the same on every system.
HANDLERS = BASH.handlers | by_name(
    "windows.",
    attributes, by_words, copy, exists, forfiles, go_back, kill, listing, rename, robocopy,
    runs_address, runs_joined, runs_rest, schedules, searches, timeout, transfers, where,
)  # fmt: skip
