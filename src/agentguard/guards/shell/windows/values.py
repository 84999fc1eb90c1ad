"""The environment, and putting words together from their parts."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agentguard.guards.shell.invocation import Invocation, ShellFrame
from agentguard.guards.shell.state import State, Value, inherited, origin_of, unknown

HERE = Value(".")
"""The current folder, as `%CD%` and `$PWD` give it."""

# Where these usually lead. All are outside the workspace, so a wrong guess approves nothing.
_FOLDERS = {
    "SYSTEMDRIVE": "C:",
    "HOMEDRIVE": "C:",
    "SYSTEMROOT": r"C:\Windows",
    "WINDIR": r"C:\Windows",
    "COMSPEC": r"C:\Windows\System32\cmd.exe",
    "PROGRAMFILES": r"C:\Program Files",
    "PROGRAMW6432": r"C:\Program Files",
    "PROGRAMFILES(X86)": r"C:\Program Files (x86)",
    "PROGRAMDATA": r"C:\ProgramData",
    "ALLUSERSPROFILE": r"C:\ProgramData",
    "PUBLIC": r"C:\Users\Public",
    "USERPROFILE": "~",
    "HOMEPATH": "~",
    "HOME": "~",
    "APPDATA": r"~\AppData\Roaming",
    "LOCALAPPDATA": r"~\AppData\Local",
    "TEMP": r"~\AppData\Local\Temp",
    "TMP": r"~\AppData\Local\Temp",
}
_HARMLESS = re.compile(
    r"CI|NO_COLOR|FORCE_COLOR|TERM|TZ|LANG|LC_[A-Z]+|COLUMNS|NODE_ENV"
    r"|PYTHON(?:UTF8|IOENCODING|UNBUFFERED|DONTWRITEBYTECODE)"
)


def environment(name: str, spelled: str, state: State) -> Value:
    """Environment variables are kept under their names in capitals."""
    name = name.upper()
    if name in state.variables:
        value = state.variables[name]
        return value if value.known else value._replace(text=spelled)
    return usual(name) if name in _FOLDERS else unknown(spelled, inherited(name))


def usual(name: str) -> Value:
    return Value(_FOLDERS[name])


def export(
    name: str, value: Value, source: str, frame: ShellFrame, call: Invocation | None = None
) -> None:
    """Set an environment variable. The shell may outlive the command, so most are not harmless."""
    name = name.upper()
    frame.state = frame.state.assign(name, value)
    if not (_HARMLESS.fullmatch(name) and value.known and re.fullmatch(r"\w[\w.-]* ?", value.text)):
        call = call or Invocation(frame.nested(levels=0), [Value(source)], source)
        call.raise_to("unknown", "sets a variable that can change what later commands do")
        settings = dict.fromkeys((*frame.state.settings[-63:], f"{name}={value.text}"))
        frame.state = frame.state._replace(settings=tuple(settings))


def concatenate(values: Sequence[Value]) -> Value:
    values = [value for value in values if value.text or not value.known]
    if len(values) == 1:
        return values[0]
    values = _with_home(values)
    for at, value in enumerate(values):
        # `.` can stand for the current folder only at the start of a path.
        if value is HERE and (at or not values[1].text.startswith(("\\", "/"))):
            values[at] = unknown()
    text, origin = "".join(value.text for value in values), origin_of(values)
    prefix = ""
    for value in values:
        if not value.known:
            return Value(text, False, prefix=prefix, origin=origin)
        prefix += value.text
    return Value(text, origin=origin)


def _with_home(values: list[Value]) -> list[Value]:
    for at, value in enumerate(values[1:3], 1):
        start = "".join(before.text for before in values[:at])
        if (start, value.text[:1]) == ("C:", "~"):
            return values[at:]
        is_user = re.fullmatch(r"(?i)%username%|\$env:username", value.text)
        if is_user and re.fullmatch(r"(?i)c:[\\/]users[\\/]", start):
            return [Value("~"), *values[at + 1 :]]
    return values


def split(line: Value) -> list[Value]:
    """The arguments that a program makes of its command line."""
    pieces = re.findall(r'(?:"[^"]*"?|[^\s"])+', line.text)
    return [line._replace(text=piece.replace('"', "")) for piece in pieces]


def with_wildcard(value: Value) -> Value:
    """Programs from Unix expand a bare wildcard themselves, and a file may be named like a flag."""
    return (
        value._replace(pattern=value.text)
        if value.known and value.text[:1] in ("*", "?")
        else value
    )
