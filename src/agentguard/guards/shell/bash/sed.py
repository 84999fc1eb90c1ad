"""sed: a script can read, write and execute, so it is parsed command by command."""

from __future__ import annotations

import re
from collections.abc import Iterator

from agentguard.guards.shell.cursor import LexError, TextCursor
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import Value

# Most scripts print some lines, or make one substitution that has no bracket in its pattern.
_SIMPLE = re.compile(
    r"(?:(?:\d+|\$)(?:,(?:\+?\d+|\$))?)?"
    r"(?:[pdq]|s/(?:[^\\\n/\[]|\\.)*+/(?:[^\\\n/]|\\.)*+/[gpI]*)"
)
_LINES = r"\d+(?:~\d+)?|\$|[+~]\d+"


def handle_sed(call: Invocation) -> None:
    arguments = call.arguments
    scripts, files = arguments.flags.get("-e", []), arguments.operands
    for file in arguments.flags.get("-f", ()):
        ROLES["script"](call, file)
    # BSD's `-i` takes its suffix as a separate word.
    in_place = arguments.has("-i")
    if in_place and files and files[0].exact and files[0].text in ("", ".bak"):
        files = files[1:]
    if not scripts and not arguments.has("-f"):
        scripts, files = files[:1], files[bool(files and files[0].exact) :]
    for file in files:
        ROLES["edit" if in_place else "read"](call, file)
    for suffix in arguments.flags.get("-i", ()):
        if not suffix.exact or re.search(r"[*/]", suffix.text):
            call.write(Value(suffix.text, False))
    if not all(script.exact for script in scripts):
        call.raise_to("unknown", "has a script that is not worked out")
        return
    try:
        for role, text in _Script("\n".join([script.text for script in scripts])).effects():
            ROLES[role](call, Value(text, known=bool(text)))
    except LexError:
        call.raise_to("unknown", "has a script that is not understood")


class _Script(TextCursor):
    """Where GNU's and BSD's sed read a script differently, it is not understood."""

    def _text(self, pattern: str) -> str:
        return found[0] if (found := self.take(pattern)) else ""

    def effects(self) -> Iterator[tuple[str, str]]:
        if _SIMPLE.fullmatch(self.text):
            return
        while self.take(r"[\s;]*") is not None and self.at < len(self.text):
            if self._address() and self.take(r"[ \t]*,[ \t]*") and not self._address():
                raise LexError
            self.take(r"[ \t!]*")
            yield from self._command(self._text(r"."))

    def _command(self, letter: str) -> Iterator[tuple[str, str]]:
        if not letter:
            raise LexError
        if letter in "aic":
            self.take(r"(?s)(?:[^\\\n]|\\.?|(?!))*+")
        elif letter in "rRwWe":
            rest = self._text(r"[^\n]*").lstrip(" \t")
            yield {"r": "read", "w": "write", "e": "shell"}[letter.lower()], rest
        elif letter == "#":
            self.take(r"[^\n]*")
        elif letter in "sy":
            yield from self._substitute(letter)
        elif letter in ":btT":
            if self.take(r"[ \t]*+[\w.-]*+(?!#)") is None:
                raise LexError
            self._end()
        elif letter in "}=dDgGhHnNpPxzFlqQ":
            self.take(r"[ \t]*\d*" if letter in "lqQ" else "")
            self._end()
        elif letter != "{":
            raise LexError

    def _end(self) -> None:
        if self.take(r"[ \t]*(?=[;\n}#]|\Z)") is None:
            raise LexError

    def _address(self) -> bool:
        if self.take(_LINES):
            return True
        if not (opening := self._text(r"/|\\[^\n\\]")):
            return False
        self._delimited(opening[-1], regex=True)
        self.take(r"[IM]*")
        return True

    def _substitute(self, letter: str) -> Iterator[tuple[str, str]]:
        if not (delimiter := self._text(r"[ -Z^-~]")):
            raise LexError
        self._delimited(delimiter, regex=letter == "s")
        self._delimited(delimiter, regex=False)
        if "e" in self._text(r"[gpiImMe\d \t]*"):
            yield "shell", ""
        if self.take("w"):
            yield from self._command("w")
        self._end()

    def _delimited(self, delimiter: str, *, regex: bool) -> None:
        mark = re.escape(delimiter)
        # Inside a bracket expression, the delimiter does not end a regular expression.
        bracket = r"\[\^?+\]?+(?:\[:\w+:\]|\[(?![:.=])|[^\[\]\n]|(?!))*+\]|" if regex else ""
        other = rf"[^\\\n{mark}\[]" if regex else rf"[^\\\n{mark}]"
        if self.take(rf"(?s)(?:{bracket}\\.|{other}|(?!))*+{mark}") is None:
            raise LexError
