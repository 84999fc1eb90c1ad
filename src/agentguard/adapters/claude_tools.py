"""What Claude Code's built-in tools do, for the Claude Agent SDK and the hook command alike.

A name that is not here, as that of an MCP tool, has no spec: it asks, unless the policy has a
`[tools.NAME]` or a rule for it.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentguard.core.calls import ToolSpec

# They touch only the agent's own state. A sub-agent's calls reach the hook one by one.
_BOOKKEEPING = (
    "Agent",
    "BashOutput",
    "CronDelete",
    "CronList",
    "EnterPlanMode",
    "KillShell",
    "ListAgents",
    "ListMcpResourcesTool",
    "ReadNotifications",
    "RefreshMcpTools",
    "ReportFindings",
    "ScheduleWakeup",
    "StructuredOutput",
    "Task",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
)
# Bookkeeping too, but Claude has questions of its own about these, which an `allow` would skip.
_LEFT_TO_CLAUDE = (
    "AskUserQuestion",
    "CronCreate",
    "EnterWorktree",
    "ExitPlanMode",
    "ExitWorktree",
    "ProposeGoal",
    "SendMessage",
    "Skill",
)

SPECS: Mapping[str, ToolSpec] = {
    "Bash": ToolSpec(runs="command", cwd="cwd?"),
    "PowerShell": ToolSpec(runs="command", cwd="cwd?", dialect="powershell"),
    "Monitor": ToolSpec(runs="command?", cwd="cwd?", fetches="url?"),
    "Read": ToolSpec(reads="file_path"),
    "Write": ToolSpec(writes="file_path"),
    "Edit": ToolSpec(reads="file_path", writes="file_path"),
    "MultiEdit": ToolSpec(reads="file_path", writes="file_path"),
    "NotebookEdit": ToolSpec(reads="notebook_path", writes="notebook_path"),
    "LSP": ToolSpec(reads="filePath"),
    "Glob": ToolSpec(reads=("path", "within?")),
    "Grep": ToolSpec(reads=("path", "within?"), searches="like?"),
    "WebFetch": ToolSpec(fetches="url", untrusted=True),
    "WebSearch": ToolSpec(category="search", untrusted=True),
    "Artifact": ToolSpec(
        reads=("file_path?", "file_paths?"), writes="out_dir?", category="publishing"
    ),
    **dict.fromkeys((*_BOOKKEEPING, *_LEFT_TO_CLAUDE), ToolSpec(verdict="allow", sends=False)),
    "SendMessage": ToolSpec(verdict="allow"),  # It can reach a session on another machine.
}

_ARTIFACT_READS = ("list", "list_assets", "list_types", "read", "read_asset", "status")
_PATHS = ("file_path", "file_paths", "notebook_path", "filePath", "path", "out_dir")
_ADDED = ("cwd", "url", "within", "like")


def spec_for(tool: str, tool_input: Mapping[str, Any]) -> ToolSpec | None:
    """A tool's spec, for the few whose input changes what they do."""
    if tool in ("Agent", "Task") and tool_input.get("isolation") == "remote":
        return ToolSpec(category="remote_agent", untrusted=True)  # No hook sees its calls.
    if tool == "Artifact" and tool_input.get("action") in _ARTIFACT_READS:
        return replace(SPECS[tool], category="read", untrusted=True)
    if tool == "ExitWorktree" and tool_input.get("discard_changes"):
        return ToolSpec(category="file_write")
    return SPECS.get(tool)


def judged(tool: str, tool_input: Mapping[str, Any], cwd: str | None) -> dict[str, Any]:
    """The arguments to give the gate: the tool's input, and what the tool takes for granted.

    Paths start from `cwd`, which need not be the workspace. `cwd`, `within` (where a search's
    pattern leads), `like` (the command that searches the same files) and `url` (of Monitor's
    socket) are added for the specs above.
    """
    arguments = dict(tool_input)
    if (spec := SPECS.get(tool)) is None:
        return arguments
    if spec.runs:
        arguments["cwd"] = cwd
    if tool in ("Glob", "Grep"):
        arguments["path"] = arguments.get("path") or "."
    for name in _PATHS if spec.reads or spec.writes else ():
        if cwd and name in arguments:
            arguments[name] = _from_folder(cwd, arguments[name])
    if tool in ("Glob", "Grep"):
        arguments["within"] = _within(tool, arguments)
    if tool == "Grep":
        # It splits its globs at spaces, and at commas unless there are braces.
        words = str(arguments.get("glob") or "").split()
        globs = [glob for w in words for glob in ([w] if "{" in w and "}" in w else w.split(","))]
        kinds = [f"--type={arguments['type']}"] if arguments.get("type") else []
        arguments["like"] = as_ripgrep(arguments["path"], globs, kinds)
    if tool == "Monitor":
        socket = arguments.get("ws")
        url = socket.get("url") if isinstance(socket, Mapping) else socket
        if url is None and not arguments.get("command"):
            url = ""  # Refused, where no action at all would pass.
        arguments["url"] = re.sub("(?i)^ws", "http", url) if isinstance(url, str) else url
    return arguments


def as_ripgrep(folder: object, globs: list[str], flags: list[str]) -> str:
    """The command that opens the same files as an agent's search tool, which wraps ripgrep."""
    chosen = (f"--glob={glob}" for glob in globs if glob)
    place = os.path.expanduser(str(folder))
    return shlex.join(["rg", "--hidden", *flags, *chosen, "-e", "text", "--", place])


def updated_input(
    tool: str, tool_input: Mapping[str, Any], checked: Mapping[str, Any]
) -> dict[str, Any]:
    """The input to hand back to the tool, from a permit's arguments."""
    added = _ADDED if tool in SPECS else ()
    return {k: v for k, v in checked.items() if k in tool_input or k not in added}


def is_left_to_claude(call: Mapping[str, Any]) -> bool:
    """Whether a hook must keep quiet about a call that the policy allows, given the hook's input.

    Its `allow` would skip the very question that some tools are there to put, and lift Claude's
    own sandbox and plan mode, of which the policy knows nothing.
    """
    return bool(
        call["tool_name"] in _LEFT_TO_CLAUDE
        or call["tool_input"].get("dangerouslyDisableSandbox")
        or call.get("permission_mode") == "plan"
    )


def can_ask(call: Mapping[str, Any]) -> bool:
    """Whether a hook's `ask` is sure to reach a person, given the hook's input."""
    return call.get("permission_mode") not in ("bypassPermissions", "dontAsk")


def _from_folder(cwd: str, path: Any) -> Any:
    if isinstance(path, list):
        return [_from_folder(cwd, each) for each in path]
    return os.path.join(cwd, path) if isinstance(path, str) and path[:1] not in ("", "~") else path


def _within(tool: str, arguments: Mapping[str, Any]) -> str | None:
    path, pattern = arguments["path"], arguments.get("pattern" if tool == "Glob" else "glob")
    if not (isinstance(path, str) and isinstance(pattern, str)) or pattern.startswith("!"):
        return None
    if tool == "Glob":
        if outside := re.search(r"[{,]([/~][^,}]*)", pattern):
            pattern = outside[1] + "/.." * pattern.count("..")
        # It lists names only, so what counts is the folder that the pattern can climb to.
        start, *rest = re.split(r"[*?\[{]", pattern, maxsplit=1)
        pattern = os.path.join(os.path.dirname(start), *[".."] * "".join(rest).count(".."))
    elif os.path.isfile(path):
        return None
    return pattern if pattern.startswith("~") else os.path.join(path, pattern)
