"""PowerShell's expressions. Each becomes a word, and each method call a command within it."""

from __future__ import annotations

import re

from agentguard.guards.shell import tree
from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.tree import Computed, Node, Substitution, Variable, Word, literal
from agentguard.guards.shell.windows.powershell import parts
from agentguard.guards.shell.windows.powershell.names import is_harmless_type, type_name
from agentguard.guards.shell.windows.powershell.scanner import (
    BLANKS,
    DASHES,
    ENDS_WORD,
    LINES,
    PowerShellScanner,
)

NUMBER = re.compile(
    rf"(?i)(?:0x[0-9a-f]+|(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?)[ld]?(?:[kmgtp]b)?"
    rf"(?=[{ENDS_WORD}!#%*+/<=>\]{DASHES}]|\.\.|\Z)"
)
_BINARY = re.compile(
    rf"(?i)[{DASHES}]([ci]?(?:eq|ne|gt|ge|lt|le|(?:not)?(?:like|match|contains|in)|replace|split)"
    r"|join|isnot|is|as|f|b?(?:and|or|xor)|shl|shr)(?![a-z])"
    rf"|\.\.|\?\?(?!=)|\?(?=\s)|:(?=\s)|(?:[/%+{DASHES}]|\*(?!>))(?!=)"
)
_UNARY = re.compile(rf"(?i)[{DASHES}](?:b?not|join|split)(?![a-z])|[!+,{DASHES}]")
_STEP = re.compile(rf"\+\+|[{DASHES}]{{2}}")
_TYPE = re.compile(r"\[ *([\w.+]+(?:\[[\w.,\[\] ]{0,200}?\])??) *\](?!\])")
_MEMBER = re.compile(r"(\??\.|::)(\w+)")
_KEY = re.compile(r"\w+")


class Expressions(PowerShellScanner):
    depth = 0

    def statement(self) -> Node:
        raise NotImplementedError

    def assignment(self, target: Word, value: Word, source: str, append: bool) -> Node:
        raise NotImplementedError

    def descend(self) -> None:
        self.depth += 1
        tree.check_depth(self.depth - 1)

    def expression(self, *, commas: bool = True) -> Word:
        start = self.at
        operands, operators = [self._array(commas)], []
        while self.take(BLANKS) and (found := self.take(_BINARY)):
            operator = (found[1] or found[0]).lower()
            self.take(LINES)
            if operator == "as" and not self.sees(_TYPE):
                raise LexError("the type after `-as` is not spelled out")
            operand = self._array(commas)
            if operator.endswith("replace"):
                # It runs a script block, if it is given one.
                operand = parts.invocation(".Replace()", [literal(""), operand], operand.source)
            operators.append(operator)
            operands.append(operand)
        if not operators:
            return operands[0]
        kind = parts.Sum if set(operators) == {"+"} else Computed
        return parts.word(kind(tuple(operands)), self.since(start))

    def _array(self, commas: bool) -> Word:
        start, found = self.at, [self._unary()]
        while commas and self.take(BLANKS) and self.accept(","):
            self.take(LINES)
            found.append(self._unary())
        return (
            found[0]
            if len(found) == 1
            else parts.word(parts.Items(tuple(found)), self.since(start))
        )

    def _unary(self) -> Word:
        start = self.at
        if self.take(_STEP):
            return self._stepped(self._operand(), start)
        if self.take(_UNARY):
            return parts.word(Computed((self._operand(),)), self.since(start))
        if self.take(NUMBER):
            return parts.word(parts.NUMBER, self.since(start))
        if found := self.take(_TYPE):
            return self._typed(found[1], start)
        value = self.primary()
        if value is None:
            raise LexError("a value is missing")
        return self._stepped(value, start) if self.take(_STEP) else value

    def _operand(self) -> Word:
        self.descend()
        self.take(LINES)
        found = self._unary()
        self.depth -= 1
        return found

    def _stepped(self, target: Word, start: int) -> Word:
        return parts.group(self.assignment(target, literal("1"), self.since(start), True))

    def _typed(self, spelled: str, start: int) -> Word:
        name = type_name(spelled)
        if member := self.take(_MEMBER):
            if member[1] == "::" and self.peek() == "(":
                call = f"[{name}]::{member[2]}()"
                return self._members(
                    parts.invocation(call, self._arguments(), self.since(start)), start
                )
            self.at = member.start()
        inputs = []
        if not is_harmless_type(name):
            # A cast runs a constructor, and some of those create files or connect.
            inputs.append(parts.invocation(f"[{name}]", (), f"[{spelled}]"))
        if member:
            if member[1] == "::":
                self.at = member.end()
            return self._members(parts.word(Computed(tuple(inputs)), self.since(start)), start)
        self.take(BLANKS)
        if self.peek() in "$([@'\"{" or self.sees(NUMBER):
            operand = self._operand()
            if name in ("string", "ordered"):
                return (
                    operand
                    if name == "ordered"
                    else parts.word(parts.Sum((operand,)), self.since(start))
                )
            inputs.append(operand)
        return parts.word(Computed(tuple(inputs)), self.since(start))

    def primary(self) -> Word | None:
        """A value that means the same in a command as in an expression, with its members."""
        start = self.at
        if self.accept("$(") or self.accept("@(") or self.accept("("):
            value = parts.group(self.statements(")"), self.since(start))
        elif self.accept("@{"):
            value = self._table(start)
        elif self.accept("{"):
            value = parts.word(Substitution(self.statements("}"), form=parts.BLOCK), "{...}")
        elif variable := self.variable():
            value = parts.word(variable, self.since(start))
        elif string := self.string():
            value = string
        else:
            return None
        return self._members(value, start)

    def _members(self, value: Word, start: int) -> Word:
        links = 0
        while True:
            if member := self.take(_MEMBER):
                name = member[2]
                if member[1] == "::":
                    raise LexError("the type before `::` is not spelled out")
                if self.peek() in "({":
                    arguments = [value, *self._arguments()]
                    value = parts.invocation(f".{name}()", arguments, self.since(start))
                else:
                    value = parts.word(parts.Member((value, literal(name))), self.since(start))
            elif self.accept("["):
                self.descend()
                self.take(LINES)
                index = self.expression()
                self.expect("]")
                self.depth -= 1
                value = parts.word(parts.Member((value, index)), self.since(start))
            elif re.match(r"\.[$('\"]", self.text[self.at : self.at + 2]):
                value = self._computed_member(value, start)
            else:
                return value
            links += 1
            tree.check_depth(self.depth + links)

    def _computed_member(self, value: Word, start: int) -> Word:
        self.at += 1
        variable = self.variable()
        name = parts.word(variable) if variable else self.string()
        if name is None:
            self.accept("$")
            self.expect("(")
            name = parts.group(self.statements(")"))
        if self.peek() not in "({":
            return parts.word(parts.Member((value, name)), self.since(start))
        head = Word((tree.Text("."), *name.parts, tree.Text("()")), name.source)
        return parts.group(tree.Command((head, value, *self._arguments()), self.since(start)))

    def _arguments(self) -> list[Word]:
        if self.accept("{"):
            return [parts.word(Substitution(self.statements("}"), form=parts.BLOCK))]
        self.descend()
        self.at += 1
        found: list[Word] = []
        while self.take(LINES) and not self.accept(")"):
            if found:
                self.expect(",")
                self.take(LINES)
            found.append(self.expression(commas=False))
        self.depth -= 1
        return found

    def _table(self, start: int) -> Word:
        self.descend()
        found: list[Word] = []
        while self.take(LINES) and not self.accept("}"):
            if self.accept(";"):
                continue
            key = self.take(_KEY)
            found.append(literal(key[0]) if key else self._unary())
            self.expect("=")
            self.take(LINES)
            found.append(parts.group(self.statement()))
        self.depth -= 1
        return parts.word(parts.Table(tuple(found)), self.since(start))


def variable_of(target: Word) -> tuple[str, bool] | None:
    """The variable that is assigned to, and whether a type is put on it."""
    part, typed = target.parts[0], False
    if type(part) in (Computed, parts.Sum) and target.source.startswith("["):
        assert isinstance(part, Computed)
        if len(part.inputs) == 1:
            part, typed = part.inputs[0].parts[0], True
    return (part.name, typed) if isinstance(part, Variable) else None
