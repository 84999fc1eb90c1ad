"""Codex CLI's `PreToolUse` hook, and what its built-in tools do."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentguard.core.calls import ToolSpec
from agentguard.hooks import claude
from agentguard.hooks.protocol import (
    BOOKKEEPING,
    NATIVE_SHELL,
    BadPayload,
    Judged,
    OwnFolder,
    Payload,
    Wrap,
    as_reason,
    from_folder,
    hook_command,
    memory_spec,
)

EVENT, AFTER_EVENTS, deny = claude.EVENT, ("PostToolUse",), claude.deny
SETTINGS_FILE = "~/.codex/hooks.json"
PROJECT_VARIABLE = None
FILE_TOOLS = ()
SHELL_TOOLS = ("Bash",)
NESTING = (
    "agentguard's sandbox cannot start inside Codex's. Add the rule that `agentguard hook codex "
    "--confine --settings` prints, or use the hook without --confine."
)

# By namespace, which Codex glues to a tool's name with nothing in between.
_BOOKKEEPING = {
    "": """
        close_agent create_goal environment_info get_context_remaining get_goal list_agent_models
        list_agents list_available_plugins_to_install list_mcp_resource_templates
        list_mcp_resources new_context request_user_input request_user_input_async resume_agent
        send_input send_message_to_user_async spawn_agent tool_search update_goal update_plan
        wait_agent wait_for_environment
    """,
    "clock": "curr_time sleep",
    "collaboration": """
        followup_task interrupt_agent list_agent_models list_agents send_message spawn_agent
        wait_agent
    """,
    "memories": "list read search",
    "multi_agent_v1": "close_agent resume_agent send_input spawn_agent wait_agent",
    "notes": "list_files_by_prefix read_file search_contents",
    "skills": "list read",
}
_MEMORY = ("memoriesadd_ad_hoc_note", "notesappend_to_file", "noteswrite_file")

_PATCH = ToolSpec(reads="updated", writes=("added", "updated", "deleted", "moved_to"))
_SHELL = ToolSpec(runs="command", cwd="cwd", dialect=NATIVE_SHELL)
SPECS: Mapping[str, ToolSpec] = {
    "Bash": _SHELL,
    "apply_patch": _PATCH,
    "view_image": ToolSpec(reads="path"),
    "read_file": ToolSpec(reads="file_path"),
    "list_dir": ToolSpec(reads="dir_path"),
    "web_search": ToolSpec(category="search", untrusted=True),
    **{
        namespace + name: BOOKKEEPING
        for namespace, names in _BOOKKEEPING.items()
        for name in names.split()
    },
}

_HEADERS = {
    "*** Add File:": "added",
    "*** Update File:": "updated",
    "*** Delete File:": "deleted",
    "*** Move to:": "moved_to",
}


def judged(payload: Payload) -> Judged:
    arguments, spec = dict(payload.input), SPECS.get(payload.tool)
    if payload.tool in _MEMORY:
        return Judged(payload.tool, arguments, memory_spec(payload))
    if spec is _SHELL:
        return _command(payload, arguments)
    if spec is _PATCH:
        patch = arguments.get("command")
        files = patched_files(patch if isinstance(patch, str) else "", payload.cwd)
        if not any(files.values()):
            raise BadPayload("the patch names no file under `*** Add File:` or the like")
        arguments |= files
    elif spec:
        for name in spec.names("reads"):
            path = arguments[name] = from_folder(payload.cwd, arguments.get(name))
            if isinstance(path, str) and ".." in path:
                arguments[name] = [path, os.path.normpath(path)]
    return Judged(payload.tool, arguments, spec)


def own_folders(payload: Payload) -> list[OwnFolder]:
    home = os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex")
    return [OwnFolder(os.path.join(home, "memories"), "memory")]


def patched_files(patch: str, folder: str) -> dict[str, list[str]]:
    """The files that a patch may touch, by what it does to them.

    Versions of Codex differ in the white space that they trim, and in whether `link/..` follows
    the link, so each reading counts.
    """
    files: dict[str, list[str]] = {kind: [] for kind in _HEADERS.values()}
    for line in patch.split("\n"):
        line = line.lstrip().removesuffix("\r")
        for header, kind in _HEADERS.items():
            if line.startswith(header):
                name = line.removeprefix(header).removeprefix(" ")
                paths = [from_folder(folder, each) for each in (name, name.rstrip(), name.strip())]
                files[kind] += dict.fromkeys([*paths, *map(os.path.normpath, filter(None, paths))])
    return files


def allow(payload: Payload, checked: Mapping[str, Any]) -> None:
    """Silence, since Codex counts a bare `allow` as a failed hook."""


def ask(payload: Payload, reason: str) -> None:
    """Codex runs a call that a hook asks about."""


def rewritten(
    payload: Payload, output: dict[str, Any] | None, wrap: Wrap, *, only_reads: bool
) -> dict[str, Any]:
    given = payload.input["command"]
    if isinstance(given, list):
        command: Any = shlex.split(wrap(shlex.join(given), keep_folder=False))
    elif re.match(r"\s*(cd\s[^&\n]*&&\s*)?apply_?patch\s", given):
        return deny("The sandbox has no `apply_patch` command. Use the tool of that name.")
    else:
        command = wrap(given, keep_folder=False)
    inner = {"permissionDecision": "allow", "updatedInput": payload.input | {"command": command}}
    return {"hookSpecificOutput": {"hookEventName": EVENT, **inner}}


def result(payload: Payload) -> Any:
    return None if payload.tool == "view_image" else payload.fields.get("tool_response")


def replace_result(shown: Any) -> dict[str, Any]:
    return {"decision": "block", "reason": as_reason(shown)}


def handler(words: list[str], seconds: int) -> dict[str, Any]:
    command = hook_command(words)
    return {"type": "command", "command": command, "timeout": seconds, "onFailure": "block"}


def _command(payload: Payload, arguments: dict[str, Any]) -> Judged:
    command = arguments.get("command")
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        command = arguments["command"] = shlex.join(command)
    folder = arguments["cwd"] = from_folder(payload.cwd, arguments.get("workdir") or payload.cwd)
    if not (isinstance(command, str) and re.search(r"\bapply_?patch\s", command)):
        return Judged(payload.tool, arguments, _SHELL)
    # Codex applies `cd FOLDER && apply_patch <<EOF` itself, as if its patch tool had been called.
    if moves := re.match(r"""\s*cd\s+(?:'([^']*)'|"([^"]*)"|([^\s&]+))\s*&&""", command):
        folder = from_folder(folder, moves[1] or moves[2] or moves[3] or ".")
    spec = replace(_SHELL, reads=_PATCH.reads, writes=_PATCH.writes)
    return Judged(payload.tool, arguments | patched_files(command, folder), spec)
