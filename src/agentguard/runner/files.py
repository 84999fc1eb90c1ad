"""Reading and changing one file, always through the gate's sandbox."""

from __future__ import annotations

import os

from agentguard import InputTooLarge, PathSandbox
from agentguard.runner.encodings import decode, encode

MAX_BYTES = 16 << 20
_BOM = "\ufeff"


def read(box: PathSandbox, path: str) -> str:
    """The text, with its line endings."""
    return _load(box, path)[0].removeprefix(_BOM)


def _load(box: PathSandbox, path: str) -> tuple[str, str]:
    with box.open(path, "rb") as file:
        data: bytes = file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES) + 1)
    if len(data) > MAX_BYTES:
        raise InputTooLarge(f"{path} is over {MAX_BYTES >> 20} MB. Use a command, such as head.")
    return decode(data, path)


def write(box: PathSandbox, path: str, text: str) -> int:
    """Replace a file's text, in the encoding that it has. Returns the number of bytes."""
    try:
        old, codec = _load(box, path)
    except (FileNotFoundError, InputTooLarge, ValueError):  # No text of it is known.
        old, codec = "", "UTF-8"
    if old.startswith(_BOM):
        text = _BOM + text.removeprefix(_BOM)
    _save(box, path, data := encode(text, codec, path))
    return len(data)


def _save(box: PathSandbox, path: str, data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise InputTooLarge(f"The text is over {MAX_BYTES >> 20} MB. Nothing was written.")
    if not os.path.isdir(folder := os.path.dirname(path)):
        box.mkdir(folder, parents=True, exist_ok=True)
    box.write_bytes(path, data)


def edit(box: PathSandbox, path: str, old: str, new: str) -> int:
    """Replace the one place where `old` stands, and return its line. No other byte changes."""
    text, codec = _load(box, path)
    plain, old, new = (each.replace("\r\n", "\n") for each in (text, old, new))
    if not old:
        raise ValueError("old_string is empty. To make a new file, use write_file.")
    if (start := plain.find(old)) < 0:
        raise ValueError(f"old_string is not in {path}. Copy it exactly, with its white space.")
    if plain.find(old, start + 1) >= 0:
        raise ValueError(f"old_string is in {path} more than once. Add the lines around it.")
    line = plain.count("\n", 0, start) + 1
    start, end = (_offset(text, plain, at) for at in (start, start + len(old)))
    # New lines end as the changed line does or, if that has no end, as the one before it.
    ending = max(text.find("\n", start), text.rfind("\n", 0, start))
    if ending > 0 and text[ending - 1] == "\r":
        new = new.replace("\n", "\r\n")
    _save(box, path, encode(text[:start] + new + text[end:], codec, path))
    return line


def _offset(text: str, plain: str, at: int) -> int:
    """Where a place in `plain` is in `text`, which has the same lines with their own endings."""
    line_start = 0
    for _ in range(plain.count("\n", 0, at)):
        line_start = text.index("\n", line_start) + 1
    return line_start + at - (plain.rfind("\n", 0, at) + 1)
