"""Opening the command that is given to cmd, PowerShell or WSL, from any dialect."""

from __future__ import annotations

import base64
import re

from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.state import Value, joined, unknown

_CMD_SWITCHES = r"(?i)(?:/+(?:[dqsau]|[ef]:o(?:n|ff)|v:off))*"
# Each of PowerShell's own parameters, its shortest abbreviation, and whether it takes a value.
_POWERSHELL = (
    ("command", "c", True),
    ("commandwithargs", "commandw", True),
    ("cwa", "cwa", True),
    ("encodedcommand", "e", True),
    ("ec", "ec", True),
    ("file", "f", True),
    ("executionpolicy", "ex", True),
    ("ep", "ep", True),
    ("inputformat", "inp", True),
    ("outputformat", "o", True),
    ("windowstyle", "w", True),
    ("noprofile", "nop", False),
    ("nologo", "nol", False),
    ("noninteractive", "noni", False),
    ("sta", "sta", False),
    ("mta", "mta", False),
)


def _command_line(words: list[Value]) -> Value:
    """The words as Windows hands them on: one alone as it is, else quoted where they need it."""
    if len(words) > 1:
        words = [w._replace(text=f'"{w.text}"') if " " in w.text else w for w in words]
    return joined([word._replace(pattern=None) for word in words])


def without_outer_quotes(text: str) -> str:
    """`cmd /c` drops the first quote and the last, unless they are around a program's path."""
    if not text.startswith('"') or re.fullmatch(r'(?i)"[a-z]:\\[^"&<>@^|]*\.exe"[^"]*', text):
        return text
    before, quote, after = text[1:].rpartition('"')
    return before + after if quote else after


def _from_stdin(call: Invocation, dialect: str) -> None:
    call.open(call.frame.stdin, dialect=dialect)


def cmd(call: Invocation) -> None:
    words = call.words[1:]
    for at, word in enumerate(words):
        if found := re.match(_CMD_SWITCHES + r"/+[ckr]", word.text):
            attached = [word.after(found.end())] if found.end() < len(word.text) else []
            line = _command_line(given := attached + words[at + 1 :])
            if len(given) > 1:
                line = line._replace(text=without_outer_quotes(line.text))
            call.open(line, dialect="cmd")
            if found[0][-1] in "kK":  # It stays open, and runs its input.
                _from_stdin(call, "cmd")
            return
        if not word.known or not re.fullmatch(_CMD_SWITCHES, word.text):
            call.raise_to("unknown", "has a switch that is not known to be harmless")
    _from_stdin(call, "cmd")


def powershell(call: Invocation) -> None:
    words = call.words[1:]
    while words:
        word, *words = words
        if not word.known or not re.match("[-/\u2013\u2014\u2015].", word.text):
            if word.text.lower().endswith(".ps1") or call.name == "pwsh":
                _script_file(call, word)
            if word.text != "-":
                call.open(joined([word, *words]), dialect="powershell")
                return
            break
        given = word.text[1:].lstrip("-").lower()
        known = (p for p in _POWERSHELL if p[0].startswith(given) and given.startswith(p[1]))
        name, _, takes_value = next(known, ("", "", False))
        if not name:
            call.raise_to("unknown", "has a parameter that is not known to be harmless")
        elif takes_value and words and words[0].text != "-":
            if name.startswith("c"):
                call.open(joined([w._replace(pattern=None) for w in words]), dialect="powershell")
                return
            if name == "file":
                _script_file(call, words[0])
                return
            if name in ("encodedcommand", "ec"):
                call.open(_decoded(words[0]), dialect="powershell")
                if len(words) > 1:
                    call.raise_to("unknown", "has words after its encoded command")
                return
            words = words[1:]
    _from_stdin(call, "powershell")


def _script_file(call: Invocation, path: Value) -> None:
    call.runs_code(path)
    call.read(path)


def _decoded(value: Value) -> Value:
    try:
        text = base64.b64decode("".join(value.text.split()), validate=True).decode("utf-16-le")
    except ValueError:
        return unknown(origin=value.origin)
    return Value(text, value.known, origin=value.origin)


def wsl(call: Invocation) -> None:
    # Its paths are those of another system, which the path sandbox cannot judge.
    call.raise_to("executes", "runs a command in another system")
    words = call.words[1:]
    while words and words[0].text.startswith(("-", "~")):
        flag, *words = words
        if flag.text in ("-e", "--exec"):
            call.wrap(words, dialect="bash")
            return
        if flag.text == "--":
            break
        if flag.text in ("-d", "--distribution", "-u", "--user", "--cd", "--shell-type"):
            words = words[1:]
        elif flag.text != "~":
            return
    if words:
        call.open(_command_line(words), dialect="bash")
    else:
        _from_stdin(call, "bash")
