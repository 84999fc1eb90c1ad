"""Text that zsh reads differently from bash. A hook's command runs in the user's shell.

Most of zsh's own syntax is an error to bash, and so is never approved. These are the spellings
that are valid in both, with different meanings, under zsh's default options.
"""

from __future__ import annotations

import re

from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.state import Value, is_number
from agentguard.guards.shell.tree import Text, Word

# What may follow `$` or `$name`, even inside double quotes.
_FLAGGED = r"[=~^+]+[\w{(@*]"
_MODIFIER = r":[gfwFW]?[aAcehlpPqQrsStux&]"
_NUMERIC_SUBSCRIPT = r"\[[\d,\s-]*\]"
_NUMERAL = r"[-+]?(?:0[xX][\da-fA-F]+|[\d.]+(?:[eE][-+]?\d+)?)|['\"].*"
_RANGE = r"\{[^{}]*\.\.[^{}]*\}"


def after_dollar(text: str, at: int, name: str | None) -> str | None:
    """How zsh differs on an expansion that bash ends at `at`: in its `value`, or its `effect`."""
    rest = text[at : at + 32]
    if not name:
        return "effect" if re.match(_FLAGGED, rest) else None
    if name == "#" and re.match(r"[A-Za-z_]", rest):
        return "value"
    if re.match(r":[gfw]*[FW][^\w\s]", rest):  # `:F` takes arithmetic.
        return "effect"
    if re.match(_MODIFIER, rest) or re.match(_NUMERIC_SUBSCRIPT, rest):
        return "value"
    # Any other subscript is arithmetic, which runs the commands in a variable's value.
    return "effect" if rest.startswith("[") and name not in "?$!-" else None


def in_redirect(text: str, at: int, operator: str, descriptor: str) -> str | None:
    """Why a redirect whose operator ends at `at` is not the same one to zsh."""
    if ">" in operator and text.startswith("!", at):
        return "zsh takes the `!` as part of the redirect"
    if len(descriptor) > 1:
        return "zsh takes a descriptor of two digits as an argument"
    if operator == "<" and re.match(r"\d*-\d*>", text[at : at + 48]):
        return "zsh takes `<1-9>` as a pattern for numbers"
    return None


def expands_further(word: Word, result: str) -> bool:
    """Whether zsh makes other words of `word`, of which bash makes `result`."""
    first = word.parts[0] if word.parts else None
    if isinstance(first, Text) and not first.quoted and first.text.startswith("="):
        return bool(result.strip("=~"))  # `=ls` is the path of that program.
    if "***/" in word.source:  # It follows links.
        return True
    # Its ranges take any characters, quoted ones too, and come after variables are filled in.
    bare = any(isinstance(p, Text) and not p.quoted and "{" in p.text for p in word.parts)
    return bare and re.search(_RANGE, result) is not None


def check_numbers(call: Invocation, words: list[Value]) -> None:
    """Where bash wants a number, zsh takes arithmetic, which can set variables and run commands."""
    for word in words:
        if not is_number(word) and not (word.exact and re.fullmatch(_NUMERAL, word.text)):
            call.raise_to("unknown", "has a word that may not be a number, and zsh evaluates it")
