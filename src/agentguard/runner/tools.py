"""The runner's tools, as guarded functions that any framework can take.

Their docstrings are what the model reads. A refusal raises `Blocked`, and any other failure that
the model can mend raises an `OSError` or a `ValueError`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from agentguard import Gate, guarded
from agentguard.gate.api import state_of
from agentguard.runner import files, folders
from agentguard.runner.shell import shell_tool
from agentguard.runner.text import one_of, split, without_secrets

if TYPE_CHECKING:
    from agentguard.confine.proxy import Resolver

__all__ = ["guarded_tools"]

Tool: TypeAlias = Callable[..., Any]


def guarded_tools(gate: Gate, *, resolver: Resolver | None = None) -> dict[str, Tool]:
    """Make the runner's file, shell and fetch tools, for use in an agent of your own.

    Args:
        gate: The gate that decides their calls.
        resolver: A function from a host name and a port to IP addresses, to use in place of the
            system's DNS.

    Returns:
        The seven tools by name. `shell` and `fetch` are coroutine functions.
    """
    state_of(gate).checkpoints.tools |= {"write_file", "edit_file", "shell"}
    tools = (
        *_file_tools(gate),
        *_folder_tools(gate),
        shell_tool(gate, resolver),
        _fetch(gate, resolver),
    )
    return {tool.__name__: tool for tool in tools}


def _file_tools(gate: Gate) -> tuple[Tool, ...]:
    @guarded(gate=gate, reads="path")
    def read_file(path: str, start_line: int = 1, page: int = 1) -> str:
        """Read a text file, from `start_line` on. A long one comes in pages."""
        text = without_secrets(gate, files.read(gate.paths, path))
        *skipped, rest = text.split("\n", min(max(start_line - 1, 0), len(text)))
        if len(skipped) + bool(rest) < start_line and start_line > 1:
            raise ValueError(f"The file has only {len(skipped) + bool(rest)} lines.")
        return one_of(split(rest), page) or "[The file is empty.]"

    @guarded(gate=gate, writes="path")
    def write_file(path: str, content: str) -> str:
        """Make a file, with any missing folders, or replace all that it holds."""
        return f"Wrote {files.write(gate.paths, path, content):,} bytes to {path}."

    # It reads too: whether an edit fits tells what is in the file.
    @guarded(gate=gate, reads="path", writes="path")
    def edit_file(path: str, old_string: str, new_string: str) -> str:
        """Replace `old_string`, which must stand in the file exactly once, with `new_string`."""
        return f"Changed {path} at line {files.edit(gate.paths, path, old_string, new_string)}."

    return read_file, write_file, edit_file


def _folder_tools(gate: Gate) -> tuple[Tool, ...]:
    @guarded(gate=gate, reads="path")
    def list_files(path: str = ".", recursive: bool = False, page: int = 1) -> str:
        """List the names in a folder or, with `recursive`, the readable files under it.

        `recursive` passes over what .gitignore lists. To see into such a folder, name it as `path`.
        """
        return one_of(split(folders.listing(gate, path, recursive=recursive)), page)

    @guarded(gate=gate, reads="path")
    def search_files(pattern: str, path: str = ".", glob: str = "*", page: int = 1) -> str:
        """Find the lines that match a regular expression, in the text files under `path`.

        The syntax is ripgrep's, and `(?i)` ignores case. A `glob` such as `*.py` picks the files.
        Protected files are passed over. So are .git, caches, installed packages and what
        .gitignore lists, unless `path` names them.
        """
        return one_of(split(folders.search(gate, pattern, path, glob)), page)

    return list_files, search_files


def _fetch(gate: Gate, resolver: Resolver | None) -> Tool:
    @guarded(gate=gate, fetches="url", untrusted=True)
    async def fetch(url: str, page: int = 1) -> str:
        """Get a web page as Markdown, or other text as it is. A long one comes in pages."""
        from agentguard.runner import web

        return await web.fetch(gate, url, page, resolver)

    return fetch
