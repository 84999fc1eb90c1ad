"""The files that Gemini's `read_many_files` may read.

Its patterns ignore case and match names that start with a dot. Where their meaning is in doubt,
too many files are named rather than too few; so `exclude` and ignore files are left aside.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from agentguard.hooks.protocol import BadPayload, from_folder

MAX_FILES = 2_000
MAX_PATTERNS = 256

_SKIPPED = ("node_modules", ".git")
_BRACES = re.compile(r"\{([^{}]*)\}")


def files_read(arguments: Mapping[str, Any], cwd: str) -> list[str]:
    given = [arguments.get(name) or [] for name in ("include", "paths")]
    patterns = [one for each in given for one in (each if isinstance(each, list) else [each])]
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise BadPayload("`include` must be a list of paths or patterns")
    skipped = _SKIPPED if arguments.get("useDefaultExcludes", True) is True else ()
    found: dict[str, None] = {}
    patterns = _unbraced([pattern.replace("\\", "/") for pattern in patterns])
    # Node drops `link/..` from a path without following the link.
    for pattern in dict.fromkeys([*patterns, *map(posixpath.normpath, patterns)]):
        fixed = re.split(r"[*?\[(]", pattern, maxsplit=1)[0]
        head = fixed[: fixed.rfind("/") + 1]
        folder, parts = from_folder(cwd, head or "."), pattern[len(head) :].split("/")
        # The pattern itself too: it may be a file's real name, or lead outside and match nothing.
        found[from_folder(cwd, pattern or ".")] = None
        found |= dict.fromkeys(islice(_matches(folder, parts, skipped), MAX_FILES + 1))
        if len(found) > MAX_FILES:
            raise BadPayload(f"the patterns match over {MAX_FILES:,} files. Use narrower ones")
    return list(found)


def _unbraced(patterns: list[str]) -> list[str]:
    done: list[str] = []
    while patterns:
        pattern = patterns.pop()
        if braces := _BRACES.search(pattern):
            choices = ["*"] if re.fullmatch(r"[^,]+\.\.[^,]+", braces[1]) else braces[1].split(",")
            patterns += (pattern[: braces.start()] + c + pattern[braces.end() :] for c in choices)
        else:
            done.append(pattern)
        if len(done) + len(patterns) > MAX_PATTERNS:
            raise BadPayload(f"there are over {MAX_PATTERNS} patterns. Use fewer")
    return done


def _matches(path: str, parts: list[str], skipped: tuple[str, ...]) -> Iterator[str]:
    if not os.path.isdir(path):
        if not parts:
            yield path
        return
    part, *rest = parts or ["**"]
    if part in ("", ".", ".."):
        yield from _matches(os.path.join(path, part), rest, skipped)
        return
    if part == "**" and rest:
        yield from _matches(path, rest, skipped)
    # `@(a|b)` and `[[:alpha:]]` are beyond fnmatch.
    wanted = "*" if "(" in part or "[:" in part else part.lower().replace("[^", "[!")
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.name in skipped and part != entry.name:
                continue
            if part != "**":
                if fnmatchcase(entry.name.lower(), wanted):
                    yield from _matches(entry.path, rest, skipped)
            elif entry.is_dir(follow_symlinks=False):
                yield from _matches(entry.path, ["**", *rest], skipped)
            elif not rest:
                yield entry.path
            elif entry.is_dir():  # `**` follows one link, and no further.
                yield from _matches(entry.path, rest, skipped)
