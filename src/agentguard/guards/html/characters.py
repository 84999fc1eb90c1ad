"""Characters that a model reads and a person does not see."""

from __future__ import annotations

import re
from collections import Counter

# Each of these changes how its neighbour is drawn, so one may stay where it can do that.
_SELECTORS = "\u180b-\u180d\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef"
_JOINERS = "\u034f\u061c\u180e\u200b-\u200f"
_NEVER = (
    "\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\xad\u115f\u1160\u17b4\u17b5\u202a-\u202e\u2060-\u206f\u3164"
    "\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e00ff\U000e01f0-\U000e0fff"
)
_RUN = re.compile(f"[{_SELECTORS}{_JOINERS}{_NEVER}][{_SELECTORS}{_JOINERS}{_NEVER}]*")
_SELECTOR = re.compile(f"[{_SELECTORS}]")
_JOINER = re.compile(f"[{_JOINERS}]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# The only emoji that are spelled with tag characters: England, Scotland and Wales.
_FLAGS = tuple(
    "".join(chr(0xE0000 + ord(letter)) for letter in region + "\x7f")
    for region in ("gbeng", "gbsct", "gbwls")
)

# The invisible characters that `str.isprintable` lets through, give or take a few visible ones.
_PRINTABLE = (
    "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef"
)
_may_be_invisible = re.compile(f"[{_PRINTABLE}]").search
_ORDINARY = bytes(range(32, 127)) + b"\n\t"
_ODD_SPACES = "\r\f\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_is_unusual = re.compile(f"[{_SELECTORS}{_JOINERS}{_NEVER}{_ODD_SPACES}\ud800-\udfff]").match
# A few more than those, in fewer ranges, which is much faster to search for.
_PERHAPS_UNUSUAL = re.compile(
    "[\x00-\x9f\xad\u034f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200f"
    "\u2028-\u202f\u205f-\u206f\u3000\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\uffff]"
)
_ASTRAL = re.compile("[\U0001bca0-\U000e0fff]")
ODD_SPACE = re.compile(f"[{_ODD_SPACES}]")
has_words = re.compile(r"[^\W_]").search


def visible(text: str, removed: Counter[str]) -> str:
    """`text` without invisible characters, but for those that emoji and scripts need."""

    def trim(run: re.Match[str]) -> str:
        start, end = run.span()
        kept = _needed(text[max(start - 1, 0) : start], run[0], text[end : end + 1])
        if lost := end - start - len(kept):
            removed["invisible_characters"] += lost
        return kept

    return _SURROGATE.sub("\ufffd", _RUN.sub(trim, text))


def unusual(text: str) -> set[str]:
    """The characters in `text` that may be invisible, and its spaces but for the usual ones."""
    rest = text.encode(errors="surrogatepass").translate(None, _ORDINARY)
    text = rest.decode(errors="surrogatepass")
    found = set(_PERHAPS_UNUSUAL.findall(text))
    if b"\xf0" in rest or b"\xf3" in rest:
        found.update(_ASTRAL.findall(text))
    return set(filter(_is_unusual, found))


def one_line(text: str, removed: Counter[str]) -> str:
    """The visible characters of `text`, with single spaces between its words."""
    line = " ".join(text.split())
    if line.isprintable() and (line.isascii() or not _may_be_invisible(line)):
        return line
    return " ".join(visible(line, removed).split())


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _needed(before: str, run: str, after: str) -> str:
    if before == "\U0001f3f4" and run.startswith(_FLAGS):
        return run[: len(_FLAGS[0])]
    kept = ""
    keycap = after == "\u20e3" and before.isascii() and before.strip()
    if _SELECTOR.match(run) and (keycap or _takes_selector(before, run[0])):
        kept = run[0]
    if (_joins(before) or _joins(after)) and (joiner := _JOINER.search(run)):
        kept += joiner[0]
    return kept


def _takes_selector(base: str, selector: str) -> bool:
    if selector in "\ufe0e\ufe0f":
        return base > "\x7f" and not base.isspace()
    return base >= "\u1000" and not base.isspace()


def _joins(character: str) -> bool:
    """Latin, Greek and Cyrillic letters and punctuation have no use for a joiner."""
    return (
        character >= "\u0590" and not "\u1e00" <= character <= "\u206f" and character.isprintable()
    )
