"""The cmdlets and .NET calls whose meaning takes more than data to say."""

from __future__ import annotations

import posixpath
import re

from agentguard.guards.shell.apply_program import apply_roles
from agentguard.guards.shell.invocation import Invocation, by_name
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import (
    PROCESSES,
    UNKNOWN,
    ShellPath,
    Value,
    joined,
    origin_of,
    unknown,
)
from agentguard.guards.shell.windows import handlers, places, values
from agentguard.guards.shell.windows.powershell import evaluate, parts
from agentguard.guards.shell.windows.powershell.parts import CODE, FILES

_HOLDS_CODE = re.compile(r"(?i)function|variable|alias")


def given(call: Invocation, *names: str) -> list[Value]:
    return [value for name in names for value in call.arguments.flags.get(name, ())]


def _piped(call: Invocation) -> tuple[Value, ...]:
    return () if call.frame.stdin is UNKNOWN else parts.items_of(call.frame.stdin)


def _paths(call: Invocation) -> list[Value]:
    """What -Path names or else the pipeline gives, narrowed by -Include and -Filter."""
    paths = given(call, "-path") or list(_piped(call))
    names = given(call, "-include") or given(call, "-filter")
    if not names or not all(name.known for name in names):
        return paths
    found = []
    for path in paths:
        narrow = path.exact and re.search(r"(?:^|[\\/])\*$", path.text)
        if call.arguments.has("-recurse") and (narrow or (path.exact and "*" not in path.text)):
            start = path.text[:-1] if narrow else path.text.rstrip("\\/") + "/"
            deep = (("**/" if n.text.strip("*.") else "") + n.text for n in names)
            found += [Value(start + name) for name in deep]
        else:
            found += [n._replace(text=path.text[:-1] + n.text) for n in names] if narrow else [path]
    return found


def general(call: Invocation) -> None:
    """The data's `path` is the role of -Path, which the pipeline can fill too."""
    if role := call.keys.get("path"):
        for path in _paths(call) or [UNKNOWN]:
            ROLES[role](call, path)
            _mark_code(call, path)
            call.discards |= role == "delete" and any(place.glob for place in path.places)
    apply_roles(call)


def _mark_code(call: Invocation, path: Value) -> None:
    if any(place.unknown or _HOLDS_CODE.match(place.path) for place in call.places(path)):
        call.output = call.output._replace(origin=call.output.origin | CODE)


def content(call: Invocation) -> None:
    call.output = parts.without(call.output, FILES | CODE)
    general(call)


def children(call: Invocation) -> None:
    paths = given(call, "-path") or list(_piped(call)) or [Value(".")]
    handlers.look(call, paths, inside=True)
    names = [name.text if name.known else "*" for name in given(call, "-include", "-filter")]
    deep = call.arguments.has("-recurse", "-depth")
    found: list[ShellPath] = []
    for place in (place for path in paths for place in call.places(path)):
        folder, last = posixpath.split(place.path)
        if place.glob and not place.unknown:
            place, patterns = (
                place._replace(path=folder),
                names if last == "*" and names else [last],
            )
        else:
            patterns = names or ["*"]
            if "." in last[1:] and last != "..":
                found.append(place)  # It may be a file, which lists as itself.
        found += [handlers.entries(place, pattern, deep) for pattern in patterns]
    _give_files(call, paths, [] if call.arguments.has("-name") else found)


def item(call: Invocation) -> None:
    """Cmdlets that show a file without opening it."""
    paths = _paths(call)
    handlers.look(call, paths, inside=False)
    _give_files(call, paths, [place for path in paths for place in call.places(path)])


def _give_files(call: Invocation, paths: list[Value], found: list[ShellPath]) -> None:
    call.output = Value("...", False, origin=call.output.origin | FILES, places=tuple(found[:64]))
    if len(found) > 64:
        call.output = call.output._replace(places=())
    for path in paths:
        _mark_code(call, path)


def search(call: Invocation) -> None:
    """Select-String searches text that is piped to it, but opens files that are."""
    objects = [v for v in (*_piped(call), *given(call, "-inputobject")) if v.origin & FILES]
    for path in _paths(call) if call.arguments.has("-path") else objects:
        call.read(path)
    call.output = parts.without(call.output, FILES | CODE)


def narrows(call: Invocation) -> None:
    """Some of the input comes out: which files those are is not known."""
    stdin = call.frame.stdin
    # As with `find`, a test of names, dates or sizes leaves far less than the whole tree.
    few = call.name == "where-object" and re.search(r"(?i)name|extension|time|length", call.source)
    kept = tuple(p for p in stdin.places if _is_narrow(p) or (not few and places.loss(p)))
    origin = stdin.origin | origin_of(given(call, "-inputobject"))
    whole = len(kept) == len(stdin.places)
    call.output = Value("...", False, origin=origin, places=kept if whole else ())


def _is_narrow(place: ShellPath) -> bool:
    return not place.glob or bool(place.path.rpartition("/")[2].strip("*."))


def select(call: Invocation) -> None:
    narrows(call)
    if properties := given(call, "-property"):
        # An object with a `Path` of its own making can name any file.
        call.output = unknown(origin=call.output.origin | origin_of(properties))
    for name in given(call, "-expandproperty"):
        call.output = evaluate.member(call.output, name, "...")


def for_each(call: Invocation) -> None:
    blocks = given(call, "-process", "-begin", "-end", "-parallel")
    members = given(call, "-membername") + [b for b in blocks[:1] if not parts.is_block(b)]
    if members:
        subject = (given(call, "-inputobject") or [call.frame.stdin])[0]
        _member_or_method(call, subject, members[0], blocks[1:] + given(call, "-argumentlist"))
    elif not all(map(parts.is_block, blocks)):
        call.raise_to("unknown", "runs a script block that is not spelled out")
    elif call.arguments.has("-inputobject"):
        call.raise_to("unknown", "takes its input from a parameter")
    else:
        found = blocks[0].places if len(blocks) == 1 else ()
        call.output = Value("...", False, origin=origin_of(blocks), places=found)


def _member_or_method(
    call: Invocation, subject: Value, name: Value, arguments: list[Value]
) -> None:
    """`ForEach-Object Delete` calls a method, just as `ForEach-Object Name` reads a property."""
    if name.known and name.text.lower() in evaluate.PROPERTIES:
        call.output = evaluate.member(subject, name, "...")
    else:
        call.wrap([name._replace(text=f".{name.text}()"), subject, *arguments])


def each_method(call: Invocation) -> None:
    """`.ForEach()` and `.Where()`."""
    if not call.words[2:] or not parts.is_block(call.words[2]):
        call.raise_to("unknown", "runs a script block that is not spelled out")


def replace_method(call: Invocation) -> None:
    if call.words[1].origin & FILES:
        call.raise_to("unknown", "replaces a file, if it is called on one")


def write_output(call: Invocation) -> None:
    found = given(call, "-inputobject")
    if found:
        call.output = found[0]._replace(pattern=None) if len(found) == 1 else parts.several(found)


def join_path(call: Invocation) -> None:
    first, rest = given(call, "-path"), given(call, "-childpath")
    if len(first) == 1 and rest:
        pieces = [piece for child in rest for piece in (Value("\\"), child)]
        call.output = values.concatenate([first[0], *pieces])


def location(call: Invocation) -> None:
    call.output = values.HERE


def special_folder(call: Invocation) -> None:
    name = call.words[-1].text.upper() if call.words[-1].known else ""
    if name in ("USERPROFILE", "PROGRAMFILES", "WINDOWS"):
        call.output = values.usual("WINDIR" if name == "WINDOWS" else name)


def set_location(call: Invocation) -> None:
    if call.frame.forks:
        call.raise_to("unknown", "changes the folder in a pipeline or a script block")
    target = (given(call, "-path") or _piped(call) or [Value("~")])[0]
    if target.text in ("-", "+"):
        handlers.go_back(call)
    elif given(call, "-path") or call.name == "set-location":
        handlers.move_to(call, target)


def pop_location(call: Invocation) -> None:
    if call.frame.forks:
        call.raise_to("unknown", "changes the folder in a pipeline or a script block")
    handlers.go_back(call)


def transfer(call: Invocation) -> None:
    """Copy-Item and Move-Item."""
    sources = _paths(call) or [UNKNOWN]
    for source in sources:
        ROLES[call.keys["path"]](call, source)
    target = (given(call, "-destination") or [Value(".")])[0]
    call.arguments.operands = [*sources, target]
    ROLES["destination"](call, target)


def rename(call: Invocation) -> None:
    for path in _paths(call) or [UNKNOWN]:
        handlers.renamed(call, path, (given(call, "-newname") or [UNKNOWN])[0])


def new_item(call: Invocation) -> None:
    paths = given(call, "-path") or [Value(".")]
    for name in given(call, "-name")[:1]:
        paths = [values.concatenate([path, Value("/"), name]) for path in paths]
    if not call.arguments.has("-path", "-name"):
        paths = [UNKNOWN]
    for path in paths:
        call.write(path)
    kinds = given(call, "-itemtype")
    if any(not kind.known or not re.match("(?i)[fd]", kind.text) for kind in kinds):
        for target in given(call, "-value"):  # It is a link, and this is where it leads.
            ROLES["edit"](call, target)


def request(call: Invocation) -> None:
    body = call.arguments.has("-body", "-infile", "-form") or bool(_piped(call))
    method = next((m.text.upper() if m.known else "POST" for m in given(call, "-method")), "GET")
    call.keys = {
        **call.keys,
        "method": method,
        "body": body or method not in ("GET", "HEAD", "DELETE"),
    }
    apply_roles(call)


def finds_command(call: Invocation) -> None:
    """What comes out is likely to be called, and then stands for the command of that name."""
    apply_roles(call)
    for name in given(call, "-name")[:1] if call.name == "get-command" else ():
        call.output = unknown(f".../{name.text}", call.output.origin)


def processes(call: Invocation) -> None:
    if not call.arguments.has("-id"):
        call.output = unknown(origin=call.output.origin | PROCESSES)


def instances(call: Invocation) -> None:
    """What is done to a WMI object depends on its class, which its origin stands for."""
    text = " ".join(word.text for word in call.words).lower()
    if "win32_process" in text and not re.search(r"\bprocessid\s*=", text):
        call.output = unknown(origin=call.output.origin | PROCESSES)
    if "shadowcopy" in text:
        call.output = unknown(origin=call.output.origin | parts.SHADOW_COPIES)
    if "win32_product" in text or not all(word.known for word in call.words):
        call.raise_to("unknown", "may ask for a class whose listing repairs installed software")
    elif re.search(r"ping|\\\\|datafile|directory", text):
        call.raise_to("unknown", "may ask for a class that reaches files or other machines")


def removes_instance(call: Invocation) -> None:
    if call.output.origin & parts.SHADOW_COPIES:
        call.destroys("shell.delete_backups")
    if call.name == ".delete()" and call.words[1].places:
        call.write(call.words[1], recursive=len(call.words) > 2, change="delete")
    handlers.kill(call)


def expression(call: Invocation) -> None:
    for script in given(call, "-command") or call.arguments.operands or _piped(call):
        call.open(script, same_shell=True)


def runs_blocks(call: Invocation) -> None:
    """Invoke-Command and its kin. Blocks that are spelled out have been judged already."""
    for block in given(call, "-scriptblock") + call.arguments.operands[:1]:
        if not parts.is_block(block):
            call.runs_code(block)
    apply_roles(call)


def start_process(call: Invocation) -> None:
    for folder in given(call, "-workingdirectory"):
        ROLES["folder"](call, folder)
    apply_roles(call)
    line = joined(given(call, "-argumentlist"))
    for program in given(call, "-filepath"):
        if re.match(r"(?i)https?://", program.text):
            call.fetch(program)
        else:
            # The arguments are joined with spaces, and the program splits them again.
            call.wrap([program, *values.split(line)])


def measures(call: Invocation) -> None:
    if not all(map(parts.is_block, given(call, "-expression"))):
        call.raise_to("unknown", "runs a script block that is not spelled out")


def dotnet_files(call: Invocation) -> None:
    """.NET starts a relative path at the folder where PowerShell began, whatever `cd` did since."""
    call.frame.state = call.frame.state.moved([*call.frame.state.folders, ""])
    apply_roles(call)


HANDLERS = handlers.HANDLERS | by_name(
    "powershell.",
    children, content, dotnet_files, each_method, expression, finds_command, for_each, general,
    instances, item, join_path, location, measures, narrows, new_item, pop_location, processes,
    removes_instance, rename, replace_method, request, runs_blocks, search, select, set_location,
    special_folder, start_process, transfer, write_output,
)  # fmt: skip
