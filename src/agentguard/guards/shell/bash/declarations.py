"""The shell's own commands that set variables."""

from __future__ import annotations

import re

from agentguard.guards.shell.bash import variables, zsh
from agentguard.guards.shell.bash.expand import calculate, lookup
from agentguard.guards.shell.bash.tokens import ARRAY
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import NUMBER, UNKNOWN, Value, either, unknown

_NOT_PLAIN = "sets a variable whose name is not plain"


def handle_declare(call: Invocation) -> None:
    """`declare`, `local`, `export`, `readonly` and `typeset`."""
    call.spelled = tuple(None if word and ARRAY in word else word for word in call.spelled)
    if not call.arguments.operands and call.name != "local" and not call.arguments.has("-F"):
        call.shows_environment = True
    for operand in call.arguments.operands:
        # Outside a function, zsh prints a variable that is declared with no value and no flag.
        bare = not (call.arguments.flags or call.frame.walk.locals or "=" in operand.text)
        prints = call.arguments.has("-p") or (bare and call.name not in ("export", "readonly"))
        if prints and operand.text not in call.frame.state.variables:
            ROLES["variable"](call, operand)
        start = operand.text if operand.exact else operand.prefix
        found = re.match(r"([A-Za-z_]\w*)(\+?=|$)", start, re.ASCII)
        if not found or operand.many or not (found[2] or operand.exact):
            call.raise_to("unknown", _NOT_PLAIN)
            call.frame.state = call.frame.state.forget()
        elif call.arguments.has("-p", "-F"):
            if found[2] or call.name in ("export", "readonly"):
                call.raise_to("unknown", "may or may not set a variable")
        else:
            _declare(call, found[1], found[2], operand.after(found.end()))


def _declare(call: Invocation, name: str, operator: str, value: Value) -> None:
    frame, has, old = call.frame, call.arguments.has, lookup(name, call.frame)
    was_array = variables.may_be_array(name, frame.state)
    is_array = value.text.startswith(ARRAY)
    # Text in parentheses is expanded again when it is given to an array.
    may_be_list = operator and not is_array and (not value.exact or value.text.startswith("("))
    if may_be_list and (was_array or has("-a", "-A")):
        call.raise_to("unknown", "gives an array text that bash expands a second time")
    declares = call.name in ("local", "declare", "typeset")
    scoped = declares and bool(frame.walk.locals)
    # These can fail, or set some other variable than the one in sight.
    fails = has("-g") or (bool(call.arguments.flags) and not declares) or (has("-a") and has("-A"))
    fails = fails or (call.name == "local" and (not scoped or bool(frame.wrappers)))
    if scoped:
        frame.walk.locals[-1] |= {name, f"{name}[]"} if was_array or has("-A") else {name}
    if was_array or is_array or has("-a", "-A"):
        fresh = not fails and (not was_array or variables.is_keyed(name, frame.state))
        variables.mark_array(name, "A" if has("-A") and fresh else "a", frame)
        empty = (
            not operator or call.source.endswith(f" {name}=()")
        ) and name not in frame.state.variables
        value = NUMBER if empty else unknown(origin=value.origin)
    elif not operator:
        value = either(old, Value("")) if scoped else old
    elif operator != "=" or fails:
        value = unknown(origin=old.origin | value.origin)
    if variables.bind(name, value, frame, exported=call.name == "export" or has("-x")):
        call.raise_to("unknown", "can change what later commands do")
    if call.name == "readonly" or has("-r"):
        frame.walk.fixed.add(name)


def _set(call: Invocation, name: Value, value: Value) -> None:
    if not variables.is_name(name):
        call.raise_to("unknown", _NOT_PLAIN)
        call.frame.state = call.frame.state.forget()
    elif variables.bind(name.text, value, call.frame):
        call.raise_to("unknown", "can change what later commands do")


def handle_read(call: Invocation) -> None:
    """`read`, `mapfile` and `getopts`."""
    arguments, stdin = call.arguments, call.frame.stdin
    names = arguments.operands[1:2] if call.name == "getopts" else arguments.operands
    arrays = arguments.flags.get("-a", []) if call.name == "read" else names or [Value("MAPFILE")]
    zsh.check_numbers(call, arguments.flags.get("-t", []))
    value = unknown(origin=stdin.origin)
    # A whole line of what `find` printed names one of the files that it found.
    whole_line = call.name == "read" and len(names) == 1 and not arguments.has("-u", "-n", "-N")
    separators = [*arguments.flags.get("-d", ()), call.frame.state.variables.get("IFS", Value(""))]
    if whole_line and all(separator == Value("") for separator in separators):
        value = value._replace(places=stdin.places)
    for name in (*names, *arrays):
        _set(call, name, value)
    if call.name == "read" and stdin.exact and not arguments.has("-u", "-d"):
        fields = stdin.text.partition("\n")[0].split(maxsplit=len(names) - 1)
        for name, field in zip(names, fields, strict=False):
            variables.note_likely(name.text, [field], call.frame)
    for name in arrays:
        variables.mark_array(name.text, "a", call.frame)


def handle_unset(call: Invocation) -> None:
    frame = call.frame
    for name in call.arguments.operands:
        if name.text in frame.state.functions:
            frame.state = frame.state._replace(functions={**frame.state.functions, name.text: None})
        if variables.may_be_array(name.text, frame.state):
            variables.mark_array(name.text, "a", frame)
        _set(call, name, UNKNOWN)


def handle_let(call: Invocation) -> None:
    for word in call.words[1:]:
        calculate([word], call.source, call.frame)
