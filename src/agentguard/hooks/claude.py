"""Claude Code's `PreToolUse` hook."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentguard.adapters import claude_tools
from agentguard.guards.paths.repository import linked_file, repository_at, top_of
from agentguard.hooks import protocol
from agentguard.hooks.protocol import Judged, OwnFolder, Payload, Wrap, hook_command, is_plain_name

EVENT, AFTER_EVENTS = "PreToolUse", ("PostToolUse", "PostToolUseFailure")
SETTINGS_FILE = "~/.claude/settings.json"
PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"
FILE_TOOLS = ("Read", "Write", "Edit", "MultiEdit")
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")
NESTING = "agentguard's sandbox takes the place of Claude's, so leave that off (/sandbox)."


def judged(payload: Payload) -> Judged:
    arguments = claude_tools.judged(payload.tool, payload.input, payload.cwd)
    return Judged(payload.tool, arguments, claude_tools.spec_for(payload.tool, payload.input))


def own_folders(payload: Payload) -> list[OwnFolder]:
    home = os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")
    projects = os.path.join(home, "projects")
    # The transcript is PROJECTS/PROJECT/SESSION.jsonl.
    project = os.path.dirname(str(payload.fields.get("transcript_path")))
    folders = [OwnFolder(os.path.join(home, "plans"), "plan")]
    if os.path.basename(os.path.dirname(project)) == "projects" and is_plain_name(payload.session):
        projects, name = os.path.split(project)
        temporary = os.path.join(_temporary_folder(), name, payload.session)
        folders += [
            OwnFolder(os.path.join(project, payload.session), "output"),
            OwnFolder(os.path.join(temporary, "tasks"), "output"),
            OwnFolder(os.path.join(temporary, "scratchpad"), "scratch"),
            *(
                OwnFolder(os.path.join(projects, each, "memory"), "memory")
                for each in dict.fromkeys([name, _repository_name() or name])
            ),
        ]
    # A resumed or forked session still refers to the output of the earlier one.
    path = os.path.normpath(os.path.expanduser(str(payload.input.get("file_path"))))
    earlier = re.match(rf"({re.escape(projects)}[/\\][\w-]+)[/\\][\w-]+[/\\]tool-results", path)
    if earlier and payload.tool == "Read":
        folders.append(
            OwnFolder(earlier[0], "output" if earlier[1] == project else "other_project")
        )
    return folders


def allow(payload: Payload, checked: Mapping[str, Any]) -> dict[str, Any] | None:
    if claude_tools.is_left_to_claude(payload.fields):
        return None
    updated = payload.input | claude_tools.updated_input(payload.tool, payload.input, checked)
    return _output("allow") if updated == payload.input else _output("allow", updatedInput=updated)


def deny(reason: str) -> dict[str, Any]:
    return _output("deny", permissionDecisionReason=reason)


def ask(payload: Payload, reason: str) -> dict[str, Any] | None:
    if not claude_tools.can_ask(payload.fields):
        return None
    return _output("ask", permissionDecisionReason=reason)


def rewritten(
    payload: Payload, output: dict[str, Any] | None, wrap: Wrap, *, only_reads: bool
) -> dict[str, Any]:
    # Silence would run the command as it is. In plan mode, Claude asks unless it only reads.
    if output is None and payload.fields.get("permission_mode") == "plan" and not only_reads:
        output = _output("ask", permissionDecisionReason="In plan mode, this may change files.")
    stays = payload.tool == "Bash" and not payload.input.get("run_in_background")
    updated = payload.input | {"command": wrap(payload.input["command"], keep_folder=stays)}
    inner = (output or _output("allow"))["hookSpecificOutput"]
    return {"hookSpecificOutput": inner | {"updatedInput": updated}}


def result(payload: Payload) -> Any:
    response = payload.fields.get("tool_response")
    is_picture = isinstance(response, dict) and response.get("type") in ("image", "pdf")
    return None if is_picture and payload.tool == "Read" else response


def replace_result(shown: Any) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": shown}}


def handler(words: list[str], seconds: int) -> dict[str, Any]:
    # On Windows its shell is bash or PowerShell, by what is installed. With `args` it needs none.
    windows = protocol.NATIVE_SHELL == "powershell"
    start = (
        {"command": words[0], "args": words[1:]} if windows else {"command": hook_command(words)}
    )
    return {"type": "command", **start, "timeout": seconds, "onFailure": "block"}


def _temporary_folder() -> str:
    names = ("CLAUDE_CODE_TMPDIR", "TEMP" if os.name == "nt" else "TMPDIR")
    base = next(filter(None, map(os.environ.get, names)), "/tmp")
    return os.path.join(base, "claude" if os.name == "nt" else f"claude-{os.getuid()}")


def _repository_name() -> str | None:
    """Claude's name for the project's main checkout, whose memory all its worktrees share."""
    if (root := top_of(os.environ.get(PROJECT_VARIABLE) or "/")) is None:
        return None
    if os.path.isfile(link := os.path.join(root, ".git")) and (found := repository_at(root)):
        # The link lies in the workspace, so it counts only if the main checkout points back.
        with suppress(OSError):
            if os.path.samefile(link, linked_file(found.git_dir)):
                root = str(Path(found.git_dir).parent.parent.parent)
    return re.sub("[^A-Za-z0-9]", "-", os.path.normpath(root))


def _output(decision: str, **more: Any) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": EVENT, "permissionDecision": decision, **more}}
