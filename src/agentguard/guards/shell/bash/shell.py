"""Bash: its words and variables, and telling which program a command names."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from agentguard.guards.shell import launchers
from agentguard.guards.shell.apply_program import apply_program
from agentguard.guards.shell.bash import (
    awk,
    builtins,
    declarations,
    find,
    git,
    searches,
    sed,
    system,
    utilities,
    variables,
    web,
    wrappers,
)
from agentguard.guards.shell.bash.expand import (
    elements,
    expand_value,
    expand_words,
    lookup,
    splits_variable,
    subscript,
    with_likely_values,
)
from agentguard.guards.shell.bash.reader import read
from agentguard.guards.shell.bash.tokens import DECLARERS
from agentguard.guards.shell.invocation import Invocation, Shell, ShellFrame, by_name
from agentguard.guards.shell.programs import Catalog
from agentguard.guards.shell.state import ShellPath, Value, either, escape, unknown
from agentguard.guards.shell.tree import Assignment, Node, Text, Word

_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin")
_NOT_FILES = r"/dev/(?:null|zero|full|u?random|tty|std(?:in|out|err)|fd/\d+)"
_KEYED = frozenset(("-A", "-gA", "-rA", "-Ar"))
_LAUNCHERS = ("cmd", "powershell", "pwsh")
_VARIANTS = r"(?:python|pip|pypy)\d\.\d+|git\.exe"
_GUESSED = ("rm", "dd", "sh", "bash", "python", "sudo", "curl", "wget", "iptables", "wipefs")
_HANDLERS = by_name(
    "",
    awk.handle_awk, builtins.handle_cd, builtins.handle_pwd, builtins.handle_echo,
    builtins.handle_printf, builtins.handle_test, builtins.handle_eval, builtins.handle_source,
    builtins.handle_trap, builtins.handle_alias, builtins.handle_set, builtins.handle_leave,
    declarations.handle_declare, declarations.handle_read, declarations.handle_unset,
    declarations.handle_let, find.handle_find, sed.handle_sed, utilities.handle_dd,
    utilities.handle_decode, utilities.handle_tr, utilities.handle_jq, utilities.handle_kill,
    utilities.handle_nft, git.handle_git, utilities.handle_tar, utilities.handle_unzip,
    utilities.handle_lookup, utilities.handle_kubectl, web.handle_curl, web.handle_wget,
    wrappers.handle_shell, wrappers.handle_env, wrappers.handle_xargs, launchers.cmd,
    launchers.powershell, launchers.wsl, searches.handle_diff, searches.handle_grep,
    searches.handle_ripgrep, searches.handle_search,
)  # fmt: skip


class Bash(Shell):
    name = "bash"
    catalog = Catalog(os.path.dirname(__file__), {})

    def read(self, text: str, parser: str) -> Node:
        return read(text, parser)

    def words(self, words: Sequence[Word], frame: ShellFrame) -> list[Value]:
        # Whether an array's keys are arithmetic depends on a flag of the same command.
        frame.walk.keyed = not _KEYED.isdisjoint([word.source for word in words[1:3]])
        if words and words[0].source == "[[":
            return [expand_value(word, frame) for word in words]
        return expand_words(words, frame)

    def other_words(self, words: Sequence[Word], frame: ShellFrame) -> list[Value]:
        if not words or words[0].source in ("[[", *DECLARERS):
            return []
        if splits_variable(words, frame):
            return expand_words(words, frame.nested(levels=0), split=False)
        filled = [each for word in words for each in with_likely_values(word, frame.state)]
        return expand_words(filled, frame.nested(levels=0)) if filled != list(words) else []

    def value(self, word: Word, frame: ShellFrame) -> Value:
        return expand_value(word, frame)

    def assign(self, assignment: Assignment, frame: ShellFrame, exported: bool) -> None:
        name = assignment.name
        if assignment.array or assignment.subscript:
            value = self._array(assignment, frame)
        else:
            value = expand_value(assignment.values[0], frame)
            if assignment.append or variables.may_be_array(name, frame.state):
                old = lookup(name, frame)
                joins = assignment.append and old.exact and value.exact
                origin = old.origin | value.origin
                value = (
                    Value(old.text + value.text, origin=origin) if joins else unknown(origin=origin)
                )
        if exported:
            variables.bind(name, value, frame, exported=name != "IFS")
        else:
            variables.bind_in_shell(name, value, frame)
        if assignment.array and all(type(p) is Text for w in assignment.values for p in w.parts):
            items = expand_words(assignment.values, frame)
            variables.note_likely(name, [item.text for item in items], frame)

    def _array(self, assignment: Assignment, frame: ShellFrame) -> Value:
        name = assignment.name
        if assignment.subscript:
            subscript(name, assignment.subscript, frame)
            value = expand_value(assignment.values[0], frame) if not assignment.array else unknown()
        if assignment.array:
            value = elements(assignment.values, frame, name)
        if assignment.subscript or assignment.append:
            value = either(lookup(name, frame), value)
        if not variables.is_keyed(name, frame.state):
            variables.mark_array(name, "a", frame)
        return Value("...", False, number=value.number, origin=value.origin)

    def bind(self, name: str, value: Value, frame: ShellFrame) -> None:
        if f"{name}[]" in frame.state.variables:
            # Only the first element is set, and the value stands for them all.
            value = either(lookup(name, frame), value)
        variables.bind_in_shell(name, value, frame)

    def is_taken(self, name: str) -> bool:
        program = self.program(name)
        trusted = program is not None and program.table.get("risk") != "executes"
        return trusted or "/" in name or name.startswith("command_not_found")

    def identify(self, word: str) -> tuple[str, bool]:
        folder, slash, name = word.rpartition("/")
        certain = not slash or folder in _SYSTEM_FOLDERS
        if name == "format" and not certain:
            return "./format", False  # A project's own script: Windows' program is format.com.
        if name in self.catalog:
            return name, certain
        if guess := _guess(name):
            return guess, False
        # `RM` is rm where file names ignore case, and `python3.12` and `mkfs.ext4` are variants.
        plain = name.rpartition("\\")[2].lower().removesuffix(".exe")
        for other in (plain, plain.rstrip("0123456789."), plain.partition(".")[0] + ".*"):
            if program := self.catalog.get(other):
                windows = "dialect" in program.table or other in _LAUNCHERS
                return other, certain and (windows or bool(re.fullmatch(_VARIANTS, name)))
        return name, certain

    def run(self, call: Invocation) -> None:
        apply_program(call)

    def wrap(self, call: Invocation, words: list[Value]) -> None:
        while call.keys.get("assignments") and words:
            start = words[0].text if words[0].exact else words[0].prefix
            name, equals, _ = start.partition("=")
            if not equals or words[0].many:
                break
            variables.bind(name, words[0].after(len(name) + 1), call.frame, exported=True)
            words = words[1:]
        super().wrap(call, words)

    def locate(self, value: Value, folder: str | None) -> ShellPath | None:
        if value.text.startswith("/dev/") and re.fullmatch(_NOT_FILES, value.text):
            return None
        # The shell has left this tilde as it is, so nothing later may expand it.
        if value.text.startswith("~") and not folder:
            value = Value(f"./{value.text}", pattern=value.pattern and f"./{value.pattern}")
        path = value.pattern or value.text
        if not path.startswith("/"):
            if folder is None:
                return ShellPath("$PWD" if value.text == "." else value.text, unknown=True)
            if folder:
                path = posixpath.join(escape(folder) if value.pattern else folder, path)
        return ShellPath(path, value.pattern is not None)

    def inspect(self, call: Invocation, place: ShellPath, change: str) -> None:
        if place.path.startswith(("/", "~", "${")) or ":" in place.path[:2]:
            system.inspect(call, place, change)


def _guess(name: str) -> str | None:
    """The program that a word such as `$SHELL` or `/bin/r?` is likely to turn into."""
    if name.startswith("$"):
        found = re.fullmatch(r"\$\{?(\w+)(?::?-[^}]*)?\}?", name)
        variable = found[1].lower() if found else ""
        return "sh" if variable == "shell" else variable if variable in _GUESSED else None
    if len(name) < 16 and re.search(r"[*?[]", name) and re.search("[a-z]", name):
        return next((program for program in _GUESSED if fnmatchcase(program, name)), None)
    return None


BASH = Bash(_HANDLERS)
