"""Places that stand for what a search finds, and guesses at which names are secret."""

from __future__ import annotations

import re
from typing import NamedTuple

from agentguard.guards.shell.state import ShellPath, escape
from agentguard.guards.shell.surveys.selections import Selection
from agentguard.guards.shell.surveys.site import Rewrite

_SECRET_LIKE = (
    r"(?i)(?:^|[/\\*])(?:\.(?:env|ssh|aws|gnupg|kube|docker|azure|netrc|npmrc|pypirc|pgpass"
    r"|git-credentials)\b|id_(?:rsa|dsa|ecdsa|ed25519|\*)|g?shadow$|credentials|secrets?\b)"
    r"|\.(?:pem|key|p12|pfx)$|^\.(?:en?)?[*?]"
)


class Search(NamedTuple):
    """How a program goes through a folder that it is given."""

    selection: Selection
    follows_links: bool
    rewrite: Rewrite | None


def looks_secret(path: str) -> bool:
    """Whether a guess at a path is worth showing to the path sandbox, which knows for sure."""
    return bool(re.search(_SECRET_LIKE, path)) and not path.isalpha()


def found_below(place: ShellPath, name: str) -> list[ShellPath]:
    if not name or place.unknown:
        return [
            place._replace(names=None),
            ShellPath(f"{place.path.rstrip('/')}/...", unknown=True),
        ]
    folder = place.path if place.glob else escape(place.path)
    return [ShellPath(folder.rstrip("/") + ("/" if place.shallow else "/**/") + name, glob=True)]


def each_found(place: ShellPath) -> list[ShellPath]:
    return (
        [below for name in place.names for below in found_below(place, name)]
        if place.names
        else [place]
    )


def plain_path(place: ShellPath) -> str:
    return place.path.replace("\\", "/").replace("/./", "/").removeprefix("./")
