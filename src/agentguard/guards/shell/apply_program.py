"""Applying a program's data to one call of it."""

from __future__ import annotations

from typing import Any

from agentguard.core.actions import Risk
from agentguard.core.text import quoted
from agentguard.guards.shell.arguments import ENV_FILE_FLAGS, Arguments, pair
from agentguard.guards.shell.databases import resets_database
from agentguard.guards.shell.harm import telling_words
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.programs import Program, items
from agentguard.guards.shell.report import RANK, CommandShape
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import (
    DOWNLOAD,
    ENVIRONMENT,
    PROCESSES,
    SCRIPT,
    ShellPath,
    Value,
    joined,
    unknown,
)

UNLISTED = Program({"risk": "unknown", "operands": "argument..."})

_WHY = {
    "read_only": "",
    "writes": "changes files or settings",
    "network": "uses the network",
    "executes": "has effects that cannot be seen from its words",
    "unknown": "is not a command whose effects are known",
}
_EVERY_NAME = Value("*", pattern="*")
_CODE_ROLES = frozenset(("command", "shell", "shell...", "script", "code", "module"))


def apply_program(call: Invocation) -> None:
    """Work out what `call` does from the data of its program, built-in or the user's."""
    program = _find(call)
    if dialect := program.table.get("dialect"):
        call.hand_over(dialect)
        return
    if len(call.words) == 2 and call.spelled[1] in program.version:
        program = Program({"risk": "read_only", "style": "word", "flags": call.spelled[1]})
    as_a_file, given = call.risk, call.output.origin
    arguments = call.arguments = Arguments(program, call.words[1:])
    keys = call.keys = _keys(call, arguments)
    call.shape = _shape(call, program)
    _judge_words(call)
    state = call.frame.state
    for role, value in arguments.values:
        if role == "folder":
            ROLES[role](call, value)
    if (handler := keys.get("handler")) and handler != "none":
        call.frame.shell.handlers[handler](call)
    else:
        apply_roles(call)
    if call.frame.stdin.origin & SCRIPT and _may_read_input(call):
        call.raise_to("unknown", "may take part of the script that its shell is reading")
    if keys.get("here") or RANK[call.risk] >= RANK["executes"]:
        _works_here(call)
    if RANK[keys["risk"]] >= RANK["executes"] and resets_database(call.words):
        call.use("database_delete")
    if call.risk != "read_only":
        call.telling = telling_words(call, as_a_file)
    if given & ENVIRONMENT and _prints_what_it_is_given(call):
        call.shows_environment = True
    if not keys.get("same_shell") or not call.frame.shell.is_builtin(call):
        call.frame.state = state


def _prints_what_it_is_given(call: Invocation) -> bool:
    """A command that only reads has no other use for a secret, unless it tests or counts it."""
    return call.risk == "read_only" and call.keys.get("handler") != "test" and call.name != "wc"


def _find(call: Invocation) -> Program:
    head, frame = call.words[0], call.frame
    if head.origin & DOWNLOAD and not head.prefix:
        call.destroys("shell.download_execute")
    if not head.exact:
        call.spelled = (None, *call.spelled[1:])
        call.raise_to("unknown", "runs a program whose name is not worked out")
    call.name, certain = frame.shell.identify(head.text)
    # A script that the policy describes by its path is that script only in the workspace.
    fixed = certain or head.text.startswith("/") or frame.state.folders == ("",)
    if head.exact and fixed and (own := frame.walk.programs.get(head.text)):
        return own
    if not certain and head.exact:
        call.runs_code(head)
        ROLES["argument"](call, head)
    program = frame.walk.programs.get(call.name) or frame.shell.program(call.name)
    if program is None and not certain:
        return _LOCAL
    return program or UNLISTED


_LOCAL = Program({"risk": "executes", "operands": "argument..."})


def _keys(call: Invocation, arguments: Arguments) -> dict[str, Any]:
    """The program's keys with those of its cases. Of several risks, the highest holds."""
    keys = dict(arguments.program.table)
    own: list[Risk] = []
    inherited: list[Risk] = []
    for case in arguments.cases:
        keys.update(case.table)
        if "risk" in case.table:
            (own if case in arguments.program.cases else inherited).append(case.table["risk"])
        for name in case.implies:
            arguments.flags.setdefault(name, [])
    risks = (own or [arguments.program.table.get("risk", "unknown")]) + inherited
    risk = keys["risk"] = max(risks, key=RANK.__getitem__) if risks[1:] else risks[0]
    call.raise_to(risk, _WHY[risk])
    if hazard := keys.get("destructive"):
        call.destroys(hazard)
    if category := keys.get("category"):
        call.use(category)
    call.discards = call.discards or keys.get("discards", False)
    return keys


def _judge_words(call: Invocation) -> None:
    """Whatever the data does not vouch for makes a command `unknown`."""
    arguments, keys = call.arguments, call.keys
    if keys["risk"] == "executes" or keys.get("own_flags"):
        pass
    elif arguments.unlisted:
        flag = quoted(arguments.unlisted[0], 40)
        call.raise_to("unknown", f"has the flag {flag}, which is not known to be harmless")
    elif arguments.vague and not keys.get("inert"):
        word = quoted(arguments.vague.text, 40)
        advice = "If it names files, put `--` before it or start it with `./`"
        call.raise_to(
            "unknown", f"has the word {word}, which could turn out to be a flag. {advice}"
        )
    if call.settings and RANK[call.risk] < RANK["executes"]:
        name = quoted(call.settings[0].partition("=")[0])
        call.raise_to("unknown", f"runs with {name} set, which can change what it does")


def apply_roles(call: Invocation) -> None:
    """Turn flag values and operands into actions. A handler may call this too."""
    arguments, keys = call.arguments, call.keys
    roles = items(keys.get("operands", ""))
    operands = arguments.operands
    if "default" in keys and len(operands) < len(roles):
        operands = [*operands, Value(keys["default"])]
    for role, value in arguments.values:
        if role == "spill":
            role = roles[-1].removesuffix("...") if roles else "text"
        if role in ROLES and role != "folder":
            ROLES[role](call, value)
    inner: list[Value] = []
    if roles and roles[-1] in ("command", "shell..."):
        operands, inner = operands[: len(roles) - 1], operands[len(roles) - 1 :]
        if any(operand.many or operand.pattern for operand in operands):
            call.raise_to("unknown", "has a word that could turn out to be the command to run")
    before = ""
    for found, operand in pair(roles, operands):
        if found in ("url", "host") and arguments.may_be_value(operand):
            call.fetch(operand.guessed())
        elif found == "argument" and before in ENV_FILE_FLAGS:
            # After a script's name, flags are the script's own and have not been sorted out.
            ROLES["settings"](call, operand)
        elif found:
            ROLES[found](call, operand)
        elif keys["risk"] == "executes":
            ROLES["argument"](call, operand)
        else:
            call.raise_to("unknown", f"has {quoted(operand.text, 40)}, whose meaning is not known")
        before = operand.text
    if "stdin" in keys:
        _reads_stdin(call, operands or inner)
    if "output" in keys:
        _output(call, len(arguments.operands) >= len(roles) > 0)
    if inner:
        _run_inner(call, roles[-1], inner)


def _run_inner(call: Invocation, role: str, inner: list[Value]) -> None:
    keys = call.keys
    remote = keys.get("remote", False)
    if inner[0].text == "--":
        inner = inner[1:]
    if role == "command":
        call.frame.shell.wrap(call, inner)
    else:
        call.open(joined(inner), dialect="bash", remote=remote)


def _reads_stdin(call: Invocation, operands: list[Value]) -> None:
    kind, stdin = call.keys.get("stdin"), call.frame.stdin
    if not kind or any(role in ("code", "module", "shell") for role, _ in call.arguments.values):
        return
    if kind == "sql":
        ROLES["sql"](call, stdin)
    elif not operands or operands[0].text.startswith(("-", "/dev/stdin")):
        if kind == "shell" and (stdin.known or stdin.origin):
            call.open(stdin, dialect="bash", remote=call.keys.get("remote", False))
        else:
            ROLES["code"](call, stdin)


def _output(call: Invocation, has_files: bool) -> None:
    kind, stdin, origin = call.keys.get("output"), call.frame.stdin, call.output.origin
    operands = call.arguments.operands
    if kind == "processes":
        call.output = unknown(origin=origin | PROCESSES)
    elif not kind or not _usual_output(call):
        return
    elif kind == "number" or (kind == "count" and (not has_files or _one_file(call))):
        call.output = Value("...", False, many=True, number=True, origin=origin)
    elif kind == "commit":
        call.output = Value("...", False, many=True, origin=origin, commit=True)
    elif kind == "program" and len(operands) == 1:
        call.output = unknown(f".../{operands[0].text}", origin)
    elif kind == "names" and call.spelled == ("ls",):
        call.output = Value("...", False, origin=origin, places=tuple(call.places(_EVERY_NAME)))
    elif kind == "copy" or (kind == "input" and not has_files and not call.arguments.flags):
        call.output = stdin.guessed() if has_files else stdin
    elif kind == "lines" and not has_files:
        places = tuple((_some(p) if p.whole else p)._replace(filtered=True) for p in stdin.places)
        places = () if any(p.glob and p.names is None for p in places) else places
        call.output = Value("...", False, None, stdin.number, "", stdin.number, origin, places)
    elif kind == "files":
        names = operands[len(items(call.keys["operands"])) - 1 :] or [Value(".")]
        found = (place for name in names for place in call.places(name))
        places = tuple(_some(place)._replace(found=call.survey_of(place)) for place in found)
        call.output = Value("...", False, origin=origin, places=places)


def _usual_output(call: Invocation) -> bool:
    arguments = call.arguments
    repeated = call.keys["output"] == "number" and len(arguments.values) > 1
    lists_found = call.keys["output"] == "files" and arguments.vague and arguments.vague.places
    vague = arguments.vague and not lists_found
    return not (vague or repeated or arguments.has("--help", "--version", "--verbose"))


def _one_file(call: Invocation) -> bool:
    """`grep -c` names its files only if there are several. `wc` always does."""
    operands = call.arguments.operands
    single = not any(operand.many or operand.pattern for operand in operands)
    return single and len(operands) == len(items(call.keys["operands"])) == 2


def _some(place: ShellPath) -> ShellPath:
    return place._replace(whole=False, names=place.names or ("",))


def _may_read_input(call: Invocation) -> bool:
    if call.keys.get("handler") in ("read", "xargs", "dd", "tr") or call.name in (
        "tee",
        "envsubst",
    ):
        return True
    named = any(word.text == "-" or "/dev/" in word.text or not word.known for word in call.words)
    return "read" in call.keys.get("operands", "") and (named or not call.files)


def _works_here(call: Invocation) -> None:
    """A program such as git or make acts on the current folder without naming it."""
    if call.frame.state.folders == ("",) or call.keys.get("builtin"):
        return
    places = tuple(place for place in call.frame.state.places() if place.path != ".")
    if not places:
        return
    here = Value(".", False, places=places)
    if call.keys["risk"] == "writes":
        call.write(here)
    else:
        call.read(here)


def _shape(call: Invocation, program: Program) -> CommandShape:
    arguments, words = call.arguments, call.words
    roles = arguments.program.roles
    # The prefix reaches to the last subcommand, or to the script or module that is run.
    named = [value for role, value in arguments.values if role == "module"]
    if not named and roles[:1] == ["script"]:
        named = arguments.operands[:1]
    has_commands = "commands" in arguments.program.table or program is UNLISTED
    prefix = 1
    for aliases in arguments.path:
        prefix = next(at for at in range(prefix, len(words)) if words[at].text in aliases) + 1
    inline = not {"code", "shell"}.isdisjoint([role for role, _ in arguments.values])
    open_ended = inline or not _CODE_ROLES.isdisjoint(roles) or call.keys.get("open_ended", False)
    if named and not inline and named[0].exact and named[0].text != "-" and named[0] in words[1:]:
        prefix, open_ended = words.index(named[0], 1) + 1, False
    elif has_commands or "targets" in call.keys:
        if arguments.operands and arguments.operands[0] in words[prefix : prefix + 1]:
            prefix += 1
        elif "commands" in arguments.program.table:
            open_ended = True
    return CommandShape(
        (call.name, *program.aliases),
        tuple(arguments.path),
        frozenset(arguments.flags),
        tuple([v.text if v.known else None for _, v in arguments.values]),
        tuple([o.text if o.known else None for o in arguments.operands]),
        frozenset(arguments.unsure),
        tuple([word.pattern for word in words if word.pattern]),
        arguments.vague is not None,
        has_commands,
        open_ended,
        prefix,
    )
