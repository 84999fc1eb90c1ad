"""The shell's own commands that move it, print, test or run text."""

from __future__ import annotations

import posixpath
import re
from itertools import cycle

from agentguard.guards.shell.bash import zsh
from agentguard.guards.shell.bash.expand import calculate, current_folder, lookup
from agentguard.guards.shell.bash.variables import is_name
from agentguard.guards.shell.bash.words import unescape
from agentguard.guards.shell.bash.wrappers import run_file
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.state import UNKNOWN, Value, joined, parameters, unknown

_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_CONVERSION = r"%[-+ #0']*(\*?)[\d.]*(\*?)[hjlLtz]*(.)"
_OPTIONS = "errexit nounset pipefail xtrace verbose noclobber errtrace"


def handle_cd(call: Invocation) -> None:
    frame, operands = call.frame, call.arguments.operands
    target = operands[0] if operands else lookup("HOME", frame)
    folders: list[str | None] = [None]
    # To zsh, even `cd +1` is a folder on the stack.
    stack = target.text[:1] == "+" or call.name == "popd" or (call.name != "cd" and not operands)
    if not stack and target.text != "-" and len(operands) < 2 and call.risk == "read_only":
        # Unlike a program, `cd` drops `name/..` before it follows links.
        folders = [
            None if p.unknown or p.glob or p.whole or p.names is not None else _tidy(p.path)
            for p in call.places(target)
        ]
        if call.arguments.has("-P"):
            folders += [p.path for p in call.places(target) if not p.unknown]
    call.failed = frame.state
    frame.state = frame.state.moved(folders or [*frame.state.folders])


def _tidy(path: str) -> str:
    path = posixpath.normpath(path)
    return "" if path == "." else f"./{path}" if path.startswith("~") else path


def handle_pwd(call: Invocation) -> None:
    call.output = current_folder(call.frame)


def _lists_folders(call: Invocation, words: list[Value]) -> None:
    """`echo folder/*` shows what `ls folder` does."""
    for word in words:
        if word.pattern and " " not in word.text:
            folder = re.split(r"[*?[]", word.text)[0].rpartition("/")
            call.read(Value(folder[0] or folder[1] or "."))


def handle_echo(call: Invocation) -> None:
    words, flags = call.words[1:], ""
    _lists_folders(call, words)
    while words and words[0].exact and re.fullmatch(r"-[neE]+", words[0].text):
        flags, words = flags + words[0].text, words[1:]
    line = joined(words)
    if line.known and "\\" in line.text:
        # Shells differ on escapes, so the text is only a guess.
        call.output = unknown(unescape(line.text) or line.text, line.origin)
    elif line.known:
        call.output = line._replace(text=line.text + ("" if "n" in flags else "\n"))
    elif len(words) == 1 and words[0].number:
        call.output = words[0]
    else:
        call.output = line


def handle_printf(call: Invocation) -> None:
    words = call.words[1:]
    _lists_folders(call, words[1:])
    if words and words[0].text == "--":
        words = words[1:]
    elif words and (words[0].text.startswith("-v") or _may_be_option(words[0])):
        if len(words) == 1 and not words[0].many and not words[0].pattern:
            return
        if words[0].text != "-v" or len(words) < 3 or not is_name(words[1]):
            call.raise_to("unknown", "may set a variable whose name is not plain")
            return
        call.frame.shell.bind(words[1].text, unknown(origin=call.output.origin), call.frame)
        words = words[2:]
    if not words:
        return
    layout, *values = words
    # `%n` assigns to the variable that its argument names.
    if (values or layout.many or layout.pattern) and (
        not layout.exact or re.search(r"%[^a-zA-Z%]*[hjlLtz]*n", layout.text)
    ):
        call.raise_to("unknown", "has a format that may set a variable")
    zsh.check_numbers(call, _formatted_as_numbers(layout.text, values))
    text = unescape(layout.text) if all(word.exact for word in words) else None
    if text is not None and text.count("%") == text.count("%s") == len(values):
        output = Value(text % tuple(v.text for v in values), origin=call.output.origin)
        plain = call.words[1] is layout and not re.search(r"^-|\\[^nt]", layout.text)
        call.output = output if plain else output.guessed()


def _formatted_as_numbers(layout: str, values: list[Value]) -> list[Value]:
    numeric: list[bool] = []
    for width, precision, letter in re.findall(_CONVERSION, layout):
        numeric += [True] * len(width + precision) + [letter not in "sbqc"] * (letter != "%")
    if not any(numeric):
        return []
    if "$" in layout or any((v.many and not v.number) or v.pattern for v in values):
        return values
    return [value for value, is_numeric in zip(values, cycle(numeric)) if is_numeric]


def handle_test(call: Invocation) -> None:
    """A test reveals no content, but `-v name[...]` and `[[ a -eq b ]]` evaluate their words."""
    words, extended = call.words[1:], call.name == "[["
    for at, word in enumerate(words):
        following = words[at + 1] if at + 1 < len(words) else Value("")
        if extended and word.text in _COMPARISONS:
            for side in (words[at - 1], following):
                calculate([side], call.source, call.frame)
        if word.text == "-t" and following.text not in ("]", "]]", "="):
            zsh.check_numbers(call, [following])
        may_ask = word.text in ("-v", "-R") or (not extended and _may_be_option(word))
        splits = not extended and not word.number and (word.many or bool(word.pattern))
        if (may_ask and not _is_inert(following)) or (splits and _may_be_option(word)):
            call.raise_to("unknown", "may test a variable whose name is not plain")


def _may_be_option(word: Value) -> bool:
    return not word.exact and word.may_be_flag


def _is_inert(word: Value) -> bool:
    return word.number or (word.exact and "[" not in word.text)


def handle_eval(call: Invocation) -> None:
    words = call.words[1:]
    call.open(joined(words[1:] if words and words[0].text == "--" else words), same_shell=True)


def handle_source(call: Invocation) -> None:
    for script in call.arguments.operands[:1]:
        run_file(call, script)
    call.frame.state = call.frame.state.forget()


def handle_trap(call: Invocation) -> None:
    operands = call.arguments.operands
    if len(operands) > 1 and operands[0].text not in ("", "-"):
        # It runs at some later point, when anything may have changed.
        call.raise_to("executes", "sets a command to run later")
        state = call.frame.state
        call.frame.state = state.forget()
        call.open(operands[0], same_shell=True, helper=True)
        call.frame.state = state
    elif any(not operand.exact for operand in operands):
        call.raise_to("unknown", "may set a command to run later")


def handle_alias(call: Invocation) -> None:
    """Like a function, an alias is judged where it is defined: a later command may use it."""
    for operand in call.arguments.operands:
        name, defines, _ = operand.text.partition("=")
        if defines or not operand.exact:
            call.raise_to("unknown", "can change what later commands do")
        if defines:
            call.open(operand.after(len(name) + 1), helper=True)


def handle_set(call: Invocation) -> None:
    """`set` and `shift`."""
    words = call.words[1:] if call.name == "set" else []
    call.shows_environment = call.name == "set" and not words
    if call.name == "shift":
        zsh.check_numbers(call, call.words[1:])
    while words and words[0].text != "--" and (not words[0].exact or words[0].text[:1] in "-+"):
        flags, *words = words
        if (
            not flags.exact
            or not re.fullmatch(r"[-+][euxvEC]*o?", flags.text)
            or (flags.text.endswith("o") and words and words.pop(0).text not in _OPTIONS.split())
        ):
            call.raise_to("unknown", "has an option that is not known to be harmless")
    if words or call.name != "set":
        state = call.frame.state
        shifted = {name: UNKNOWN for name in state.variables if name.isdigit()}
        if words and words[0] == Value("--") and call.risk == "read_only":
            shifted |= parameters(words)
        call.frame.state = state._replace(variables={**state.variables, **shifted})


def handle_leave(call: Invocation) -> None:
    """`exit`, `return`, `break` and `continue`."""
    frame = call.frame
    zsh.check_numbers(call, call.words[1:])
    if call.name != "exit":
        frame.walk.step(len(frame.walk.exits))
        for states in frame.walk.exits:
            states.append(frame.state)
    elif len(call.words) < 3 and all(word.text.isdecimal() for word in call.words[1:]):
        frame.state = frame.state._replace(ended=True)
