"""Before 3.11.5, and so on Debian 12, a possessive group keeps the position of its failed round.

`(?:ab?c)*+` then matches all of `aca`, and some patterns never end. A last alternative that cannot
match, `(?:ab?c|(?!))*+`, puts the position back, and changes nothing on other versions.
"""

import re
from pathlib import Path

import agentguard

END = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")
CHARACTER = r"(?:\[(?:[^\]\\]|\\.)+\]|\\.|[^\\()\[|*+?{ ])"
# A round of these fails before the engine has moved: plain characters, or one repeated character.
CHOICE = rf" *(?:{CHARACTER}\+\+|{CHARACTER}+| ) *"
NEEDS_NONE = re.compile(rf"\(\?:{CHOICE}(?:\|{CHOICE})*\Z|\| *\(\?!\) *\Z")


def unprotected(line):
    return [end.start() for end in END.finditer(line) if not NEEDS_NONE.search(line[: end.start()])]


def test_the_check_tells_them_apart():
    assert unprotected("(?:ab?c)*+") and unprotected(r"(?:\.\w++)++")
    assert not unprotected("(?:ab?c|(?!))*+") and not unprotected(r"(?:[^\\]++|\\.)*+")


def test_no_possessive_group_can_lose_its_place():
    found = [
        f"{file.name}:{number}"
        for file in Path(agentguard.__file__).parent.rglob("*.py")
        for number, line in enumerate(file.read_text("utf-8").split("\n"), 1)
        if unprotected(line)
    ]
    assert found == []
