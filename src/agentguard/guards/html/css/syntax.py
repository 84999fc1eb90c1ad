"""The text of a style sheet, made safe to split on braces, semicolons and commas."""

from __future__ import annotations

import re

# What stands for a broken string, or for punctuation that has no effect where it is.
_JUNK = "\x00"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_STRING = r"""  "[^"\\\n\r\f{};,()\[\]]*+" | '[^'\\\n\r\f{};,()\[\]]*+'  """
_WORDS = r"""[^"'/\\()\[\]{};]++"""
_BRACKET = r"\((?<![uU][rR][lL]\()"
# Outside brackets, only these need a closer look. `bytes.find` passes over the rest much faster
# than a pattern does.
_SPECIAL = "\"'/\\(["
_MASK = bytes(chr(code) in _SPECIAL for code in range(256))
# Those that can stay as they are, with the short stretches between them.
_harmless = re.compile(
    rf"""(?: [^"'/\\(\[]{{0,24}}+ (?: \( {_WORDS} \)
    | {_BRACKET} (?: {_WORDS} | {_STRING} | {_BRACKET} (?:{_WORDS})? \) | (?!) )*+ \)
    | \[ (?: [^"'/\\()\[\]{{}};,]++ | {_STRING} | (?!) )*+ \]
    | \( (?<=[:\s,]url\() (?: {_STRING} | [^"'\\()\[\]{{}};]*+ ) \)
    | {_STRING} | "\\[0-9a-fA-F]++" | /(?!\*) | \\[:/.%]
    ) )*""",
    re.VERBOSE,
).match
_FLAT = rf"(?: {_WORDS} | ; | /(?!\*) | {_STRING} )"
_PAIR = rf"{_BRACKET} {_FLAT}*+ \) | \[ {_FLAT}*+ \]"
_bracketed = re.compile(
    rf"(?: {_FLAT} | {_PAIR} | \{{ (?: {_FLAT} | {_PAIR} | (?!) )*+ \}} | (?!) )*+", re.VERBOSE
).match
_needs_normalizing = re.compile(r"""["'/\\(\[]""").search
_string = {
    quote: re.compile(
        rf"((?:[^{quote}\\\n\r\f]++|\\[0-9a-fA-F]{{1,6}}\s?|\\\r\n|\\.|(?!))*+)", re.S
    ).match
    for quote in "\"'"
}
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})(?:\r\n|[ \t\n\r\f])?|(.))?", re.S)
_IN_STRING = re.compile(r"\\[^{};,()\[\]]|\\?([{};,()\[\]])", re.S)
_quote_follows = re.compile(r"[ \t\n\r\f]*[\"']").match
_url_rest = re.compile(r"(?:[^)\\]++|\\.)*+", re.S).match
_BRACKET_OR = {mark: re.compile(rf"[()\[\]{mark}]") for mark in ", "}
_IMPORTANT = re.compile(r"![ \t\n\r\f]*important$", re.I)
_WHITE = " \t\n\r\f"


def normalize(css: str) -> str:
    """The same CSS without comments, with letters unescaped, and with every `{`, `}` and `;`
    that is not structure written as an escape."""
    out: list[str] = []
    closers: list[str] = []
    mask = css.encode("latin-1", "replace").translate(_MASK)
    at = 0
    while True:
        start, at = at, _end_of(_bracketed(css, at)) if closers else _end_of_plain(css, mask, at)
        if text := css[start:at]:
            out.append(_defused(text) if closers else text)
        if at >= len(css):
            return "".join(out) + "".join(reversed(closers)).replace("}", "")
        text, at = _special(css, at, out, closers)
        if text:
            out.append(text)


def _end_of_plain(css: str, mask: bytes, at: int) -> int:
    while (start := mask.find(1, at)) >= 0:
        if (at := _end_of(_harmless(css, start))) == start:
            return start
    return len(css)


def _end_of(run: re.Match[str] | None) -> int:
    assert run
    return run.end()


def _defused(text: str) -> str:
    return text.replace("{", _JUNK).replace("}", _JUNK).replace(";", _JUNK)


def _special(css: str, at: int, out: list[str], closers: list[str]) -> tuple[str, int]:
    mark = css[at]
    if mark == "/":
        if not css.startswith("/*", at):
            return mark, at + 1
        end = css.find("*/", at + 2) + 2
        end = end if end > 1 else len(css)
        splits = out and _is_name(out[-1][-1]) and _is_name(css[end : end + 1])
        return " " if splits else "", end
    if mark in "\"'":
        return _read_string(css, at)
    if mark == "\\":
        escape = _ESCAPE.match(css, at)
        assert escape
        letter = _character(escape)
        plain = letter.isalpha() or letter == "-"
        return letter if plain else f"\\{ord(letter):06x} ", escape.end()
    if mark == "(" and _ends_with_url(out) and not _quote_follows(css, at + 1):
        end = css.find(")", at)
        if end < 0 or css[end - 1] == "\\":
            end = _end_of(_url_rest(css, at))
        return "()", end + 1
    if mark in _CLOSERS:
        closers.append(_CLOSERS[mark])
    elif mark == closers[-1]:
        closers.pop()
    else:
        return _JUNK, at + 1
    return _JUNK if mark in "{}" else mark, at + 1


def _read_string(css: str, at: int) -> tuple[str, int]:
    quote = css[at]
    if css.startswith("data:", at + 1):  # Fonts and images, which can be most of a sheet.
        end = css.find(quote, at + 1)
        text = css[at:end]
        if len(text) > 200 and end > 0 and not any(c in text for c in "\\\n\r\f"):
            return '""', end + 1
    found = _string[quote](css, at + 1)
    assert found
    end = found.end()
    if end < len(css) and css[end] != quote:
        return _JUNK, end
    text = _IN_STRING.sub(lambda m: f"\\{ord(m[1]):06x} " if m[1] else m[0], found[1])
    return quote + text + quote, end + 1


def _ends_with_url(out: list[str]) -> bool:
    name = "".join([text[-4:] for text in out[-4:]])[-4:].lower()
    return name.endswith("url") and not _is_name(name[:-3])


def _is_name(character: str) -> bool:
    return character.isalnum() or character in ("-", "_")


def _character(escape: re.Match[str]) -> str:
    if not escape[1]:
        return escape[2] or "\ufffd"
    code = int(escape[1], 16)
    return chr(code) if 0 < code <= 0x10FFFF else "\ufffd"


def normalize_inline(style: str) -> str:
    """`normalize`, with a shortcut for the plain values that most `style` attributes have."""
    return normalize(style) if _needs_normalizing(style) else style


def unescape(text: str) -> str:
    return _ESCAPE.sub(_character, text) if "\\" in text else text


def split(text: str, mark: str) -> list[str]:
    """The parts of `text` between the commas or spaces that are outside brackets."""
    if "(" not in text and "[" not in text:
        return text.split(mark)
    parts = []
    depth = start = 0
    for found in _BRACKET_OR[mark].finditer(text):
        if found[0] != mark:
            depth += 1 if found[0] in "([" else -1
        elif not depth:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def declarations(block: str) -> list[tuple[str, str, bool]]:
    """The name, value and importance of each declaration in a normalized block."""
    found = []
    for declaration in block.split(";"):
        name, colon, value = declaration.partition(":")
        if not colon or _JUNK in value:
            continue
        name, value = name.strip(_WHITE), value.strip(_WHITE)
        important = False
        if "!" in value:
            value, count = _IMPORTANT.subn("", value)
            value, important = value.rstrip(_WHITE), bool(count)
        found.append((name if name.startswith("--") else name.lower(), value, important))
    return found
