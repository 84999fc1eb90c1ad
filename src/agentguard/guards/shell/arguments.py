"""Sorting a command's words into subcommands, flags and operands, as its program would."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

from agentguard.guards.shell.programs import Case, Flag, Program
from agentguard.guards.shell.state import Value

# From an operand with one of these roles on, the words belong to something else.
_FINAL_ROLES = ("command", "script", "shell...")
# These mean the same to every program that has them.
ENV_FILE_FLAGS = ("--env-file", "--env_file", "--envfile", "--dotenv", "--dotenv-path")


class Arguments:
    """The words after a program's name. With no `program`, every flag is unlisted."""

    def __init__(self, program: Program, words: Sequence[Value]) -> None:
        self.program = program
        """The innermost subcommand that was recognised."""
        self.path: list[tuple[str, ...]] = []
        """Each subcommand given, as all of its aliases."""
        self.flags: dict[str, list[Value]] = {}
        """The values of each flag given, under every one of its names."""
        self.values: list[tuple[str, Value]] = []
        """Each flag's value with its role, in order."""
        self.operands: list[Value] = []
        self.unlisted: list[str] = []
        self.vague: Value | None = None
        """A word that is not worked out, where it could be a flag or a subcommand."""
        self.unsure: set[int] = set()
        """The operands that may really be the value of an unlisted flag."""
        self.parents: list[Program] = []
        self.spans: list[tuple[tuple[str, ...], range, list[Value]]] = []
        """Each flag in order: its names, which of the command's words it takes, and its values."""
        self.path_at: list[int] = []
        """Which of the command's words each subcommand is."""
        self._size = len(words)
        self._levels = [self.flags]
        self._rest = deque(words)
        if program.table.get("dashless") and words and words[0].exact and words[0].text.isalpha():
            self._dashless()
        self._read()
        if self.parents:
            self.flags = {}
            for level in self._levels:
                for name, values in level.items():
                    self.flags.setdefault(name, []).extend(values)
        self.cases = list(self._cases()) if self.parents or self.program.cases else []
        """The entries of `when` that apply."""

    def _dashless(self) -> None:
        """`tar czf out.tgz src` gives its letters their values in order."""
        for letter in self._rest.popleft().text:
            if flag := self.program.flags.get(f"-{letter}"):
                self._take(flag, None)
            else:
                self.unlisted.append(f"-{letter}")

    def may_be_value(self, operand: Value) -> bool:
        """Whether a word in the place of an address is more likely an unlisted flag's value."""
        unsure = any(self.operands[at] is operand for at in self.unsure if at < len(self.operands))
        return unsure and "://" not in operand.text and len(self.operands) > 1

    def has(self, *names: str) -> bool:
        return not self.flags.keys().isdisjoint(names)

    def _cases(self) -> Iterator[Case]:
        """`git -c` is not `git grep -c`: each level has its own."""
        for program, given in zip((*self.parents, self.program), self._levels, strict=True):
            for case in program.cases:
                if (
                    not (case.flags and case.flags.isdisjoint(given))
                    and (case.flags or program is self.program)
                    and not (case.also and case.also.isdisjoint(given))
                    and case.unless.isdisjoint(given)
                    and (case.max_operands is None or len(self.operands) <= case.max_operands)
                    and (not case.min_operands or self._count() >= case.min_operands)
                    and (case.matches is None or self._matches(case, case.matches))
                ):
                    yield case

    def _count(self) -> int:
        return sum(2 if o.many or o.pattern else 1 for o in self.operands)

    def _matches(self, case: Case, pattern: str) -> bool:
        values = [value for name in case.flags for value in self.flags.get(name, ())]
        values = values or self.operands
        texts = [value.text for value in values]
        if "destructive" not in case.table:
            # How a word that is not worked out is spelled must not make it pass for harmless.
            texts += [f"{value.prefix}$..." for value in values if not value.known]
        if case.table.get("joined"):
            texts = [" ".join(texts)]
        return any(re.search(pattern, text) for text in texts)

    def _read(self) -> None:
        rest, after_unlisted = self._rest, False
        while rest:
            word = rest.popleft()
            if word.text == "--" and word.known and not self.program.fold:
                self.flags["--"] = []
                if "commands" in self.program.table and not self.program.roles:
                    continue
                break
            if not word.exact and word.may_be_flag and not self._has_known_name(word):
                self.vague = self.vague or word
            if self._is_flag(word):
                count = len(self.unlisted)
                self._flag(word)
                after_unlisted = len(self.unlisted) > count and "=" not in word.text
                continue
            if not self._descend(word):
                if after_unlisted:
                    self.unsure.add(len(self.operands))
                self.operands.append(word)
                if self._is_final():
                    break
            after_unlisted = False
        self.operands += rest
        rest.clear()

    def _has_known_name(self, word: Value) -> bool:
        """Whether it is like `--name=$value` or `--name=*.py`: only its value is open."""
        start = re.split(r"[*?[]", word.text)[0] if word.known else word.prefix
        return start.startswith("--") and "=" in start and not word.many

    def _is_final(self) -> bool:
        roles, at = self.program.roles, len(self.operands) - 1
        final = at < len(roles) and roles[at] in _FINAL_ROLES
        return final or bool(self.program.table.get("flags_first"))

    def _descend(self, word: Value) -> bool:
        program = self.program
        if "commands" not in program.table or len(self.operands) > len(self.unsure):
            return False
        if self.flags and program.table.get("command_first"):
            return False
        name = word.text.lower() if program.fold else word.text
        if not word.exact:
            self.vague = self.vague or word
        if not word.exact or name not in program.commands:
            return False
        self.path.append(program.commands[name][0])
        self.path_at.append(self._at())
        self.parents.append(program)
        self.program, self.operands, self.unsure = program.command(name), [], set()
        self.flags = {}
        self._levels.append(self.flags)
        return True

    def _at(self) -> int:
        """The position of the last word taken, where the program's name is 0."""
        return self._size - len(self._rest)

    def _is_flag(self, word: Value) -> bool:
        text, style = word.text if word.known else word.prefix, self.program.style
        if len(text) < 2 or style == "none" or text in self.program.commands:
            return False
        if style == "slash":
            return text[0] == "/" or text.partition(":")[0].lower() in self.program.flags
        return text[0] == "-"

    def _flag(self, word: Value) -> None:
        program = self.program
        text = word.text if word.known else word.prefix
        name, attached, _ = text.partition(":" if program.fold else "=")
        value = word.after(len(name) + 1) if attached else None
        name = name.lower() if program.fold else name
        if "-NUM" in program.flags and word.known and text[1:].isdecimal():
            self._take(Flag((text,)), None)
        elif (
            program.style == "gnu"
            and text[1] != "-"
            and (len(name) == 2 or not self.program.flags.get(name))
        ):
            self._bundle(word, text)
        elif flag := self.program.flags.get(name) or self._abbreviated(name):
            if value and not flag.roles and not program.fold:
                self.unlisted.append(text)
            self._take(flag, value)
        else:
            self.unlisted.append(name)
            known = name in ENV_FILE_FLAGS
            self._take(Flag((name,), ("settings" if known else "argument",), not known), value)

    def _abbreviated(self, name: str) -> Flag | None:
        powershell = self.program.style == "powershell"
        if not powershell and not name.startswith("--"):
            return None
        found = {flag for full, flag in self.program.flags.items() if full.startswith(name)}
        if len(found) != 1:
            return None
        if not powershell:
            # It may as well be short for, or be, a flag that the data leaves out.
            self.unlisted.append(name)
        return found.pop()

    def _bundle(self, word: Value, text: str) -> None:
        for at, letter in enumerate(text[1:], 2):
            flag = self.program.flags.get(f"-{letter}")
            if flag is None:
                if not (letter.isdecimal() and "-NUM" in self.program.flags):
                    self.unlisted.append(f"-{letter}")
                self._take(Flag((f"-{letter}",)), None)
            elif flag.roles and not self.program.table.get("detached"):
                self._take(flag, word.after(at) if at < len(word.text) else None)
                return
            else:
                self._take(flag, None)

    def _take(self, flag: Flag, attached: Value | None) -> None:
        values, start = [attached] if attached else [], self._at()
        while not flag.optional and len(values) < len(flag.roles) and self._rest:
            values.append(value := self._rest.popleft())
            # If this version of the program takes no value here, the word is a flag after all.
            if value.text[:1] == "-" and _looks_like_flag(flag, value):
                self.vague = self.vague or value
            if value.many or value.pattern:
                # Only its first word is the flag's. The others are operands, or flags.
                if not value.number:
                    self.values.append(("spill", value))
                if value.may_be_flag or value.number or value.commit:
                    self.vague = self.vague or value
        for name in flag.names:
            self.flags.setdefault(name, []).extend(values)
        self.spans.append((flag.names, range(start, self._at() + 1), values))
        self.values += zip(flag.roles, values, strict=False)
        if flag.roles == ("module",):
            self.operands += self._rest
            self._rest.clear()


def _looks_like_flag(flag: Flag, value: Value) -> bool:
    expects_dash = not {"-e", "--grep", "--sort", "--message"}.isdisjoint(flag.names)
    return (
        not expects_dash and re.fullmatch(r"--\w.*|-[a-zA-Z]\S*", value.text, re.DOTALL) is not None
    )


@lru_cache(maxsize=256)
def _layout(roles: tuple[str, ...]) -> tuple[tuple[str, ...], int, int]:
    """The roles' names, which of them takes many operands, and how many come after that one."""
    spread = next((at for at, role in enumerate(roles) if role.endswith("...")), len(roles))
    names = tuple(role.removesuffix("...") for role in roles)
    return names, spread, max(len(names) - spread - 1, 0)


def pair(roles: Sequence[str], operands: Sequence[Value]) -> Iterator[tuple[str | None, Value]]:
    """Each operand with its role, or with None if the program takes no such operand.

    One role may end in `...`, and takes as many operands as the others leave.
    """
    names, spread, tail = _layout(tuple(roles))
    for at, operand in enumerate(operands):
        left = len(operands) - at
        slot = at if at < spread else len(names) - left if left <= tail else spread
        yield names[slot] if slot < len(names) else None, operand
        if (operand.many or operand.pattern) and slot < len(names):
            # It may be several words, and so fill the neighbouring roles too.
            others = names[slot + 1 :] if slot < spread else names[spread:slot]
            yield from ((name, operand) for name in others)
