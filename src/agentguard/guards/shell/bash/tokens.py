"""Cutting a script into tokens, with its here-documents lifted out."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from agentguard.guards.shell.bash import zsh
from agentguard.guards.shell.bash.words import WordScanner, doubt
from agentguard.guards.shell.cursor import LexError
from agentguard.guards.shell.tree import (
    Assignment,
    Command,
    Computed,
    Node,
    Part,
    Redirect,
    Text,
    Word,
    check_depth,
    literal,
)

ARRAY = "\0"
"""Follows the `=` of an array given to `declare`. No word can hold this character."""

_GAP = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_OPERATOR = re.compile(
    r"(?:([0-9]*|\{\w+\})(<<<|<<-?|<[>&]|>[>&|]|[<>](?!\())|(&>>?))|(;;&?|;&?|&&?|\|[|&]?|[()\n])"
)
# Bare text, single quotes, double quotes or an escape, and then any gap before the next word.
_LITERAL_PART = re.compile(
    r"""(?:([^ \t\n;&|()<>'"\\$`]+)|'([^']*)'|"((?:[^"\\$`]++|\\.|\$(?=[" |)])|(?!))*+)"|\\(.))"""
    r"([ \t]*)"
)
# Most words are one such part with no backslash in it.
_WHOLE_WORD = re.compile(
    r"""(?:(?!#)([^ \t\n;&|()<>'"\\$`]++)|'([^']*+)'|"([^"\\$`]*+)")(?:[ \t]+|\Z)"""
)
_ESCAPED = re.compile(r'\\([$`"\\])')
_ASSIGNS = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\[|\+?=)")
_REDIRECTS = {">>": ">", ">|": ">", "&>": ">", "&>>": ">", "<<<": "<<", "<<-": "<<"}
_OPENERS = {"if", "while", "until", "for", "select", "case", "{"}
_CLOSERS = {"fi", "done", "esac", "}"}
_KEYWORDS = _OPENERS | _CLOSERS | {"then", "elif", "else", "do", "!", "function"}
DECLARERS = ("declare", "local", "export", "readonly", "typeset")
# What the lexer expects after a keyword, or after the word that it expected before.
_AFTER_KEYWORD = {"for": "variable", "select": "variable", "case": "subject", "function": "name"}
_AFTER_WORD = {"variable": "in", "subject": "case-in", "name": "command", "in": "items"}


@dataclass(slots=True)
class BashToken:
    kind: str
    """One of word, assignment, redirect, operator, keyword, test and arithmetic."""
    masked: str
    value: object
    start: int
    end: int


def literal_command(text: str) -> Command | None:
    """The one command that `text` is, if it has only words with no expansion in them."""
    source, words, parts = text.strip(" \t\n"), list[Word](), list[Part]()
    if not source or source[-1] == "\\" or "\0" in source or _ASSIGNS.match(source):
        return None
    start = at = 0
    while at < len(source):
        if not parts and (found := _WHOLE_WORD.match(source, at)):
            text = found[found.lastindex or 0]
            words.append(Word((Text(text, found.lastindex != 1),), found[0].rstrip(" \t")))
            start = at = found.end()
            continue
        if not (found := _LITERAL_PART.match(source, at)) or source[start] == "#":
            return None
        bare, single, double, escaped, gap = found.groups("")
        double = _ESCAPED.sub(lambda escape: escape[1], double) if "\\" in double else double
        parts.append(Text(bare or single or double or escaped, not bare))
        at = found.end()
        if gap or at == len(source):
            words.append(Word(tuple(parts), source[start : at - len(gap)]))
            start, parts = at, []
    reserved = words[0].source in _KEYWORDS or words[0].source in ("[[", "time", "coproc")
    return None if reserved or words[0].source in DECLARERS else Command(tuple(words), source)


class Lexer(WordScanner):
    """`parse` turns a finished lexer into a tree, and so reads the substitutions."""

    def __init__(self, text: str, depth: int, parse: Callable[[Lexer], Node]) -> None:
        super().__init__(text, depth)
        self.parse = parse
        self.tokens: list[BashToken] = []
        self.beyond_bashlex = False
        self._expect = "command"
        self._program = ""
        self._open: list[str] = []
        self._documents: list[tuple[Redirect, Word, bool]] = []
        self._inside = False

    def enclosed(self) -> Node:
        inner = Lexer(self.text, self.depth + (self.text[self.at - 2] != "$"), self.parse)
        inner.at, inner._inside, inner._not_arithmetic = self.at, True, self._not_arithmetic
        inner.scan()
        self.at = inner.at
        return self.parse(inner)

    def separate(self, text: str) -> Node:
        inner = Lexer(text, self.depth, self.parse)
        inner.scan()
        return self.parse(inner)

    def scan(self) -> None:
        text = self.text
        while (start := _GAP.match(text, self.at).end()) < len(text):  # type: ignore[union-attr]
            self.at, self.masked = start, []
            found = _OPERATOR.match(text, start)
            if not found:
                self._word(start)
            elif not found[4]:
                self._redirect(found)
            elif found[4] == ")" and self._inside and not self._open:
                self.at += 1
                if self._documents:
                    raise LexError("a here-document starts inside a substitution and ends outside")
                return
            else:
                self._operator(found[4], start)
        if self._inside:
            raise LexError("a closing `)` is missing")

    def _add(self, kind: str, value: object, start: int, masked: str | None = None) -> None:
        masked = "".join(self.masked) if masked is None else masked
        self.tokens.append(BashToken(kind, masked, value, start, self.at))

    def _operator(self, operator: str, start: int) -> None:
        expect = self._expect
        if operator == "(" and expect in ("command", "variable"):
            if expression := self.arithmetic():
                self._add(
                    "arithmetic", expression, start, "((;;))" if expect != "command" else "((_))"
                )
                self._expect, self.beyond_bashlex = "command", True
                return
            if self.take(r"\(\\\n"):
                raise LexError("a line is continued after `(`")
        self.at = start + len(operator)
        masked = operator
        if operator == "\n":
            # tree-sitter can join a line to the one before, unless that ends with `;`.
            masked = ";\n" if expect in ("argument", "prefix", "items") else "\n"
        self._add("operator", "|" if operator == "|&" else operator, start, masked)
        if operator == "\n":
            self._read_documents()
        if expect == "pattern":
            self._expect = "command" if operator == ")" else expect
        elif operator in (";;", ";&", ";;&"):
            self._expect = "pattern"
        elif operator != "\n" or expect not in ("in", "case-in"):
            self._expect = "command"
            self._nest(operator, operator == "(", operator == ")")

    def _nest(self, word: str, opens: bool, closes: bool) -> None:
        if opens:
            self._open.append(word)
            check_depth(self.depth + len(self._open))
        elif closes and self._open:
            self._open.pop()

    def _word(self, start: int) -> None:
        expect = self._expect
        declares = expect == "argument" and self._program in DECLARERS
        found = (expect in ("command", "prefix") or declares) and _ASSIGNS.match(self.text, start)
        if found and self._assignment(found, declares):
            return
        word = self.word()
        if self.at == start:
            raise LexError("a redirect is not complete")
        text = "".join(self.masked)
        if expect == "command" and self._reserved(text, start):
            return
        if (expect, text) in (("pattern", "esac"), ("in", "do"), ("in", "in"), ("case-in", "in")):
            self._add("keyword", text, start)
            self._nest(text, False, text == "esac")
            self._expect = "command" if text != "in" else "items" if expect == "in" else "pattern"
        elif expect in ("command", "prefix"):
            self._program, self._expect = text, "argument"
            # tree-sitter has grammars of its own for these, which bash does not.
            self._add(
                "word", word, start, "_" if text in ("[", "time", "unset", "coproc") else text
            )
        else:
            self._add("word", word, start, "_" if expect == "pattern" else text)
            self._expect = _AFTER_WORD.get(expect, expect)

    def _reserved(self, text: str, start: int) -> bool:
        if text in _KEYWORDS:
            self._add("keyword", text, start)
            self._nest(text, text in _OPENERS, text in _CLOSERS)
            self._expect = _AFTER_KEYWORD.get(text, "command")
            self.beyond_bashlex |= text in ("case", "select")
        elif text == "[[":
            self._test(start)
        elif text == "time":
            # Before a simple command it is a wrapper like any other.
            return bool(
                self.take(r"(?:[ \t]+-p)?[ \t]*(?=\(|(?:[{!]|\[\[|if|for|while|until|case)\s)")
            )
        else:
            return False
        return True

    def _test(self, start: int) -> None:
        """Inside `[[ ]]`, operators are words, and a regular expression may hold any of them."""
        words, masked = [literal("[[")], ["[["]
        while masked[-1] != "]]":
            self.take(r"(?:[ \t\n]|\\\n)*+")
            self.masked = []
            if masked[-1] == "=~":
                word, self.masked = self._regex(), ["_"]
            elif found := self.take(r"&&|\|\||[()]|[<>](?!\()"):
                word, self.masked = literal(found[0]), [found[0]]
            else:
                word = self.word()
            if not word.parts or word.source.startswith("#"):
                raise LexError("a closing `]]` is missing")
            words.append(word)
            masked.append("_" if masked[-1] in ("==", "!=", "=") else "".join(self.masked))
        self._add("test", tuple(words), start, " ".join(masked))
        self.beyond_bashlex = True

    def _regex(self) -> Word:
        start, parts = self.at, list(self.word().parts)
        while found := self.take(r"[(|]"):
            inside = self.until(")", opener="(", quoted=False).parts if found[0] == "(" else ()
            parts += Text(found[0]), *inside, *self.word().parts
        return Word(tuple(parts), self.text[start : self.at])

    def _assignment(self, found: re.Match[str], declares: bool) -> bool:
        start, name, subscript, operator = self.at, found[1], None, found[2]
        if operator == "[" and declares:
            return False
        self.at = found.end()
        if operator == "[":
            subscript = self.until("]", opener="[", quoted=True)
            if not (sign := self.take(r"\+?=")):
                raise LexError("a command's name holds `[`")
            operator = sign[0]
        self.masked = [name, "="]
        array = self.text.startswith("(", self.at)
        values = self._array() if array else (self.word(),)
        if declares:
            parts = (Text(ARRAY), Computed(values)) if array else values[0].parts
            word = Word((Text(name + operator), *parts), self.text[start : self.at])
            self._add("word", word, start)
        else:
            self._add(
                "assignment", Assignment(name, values, subscript, operator != "=", array), start
            )
            self._expect = "prefix"
        return True

    def _array(self) -> tuple[Word, ...]:
        self.at += 1
        self.masked.append("(")
        values = []
        while self.take(r"(?:[ \t\n]|\\\n|#[^\n]*|(?!))*+") and not self.take(r"\)"):
            if self.take(r"\["):
                outer, self.masked = self.masked, []
                key = self.until("]", opener="[", quoted=True)
                self.masked = outer
                values.append(Word((Computed((key,), True),), f"[{key.source}]"))
                self.take(r"\+?=")
            if not (word := self.word()).parts and not self.text[self.at : self.at + 1].isspace():
                raise LexError("an array is not closed")
            values.append(word)
            self.masked.append(" ")
        if self.word().parts or self._documents:
            raise LexError("an array is followed by more text")
        self.masked.append(")")
        self.beyond_bashlex = True
        return tuple(values)

    def _redirect(self, found: re.Match[str]) -> None:
        operator, descriptor = found[2] or found[3], found[1] or ""
        self.at = _GAP.match(self.text, found.end()).end()  # type: ignore[union-attr]
        if descriptor.startswith("{"):
            raise LexError("a redirect that sets a variable is not read")
        # In `>&-x`, the dash is a token of its own.
        closes = operator in ("<&", ">&") and self.take("-")
        target = literal("-") if closes else self.word()
        if not target.parts:
            raise LexError("a redirect has no target")
        if why := zsh.in_redirect(self.text, found.end(), operator, descriptor):
            target = Word((*target.parts, doubt(found[0] + target.source, why)), target.source)
        redirect = Redirect(_REDIRECTS.get(operator, operator), target, descriptor)
        masked = "".join(self.masked)
        self._add(
            "redirect", redirect, found.start(), f"{(operator[-1:] == '<' and '<') or '>'}_{masked}"
        )
        if operator in ("<<", "<<-"):
            self._documents.append((redirect, target, operator == "<<-"))
            redirect.target = literal("")
        elif operator == "<<<":
            redirect.target = Word((*target.parts, Text("\n", True)), target.source)
        if self._expect == "command" and not self._after_compound():
            self._expect = "prefix"

    def _after_compound(self) -> bool:
        before = self.tokens[-2] if len(self.tokens) > 1 else None
        return before is not None and (
            before.kind in ("test", "arithmetic", "redirect") or before.masked in (*_CLOSERS, ")")
        )

    def _read_documents(self) -> None:
        for redirect, delimiter, strips in self._documents:
            pieces = [part for part in delimiter.parts if isinstance(part, Text)]
            if len(pieces) < len(delimiter.parts) or re.search(r"\$['\"]|\n", delimiter.source):
                raise LexError("a here-document's delimiter is not plain text")
            quoted = any(piece.quoted for piece in pieces)
            body = self._document("".join(piece.text for piece in pieces), strips, quoted)
            parts: list[Part] = [Text(body, True)]
            if not quoted:
                inner, parts = Lexer(body, self.depth, self.parse), []
                inner.quoted_text(parts, "")
                self.expands |= inner.expands
            redirect.target = Word(tuple(parts), body)
        self._documents = []

    def _document(self, delimiter: str, strips: bool, quoted: bool) -> str:
        text, lines = self.text, []
        line_pattern = re.compile(r"[^\n]*" if quoted else r"(?s)(?:[^\n\\]|\\.?|(?!))*+")
        while self.at < len(text):
            line = line_pattern.match(text, self.at)[0]  # type: ignore[index]
            self.at = min(self.at + len(line) + 1, len(text))
            line = line.replace("\\\n", "")
            if line == delimiter or (line := line.lstrip("\t") if strips else line) == delimiter:
                break
            if self._inside and line.startswith(delimiter) and ")" in line:
                raise LexError("a here-document and a substitution end on the same line")
            lines.append(line + "\n")
        return "".join(lines)
