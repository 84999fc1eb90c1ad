"""The folders that a tool makes again by itself."""

from __future__ import annotations

import os

FOLDERS: dict[str, str | None] = {
    **dict.fromkeys(("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".pytype")),
    **dict.fromkeys((".venv", ".tox", ".nox", ".eggs", "__pypackages__")),
    **dict.fromkeys(("node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache")),
    **dict.fromkeys((".nyc_output", ".sass-cache", ".dart_tool", ".zig-cache", ".stack-work")),
    **dict.fromkeys(("venv", "env", ".env"), "pyvenv.cfg"),
    "target": "CACHEDIR.TAG",
}
"""Left out of checkpoints. A name that sources use too counts only with this file in the folder."""

GENERATED = ("*.pyc", "*.pyo", "*.egg-info", "*.tsbuildinfo", "_build", "htmlcov", ".coverage")
"""Held in checkpoints, and deleted without a prompt."""

OUTPUTS = ("build", "dist", "out", "target", "coverage", ".cache", ".gradle", ".hypothesis")
"""Likewise, where a `.gitignore` lists them. Elsewhere these may hold sources."""


def is_rebuildable(root: str, folder: str) -> bool:
    """Whether checkpoints leave out a folder, given relative to `root` and with `/`."""
    *above, name = folder.split("/")
    if name not in FOLDERS or ".git" in above:  # A branch may have any name.
        return False
    marker = FOLDERS[name]
    return marker is None or os.path.isfile(os.path.join(root, folder, marker))
