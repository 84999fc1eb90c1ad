"""Reading PowerShell's statements into the common tree."""

from __future__ import annotations

import re
from collections import Counter

from agentguard.guards.shell import tree
from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.tree import Assignment, Computed, Node, Unreadable, Variable, Word
from agentguard.guards.shell.windows.loops import endless
from agentguard.guards.shell.windows.powershell import parts
from agentguard.guards.shell.windows.powershell.commands import Commands
from agentguard.guards.shell.windows.powershell.expressions import variable_of
from agentguard.guards.shell.windows.powershell.scanner import (
    BLANKS,
    ENDS_WORD,
    LINES,
)

_KEYWORD = re.compile(rf"(?i)[a-z]+(?=[{ENDS_WORD}]|\Z)")
_REST = re.compile(r"[^\r\n;|]*[|]?")
_IN = re.compile(r"(?i)in\b")
_TYPES = re.compile(r"(?:[ \t,]*\[[\w.]+\])*")
_SWITCH_FLAGS = re.compile(r"(?i)(?:[ \t]*-(?:regex|wildcard|exact|casesensitive)\b)*")
_ENCODING = re.compile(r"(?i)\[(?:system\.)?console\]::(?:out|in)putencoding")
_ALWAYS = re.compile(r"(?i)\s*\(\s*(?:\$true|1|;\s*;)\s*\)")
_NOTHING = tree.Block(())


def read(text: str) -> Node:
    text = text.removeprefix("\ufeff")
    reader = _PowerShellReader(text.replace("\0", " "))
    body = [reader.statements("\0")]
    if "\0" in text:
        body.insert(0, Unreadable(text, "it holds a NUL character"))
    if re.search(r"(?im)^[ \t]*#requires\b", text):
        body.insert(0, Unreadable("#requires", "it can load modules"))
    # Script blocks and the stages of a pipeline run in an order that is not followed, so a
    # variable that is set both in one and elsewhere is never taken as known.
    if unsteady := [name for name in reader.nested if reader.assigned[name] > 1]:
        marks = tuple(Assignment(name, (), array=True) for name in unsteady)
        body.insert(0, tree.Command((), "", assignments=marks))
    return body[0] if len(body) == 1 else tree.Block(tuple(body))


class _PowerShellReader(Commands):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.assigned: Counter[str] = Counter()
        self.nested: dict[str, None] = {}
        self._loops: list[str] = []
        self._looped: set[str] = set()

    def statements(self, closer: str) -> Node:
        self.descend()
        depth = self.depth
        body: list[Node] = []
        while self.take(LINES) and self.peek() not in (closer, "\0"):
            start = self.at
            if self.accept(";"):
                continue
            try:
                body.append(self.statement())
                after_block = self.text[self.at - 1] in "}&"
                if self.take(BLANKS) and self.peek() not in f"\0\r\n;{closer}" and not after_block:
                    raise LexError(f"`{self.peek()}` is out of place")
            except LexError as error:
                # What follows may still be plainly destructive.
                self.depth, self.at = depth, max(self.at, start + 1)
                self.take(_REST)
                body.append(Unreadable(self.since(start), str(error)))
        if closer != "\0" and not self.accept(closer):
            body.append(Unreadable(self.text[-40:], f"`{closer}` is missing"))
        self.depth -= 1
        return body[0] if len(body) == 1 else tree.Block(tuple(body))

    def statement(self) -> Node:
        start = self.at
        keyword = found[0].lower() if (found := self.take(_KEYWORD)) else ""
        match keyword:
            case "if":
                return self._if()
            case "foreach":
                return self._foreach()
            case "for" | "while":
                forever = self.sees(_ALWAYS)
                condition, body = self._enclosed("()"), self._enclosed("{}")
                return tree.LoopStatement(endless(body) if forever else body, condition=condition)
            case "do":
                body = self._enclosed("{}")
                if not self._next_is("while", "until"):
                    raise LexError("`while` is missing")
                return tree.LoopStatement(tree.Block((body, self._enclosed("()"))))
            case "param":
                why = "its values come from elsewhere"
                declared = tree.Block((Unreadable("param", why), self._enclosed("()")))
                self.take(LINES)
                closed = self.peek() in "\0;}"
                return declared if closed else tree.Block((declared, self.statement()))
            case "try":
                return self._try()
            case "switch":
                return self._switch()
            case "function" | "filter":
                return self._function(start)
            case "return" | "throw" | "exit" | "break" | "continue":
                self.take(BLANKS)
                return _NOTHING if self.peek() in "\0\r\n;)}" else self.chain()
        self.at = start
        return self.chain()

    def assignment(self, target: Word, value: Word, source: str, append: bool) -> Node:
        if _ENCODING.fullmatch(target.source):
            return tree.Evaluate((value,))
        if not (found := variable_of(target)):
            change = tree.Command((tree.literal(".Set()"), target, value), source)
            return tree.Block((change,))
        name, typed = found
        self.assigned[name] += 1
        if self.depth > 1:
            self.nested[name] = None
        if typed:
            value = parts.word(Computed((value,)))
        return tree.Command((), source, assignments=(Assignment(name, (value,), append=append),))

    def _enclosed(self, pair: str) -> Node:
        self.expect(pair[0])
        return self.statements(pair[1])

    def _next_is(self, *keywords: str) -> bool:
        before = self.at
        self.take(LINES)
        if (found := self.take(_KEYWORD)) and found[0].lower() in keywords:
            return True
        self.at = before
        return False

    def _if(self) -> Node:
        arms = [(self._condition(), self._enclosed("{}"))]
        while self._next_is("elseif"):
            arms.append((self._condition(), self._enclosed("{}")))
        return tree.Branch(tuple(arms), self._enclosed("{}") if self._next_is("else") else None)

    def _condition(self) -> Node:
        # It is its value that counts, not whether it failed.
        return tree.Evaluate((parts.group(self._enclosed("()")),))

    def _foreach(self) -> Node:
        self.expect("(")
        self.take(LINES)
        variable = self.variable()
        if not isinstance(variable, Variable) or not (self.take(LINES) and self.take(_IN)):
            raise LexError("the loop's variable is missing")
        name, items = variable.name, parts.group(self.statements(")"))
        if name in self._loops or name not in self._looped:
            self.assigned[name] += 1
        self._looped.add(name)
        self.nested[name] = None
        self._loops.append(name)
        body = self._enclosed("{}")
        self._loops.pop()
        return tree.LoopStatement(body, name, (items,))

    def _try(self) -> Node:
        bodies = [self._enclosed("{}")]
        while self._next_is("catch", "finally"):
            self.take(_TYPES)
            bodies.append(self._enclosed("{}"))
        return tree.Block(tuple(_perhaps(body) for body in bodies))

    def _switch(self) -> Node:
        self.take(_SWITCH_FLAGS)
        subject = parts.group(self._enclosed("()"))
        self.expect("{")
        arms: list[Node] = []
        while self.take(LINES) and not self.accept("}"):
            if not self.accept(";"):
                arms += [tree.Evaluate((self._value(),)), _perhaps(self._enclosed("{}"))]
        return tree.LoopStatement(tree.Block(tuple(arms)), "_", (subject,))

    def _function(self, start: int) -> Node:
        """It would stand in for any command of its name, so it is never harmless."""
        self.take(LINES)
        self.bare()
        body: list[Node] = [
            Unreadable(self.since(start), "it defines a function for later commands")
        ]
        if self.take(LINES) and self.peek() == "(":
            body.append(self._enclosed("()"))
        return tree.Block((*body, _perhaps(self._enclosed("{}"))))


def _perhaps(body: Node) -> Node:
    return tree.Branch(((_NOTHING, body),))
