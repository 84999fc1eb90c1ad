"""awk: a program is harmless if it has no pipe, no redirect, no `system` and no file of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator

from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import Value

_TOKEN = re.compile(
    r'(?:[ \t\r]|\\\n|#[^\n]*|(?!))*+("(?:[^"\\\n]|\\.)*+"'
    r"|[A-Za-z_]\w*|\d[\d.]*|\|\||&&|[<>]=|>>|\+\+|--|.|\Z)",
    re.DOTALL | re.ASCII,
)
_REGEX = re.compile(r"(?:\[\^?+\]?+(?:\[:\w+:\]|\\.|[^\]\n\\]|(?!))*+\]|\\.|[^\\\n/\[]|(?!))*+/")
_BEFORE_REGEX = frozenset(("print", "printf", "return", "else", "do", "case", "in", "exit"))
_CONDITIONS = ("if", "while", "for", "switch")
# These run a command, load code, or choose further files to read.
_OPAQUE = frozenset(("system", "|", "@", "ARGV", "ARGC", "SYMTAB", "extension"))


def handle_awk(call: Invocation) -> None:
    arguments = call.arguments
    programs, files = arguments.flags.get("-e", []), arguments.operands
    for file in arguments.flags.get("-f", ()):
        ROLES["script"](call, file)
    if not programs and not arguments.has("-f"):
        programs, files = files[:1], files[bool(files and files[0].exact) :]
    for file in files:
        if not (file.exact and re.match(r"[A-Za-z_]\w*=", file.text)):
            _open(call, "edit" if arguments.has("-i") else "read", file)
    for program in programs:
        try:
            if not program.exact:
                raise LexError
            _examine(call, list(_tokens(program.text)))
        except LexError:
            call.raise_to("unknown", "has a program that is not understood")


def _open(call: Invocation, role: str, file: Value) -> None:
    if file.text.startswith("/inet"):
        call.fetch(Value(file.text, False))
    else:
        ROLES[role](call, file)


def _tokens(text: str) -> Iterator[str]:
    """A regular expression comes out as `0`: it is only a value."""
    at, last, conditions = 0, "", []
    while token := (found := _TOKEN.match(text, at)) and found[1]:
        at = found.end()
        # `1e5system(...)` is a number and a call, and some join a name across lines.
        if token == '"' or (
            token[0].isdigit() and re.match(r"[a-zA-Z]\w*[a-zA-Z]", text[at : at + 99])
        ):
            raise LexError
        if text.startswith("\\\n", at) and token[-1].isalnum() and text[at + 2 : at + 3].isalnum():
            raise LexError
        if token == "/":
            # Implementations disagree on whether a slash after these starts an expression.
            if last in ("++", "--", "condition", "length", "getline", "$"):
                raise LexError
            if not last or last in _BEFORE_REGEX or not re.match(r'[\w")\].]', last):
                at, token = _skip_regex(text, at), "0"
        elif token == "(":
            conditions.append(last in _CONDITIONS)
        yield token
        last = "condition" if token == ")" and conditions and conditions.pop() else token


def _skip_regex(text: str, at: int) -> int:
    if not (found := _REGEX.match(text, at)):
        raise LexError
    # Some end it at a slash inside brackets. They then fail on the bracket that is left open.
    return found.end()


def _examine(call: Invocation, tokens: list[str]) -> None:
    for at in (at for at, token in enumerate(tokens) if token == "ENVIRON"):
        name = "".join(tokens[at + 1 : at + 4]).removeprefix('["').removesuffix('"]')
        if not any(setting.startswith(f"{name}=") for setting in call.settings):
            ROLES["variable"](call, Value(name))
    depth = 0
    printing: int | None = None
    reading: int | None = None
    for at, token in enumerate(tokens):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token in _OPAQUE:
            call.raise_to("executes", "has a program that can run commands or open other files")
            # The command is the argument of `system`, or stands on one side of the pipe.
            near = tokens[at + 2 : at + 3] if token == "system" else tokens[at + 1 : at + 2]
            for text in tokens[at - 1 : at] if near == ["getline"] else near:
                if token in ("system", "|") and text.startswith('"'):
                    ROLES["shell"](call, Value(text[1:-1].replace('\\"', '"')))
        elif token in ("print", "printf"):
            printing = depth
        elif token == "getline":
            reading = depth
        elif token in (";", "}") or (token == "\n" and _ends_statement(tokens, at)):
            if printing is None or depth <= printing:
                printing = reading = None
        elif token in (">", ">>") and printing is not None and depth <= printing:
            _open(call, "write", _file(tokens, at + 1))
        elif token == "<" and reading is not None and depth <= reading:
            file = _file(tokens, at + 1)
            _open(call, "read", file)
            if not file.known:
                call.raise_to("unknown", "reads from a name that could be a network address")


def _ends_statement(tokens: list[str], at: int) -> bool:
    return bool(re.match(r'[\w")\]]', tokens[at - 1]))


def _file(tokens: list[str], at: int) -> Value:
    name, following = [*tokens[at : at + 2], "", ""][:2]
    plain = name.startswith('"') and "\\" not in name and following in ("", ";", "}", "\n", ")")
    return Value(name[1:-1]) if plain else Value(name, False)
