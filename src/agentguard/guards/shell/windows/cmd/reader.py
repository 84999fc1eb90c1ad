"""Reading cmd's syntax into the common tree, as `cmd /c` or the prompt would read it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from agentguard.guards.shell import tree
from agentguard.guards.shell.cursor import TextCursor
from agentguard.guards.shell.tree import Node, Redirect, Unreadable, Variable, Word, literal
from agentguard.guards.shell.windows.cmd.words import HOLE, Splitter
from agentguard.guards.shell.windows.loops import endless

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_BLANK = re.compile(r"[ \t]*")
_BEFORE_COMMAND = re.compile(r"[ \t,;=@]*")
_LINE = re.compile(r"[^\n]*")
_OPERATOR = re.compile(r"&&?|\|\|?")
_KEYWORD = re.compile(r"(?i)(?:rem(?=[ \t\n]|$)|if(?=[ \t,;=])|for(?=[ \t,;=]|/[dflr]))")
_ELSE = re.compile(r"(?i)[ \t]*else(?=[ \t(])")
_ORDINARY = re.compile(r'[^"^%!&|<>()\n\d \t,;=]+|.')
_REDIRECT = re.compile(r"(\d?)(>>?|<)(?:&[ \t]*(\d)|[ \t,;=]*)")
_VARIABLE = re.compile(
    r"(?i)%(\w[\w.#$-]*(?:\(x86\))?)(:[^%\n]{1,200})?%|!(\w+)(:[^!\n]{1,200})?!"
    r"|%(?:~[fdpnxsatz]*)?([\d*])"
)
_LOOP_VARIABLE = re.compile(r"%%?(?:~([fdpnxsatzFDPNXSATZ]{0,9}))?([^\s%])")
_TOKEN = r'(?:"[^"\n]*"|[^\s"&|<>^()=,;])+'
_IF = re.compile(
    rf"(?i)[ \t,;=]+(?:/i[ \t]+)?(?:not[ \t]+)?(?:(exist|defined|errorlevel|cmdextversion)[ \t]+"
    rf"|({_TOKEN})(?:[ \t]*==[ \t]*|[ \t]+(?:equ|neq|lss|leq|gtr|geq)[ \t]+))({_TOKEN})[ \t]+"
)
_FOR = re.compile(
    rf"(?i)[ \t]*((?:/[dflr][ \t]*){{0,2}})(?:(?!%%?\w[ \t])({_TOKEN})[ \t]+)?%%?(\w)[ \t]+in[ \t]*"
    r'\(((?:"[^"\n]*"|\^.|[^"^)&|<>])*)\)[ \t]*do(?=[ \t(@])'
)


def read(text: str, depth: int = 0, loop: Mapping[str, str] | None = None) -> Node:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    reader = _CmdReader(_CONTROL.sub("", text), depth, loop or {})
    node = reader.lines()
    if _CONTROL.search(text):
        return tree.Block((Unreadable(text, "it holds a control character"), node))
    return node


class _CmdReader(TextCursor):
    def __init__(self, text: str, depth: int, loop: Mapping[str, str]) -> None:
        self.text, self.at, self.depth = text, 0, depth
        self.open = 0
        """How many parentheses are open: only then is `)` special."""
        self.loop = loop
        """The letters that stand for loop variables here, each with its loop's own letter."""
        self.doubts: list[Node] = []

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def ended(self) -> bool:
        return self.peek() in ("", "\n") or (self.peek() == ")" and self.open > 0)

    def lines(self) -> Node:
        body: list[Node] = []
        while True:
            self.take(_BEFORE_COMMAND)
            if self.peek() == "\n":
                self.at += 1
            elif self.ended():
                return body[0] if len(body) == 1 else tree.Block(tuple(body))
            elif self.peek() == ":":
                label = self.text[self.at : self._skip_line()]
                if re.search(r"[&|<>^()]" if self.open else r"\^$", label):
                    body.append(Unreadable(label, "cmd may run part of this label"))
            else:
                body.append(self.line())

    def _skip_line(self) -> int:
        self.take(_LINE)
        return self.at

    def line(self) -> Node:
        """Commands and operators, to the end of the line or of the parentheses."""
        self.depth += 1
        tree.check_depth(self.depth - 1)
        found: list[Node | str] = []
        piped, operator = False, ""
        while not self.ended():
            start = self.at
            node = self.command()
            source = self.text[start : self.at]
            self.take(_BLANK)
            operator = match[0] if (match := self.take(_OPERATOR)) else ""
            if piped or operator == "|":
                node = self._read_again(node, source)
            if self.doubts:
                node, self.doubts = tree.Block((*self.doubts, node)), []
            found += [node, operator if operator in ("|", "&&", "||") else ";"]
            piped = operator == "|"
            self.take(_BLANK)
            if not operator and not self.ended():
                found += [Unreadable(source, "there is text after its parentheses"), ";"]
        if operator not in ("", "&"):
            found.append(Unreadable(operator, "no command follows it"))
        self.depth -= 1
        return tree.assemble(found)

    def _read_again(self, node: Node, source: str) -> Node:
        """Each side of a pipe goes to a new cmd, for which an escaped `&` is an operator."""
        if not re.search(r"\^[&|<>^\n]", re.sub(r'(\^.)|"[^"\n]*"', r"\1", source)):
            return node
        self.doubts.append(Unreadable(source, "cmd reads each side of a pipe a second time"))
        if not source.lstrip(" \t@").startswith("(") and not _KEYWORD.match(source.lstrip(" \t@")):
            self.doubts.append(read(_unescaped(source), self.depth, self.loop))
        return node

    def command(self) -> Node:
        self.take(_BEFORE_COMMAND)
        start = self.at
        if keyword := self.take(_KEYWORD):
            if keyword[0].lower() == "rem":
                self._skip_line()
                return tree.Block(())
            if keyword[0].lower() == "if":
                if branch := self._if():
                    return branch
            elif loop := self._for():
                return loop
            self.doubts.append(Unreadable(keyword[0], "its form is not understood"))
            return self._simple(start, [])
        redirects: list[Redirect] = []
        self._redirects(redirects)
        if self.peek() != "(":
            return self._simple(start, redirects)
        self.at += 1
        self.open += 1
        body = self.lines()
        self.open -= 1
        if self.peek() == ")":
            self.at += 1
        else:
            self.doubts.append(Unreadable(self.text[start:], "a parenthesis is not closed"))
        self._redirects(redirects)
        return tree.Block((body,), tuple(redirects))

    def _redirects(self, redirects: list[Redirect]) -> None:
        while self.take(_BLANK) and self._redirect(redirects):
            pass

    def _redirect(self, redirects: list[Redirect]) -> bool:
        if not (found := self.take(_REDIRECT)):
            return False
        descriptor, operator, other = found[1], found[2][0], found[3]
        if other:
            redirects.append(Redirect(f"{operator}&", literal(other), descriptor))
            return True
        text, variables = self._scan(None)
        if not text:
            self.doubts.append(Unreadable(found[0], "the redirect names no file"))
        redirects.append(Redirect(operator, Splitter(variables).word(text), descriptor))
        return True

    def _simple(self, start: int, redirects: list[Redirect]) -> Node:
        text, variables = self._scan(redirects)
        source = self.text[start : self.at].strip()
        words = Splitter(variables).command(text)
        if not words and not redirects:
            return Unreadable(source or self.peek(), "a command is missing")
        if words and re.fullmatch(r"[a-zA-Z]:", words[0].source):
            words.insert(0, literal("cd"))
        return tree.Command(tuple(words), source, tuple(redirects))

    def _scan(self, redirects: list[Redirect] | None) -> tuple[str, list[Variable]]:
        """A command's text without its carets and redirects, or with None one file name."""
        pieces: list[str] = []
        variables: list[Variable] = []
        quoted = False
        while (char := self.peek()) not in ("", "\n"):
            if char in "%!" and (variable := self._variable()):
                variables.append(variable)
                pieces.append(HOLE)
                continue
            if char == '"':
                quoted = not quoted
            elif not quoted:
                if char in "&|" or self.ended() or (redirects is None and char in " \t,;=<>"):
                    break
                if char == "^":
                    pieces.append(self._escaped())
                    continue
                # A digit names a stream only where it stands alone.
                alone = not pieces or pieces[-1] in ' \t,;="'
                if redirects is not None and (char in "<>" or alone) and self._redirect(redirects):
                    continue
            start = self.at
            self.take(_ORDINARY)
            pieces.append(self.text[start : self.at])
        return "".join(pieces), variables

    def _escaped(self) -> str:
        self.at += 2 if self.text.startswith("^\n", self.at) else 1
        char = self.peek()
        if char in ("%", "!", ""):
            return ""  # Variables are expanded whatever comes before them.
        self.at += 1
        return " " if char == "\n" else char

    def _variable(self) -> Variable | None:
        found = _LOOP_VARIABLE.match(self.text, self.at)
        named = _VARIABLE.match(self.text, self.at)
        if found and found[2] in self.loop and not (named and len(named[1] or "") > 1):
            self.at = found.end()
            changed = found[1] and found[1].lower() != "f"
            return Variable(f"%{self.loop[found[2]]}", operator="~" if changed else "")
        if not named:
            return None
        name, change = named[1] or named[3] or named[5], named[2] or named[4] or ""
        if change and not re.fullmatch(r":~[-\d, ]+|:[^=]+=.*", change):
            return None
        if name.upper() == "CMDCMDLINE" or (change and not _is_clock(name, change)):
            self.doubts.append(Unreadable(named[0], "what it expands to could be more commands"))
            if re.search(r'[&|<>"^()]', change):
                return None
        self.at = named.end()
        return Variable(name, operator=change)

    def _words(self, text: str) -> list[Word]:
        inner = _CmdReader(text.replace("\n", " "), self.depth, self.loop)
        scanned, variables = inner._scan([])
        self.doubts += inner.doubts
        return Splitter(variables).plain(scanned)

    def _if(self) -> tree.Branch | None:
        if not (found := self.take(_IF)):
            return None
        words = self._words(f"{found[2] or ''} {found[3]}")
        condition: Node = tree.Evaluate(tuple(words))
        if (found[1] or "").lower() == "exist":
            condition = tree.Command(
                (literal("if"), literal("exist"), *words), f"if{found[0]}".strip()
            )
        self.take(_BEFORE_COMMAND)
        if self.peek() != "(":
            return tree.Branch(((condition, self.line()),))
        self.depth += 1
        tree.check_depth(self.depth)
        body = self.command()
        self.depth -= 1
        if self.take(_ELSE):
            return tree.Branch(((condition, body),), self.line())
        self.take(_BLANK)
        if self.take(_OPERATOR):
            # The rest of the line belongs to the condition too.
            body = tree.Block((body, self.line()))
        return tree.Branch(((condition, body),))

    def _for(self) -> tree.LoopStatement | None:
        if not (found := self.take(_FOR)):
            return None
        kind, option, letter, listed = found[1].lower(), found[2] or "", found[3], found[4]
        items = self._items(kind, option, listed.strip())
        outer = self.loop
        # With `tokens=`, the letters that follow hold the further fields.
        count = 26 if "tokens" in option.lower() else 1
        self.loop = {**outer, **{chr(ord(letter) + step): letter for step in range(count)}}
        body = self.line()
        self.loop = outer
        if "l" in kind and re.fullmatch(r"\s*(?:\d+[ ,]+0[ ,]+\d+\s*)?", listed):
            body = endless(body)
        return tree.LoopStatement(body, f"%{letter}", tuple(items))

    def _items(self, kind: str, option: str, listed: str) -> list[Word]:
        backquotes = "useback" in option.lower()
        if "f" in kind and listed[:1] == ("`" if backquotes else "'"):
            self._words(listed.replace("^", ""))
            body = read(_unescaped(listed[1:].removesuffix(listed[0])), self.depth + 1, self.loop)
            return [_computed([Word((tree.Substitution(body),), listed)])]
        words = self._words(listed)
        if "f" in kind and listed[:1] != ("'" if backquotes else '"'):
            return [_computed([_output_of("type", words, listed)])]
        if "r" in kind:
            root = (option.strip('"') or ".").rstrip("\\")
            paths = self._words(" ".join(f'"{root}\\{word.source}"' for word in words))
            return [_output_of("dir /s /b", paths, listed)]
        return [_computed(words)] if "f" in kind or "l" in kind else words


def _is_clock(name: str, change: str) -> bool:
    return name.upper() in ("DATE", "TIME") and bool(re.fullmatch(r":[\w~,:/ =.-]+", change))


def _unescaped(text: str) -> str:
    return re.sub(r'(?s)("[^"\n]*")|\^(.)', lambda found: found[1] or found[2], text)


def _computed(words: list[Word]) -> Word:
    return Word((tree.Computed(tuple(words)),), "...")


def _output_of(command: str, words: list[Word], source: str) -> Word:
    node = tree.Command((*map(literal, command.split()), *words), f"{command} {source}")
    return Word((tree.Substitution(node),), source)
