"""Gemini CLI's `BeforeTool` hook, and what its built-in tools do."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentguard.adapters import claude_tools
from agentguard.core.calls import ToolSpec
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
    is_plain_name,
    memory_spec,
)

EVENT, AFTER_EVENTS = "BeforeTool", ("AfterTool",)
SETTINGS_FILE = "~/.gemini/settings.json"
PROJECT_VARIABLE = None
FILE_TOOLS = ("read_file", "write_file", "replace")
SHELL_TOOLS = ("run_shell_command",)
NESTING = "agentguard's sandbox takes the place of Gemini's, so start that without --sandbox."

_FILE = ("file_path", "decoded?")
_FOLDER = ("dir_path", "decoded?")
_SEARCH = ToolSpec(reads=(*_FOLDER, "within?"))
_GREP = ToolSpec(reads=_SEARCH.reads, searches="like")
SPECS: Mapping[str, ToolSpec] = {
    "run_shell_command": ToolSpec(runs="command", cwd="dir_path", dialect=NATIVE_SHELL),
    "read_file": ToolSpec(reads=_FILE),
    "write_file": ToolSpec(writes=_FILE),
    "replace": ToolSpec(reads=_FILE, writes=_FILE),
    "list_directory": ToolSpec(reads=_FOLDER),
    "glob": _SEARCH,
    "grep_search": _GREP,
    "search_file_content": _GREP,
    "read_many_files": ToolSpec(reads="files"),
    "web_fetch": ToolSpec(fetches="urls", untrusted=True),
    "google_web_search": ToolSpec(category="search", untrusted=True),
    **dict.fromkeys(
        (
            "activate_skill",
            "ask_user",
            "complete_task",
            "enter_plan_mode",
            "exit_plan_mode",
            "get_internal_docs",
            "invoke_agent",
            "list_background_processes",
            "list_mcp_resources",
            "read_background_output",
            "tracker_add_dependency",
            "tracker_create_task",
            "tracker_get_task",
            "tracker_list_tasks",
            "tracker_update_task",
            "tracker_visualize",
            "update_topic",
            "write_todos",
        ),
        BOOKKEEPING,
    ),
}

# JavaScript's `\s`, on which Gemini splits a prompt. Python's is another set.
_SPACE = "[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+"


def judged(payload: Payload) -> Judged:
    tool, arguments = payload.tool, dict(payload.input)
    if server := payload.fields.get("mcp_context"):
        # Some versions leave a server's tool its bare name, which may be that of a built-in one.
        name = tool if tool.startswith("mcp_") else f"mcp_{server['server_name']}_{tool}"
        return Judged(name, arguments, None)
    spec = memory_spec(payload) if tool == "save_memory" else SPECS.get(tool)
    if place := _place(spec):
        given = arguments.get(place) or ("." if place == "dir_path" else None)
        arguments[place] = path = from_folder(payload.cwd, given)
        arguments.pop("decoded", None)
        if isinstance(path, str) and "%" in path:
            from urllib.parse import unquote

            arguments["decoded"] = unquote(path)  # Its file tools undo percent-encoding.
    if spec in (_SEARCH, _GREP):
        arguments["within"] = _within(payload, arguments["dir_path"])
    if spec is _GREP:
        globs = [str(arguments.get("include_pattern") or arguments.get("include") or "")]
        flags = ["--no-ignore"] if arguments.get("no_ignore") else []
        arguments["like"] = claude_tools.as_ripgrep(arguments["dir_path"], globs, flags)
    elif tool == "web_fetch":
        arguments["urls"] = _urls(arguments)
    elif tool == "read_many_files":
        from agentguard.hooks.globs import files_read

        arguments["files"] = files_read(arguments, payload.cwd)
    return Judged(tool, arguments, spec)


def own_folders(payload: Payload) -> list[OwnFolder]:
    if not (project := _project_folder(payload)) or payload.fields.get("mcp_context"):
        return []
    home = os.path.dirname(os.path.dirname(project))
    return [
        OwnFolder(os.path.join(project, "tool-outputs"), "output"),
        OwnFolder(os.path.join(project, payload.session, "plans"), "plan"),
        OwnFolder(os.path.join(project, "plans"), "plan"),
        OwnFolder(os.path.join(project, "memory"), "memory"),
        OwnFolder(os.path.join(home, "GEMINI.md"), "memory"),
    ]


def allow(payload: Payload, checked: Mapping[str, Any]) -> dict[str, Any]:
    output: dict[str, Any] = {"decision": "allow"}
    # Gemini is inventive with a relative name: `replace` looks for any file that ends so.
    place = _place(SPECS.get(payload.tool))
    if place and payload.input.get(place) and not payload.fields.get("mcp_context"):
        # All of the input: some versions merge this into the arguments, and others replace them.
        whole = payload.input | {place: checked[place]}
        output["hookSpecificOutput"] = {"hookEventName": EVENT, "tool_input": whole}
    return output


def deny(reason: str) -> dict[str, Any]:
    return {"decision": "deny", "reason": reason}


def ask(payload: Payload, reason: str) -> dict[str, Any] | None:
    # A version that does not know `ask` runs the call, and the input names no version. But `ask`
    # came with 0.36, and only later ones give a hook the session's id in this variable.
    knows_ask = os.environ.get("GEMINI_SESSION_ID") == payload.session
    # Some of its bookkeeping tools skip the prompt, whatever a hook says.
    spec = SPECS.get(payload.tool)
    prompts = spec not in (None, BOOKKEEPING) or payload.fields.get("mcp_context")
    if not (knows_ask and prompts and _is_interactive(payload)):
        return None
    return allow(payload, judged(payload).arguments) | {"decision": "ask", "systemMessage": reason}


def rewritten(
    payload: Payload, output: dict[str, Any] | None, wrap: Wrap, *, only_reads: bool
) -> dict[str, Any]:
    output = output or {}
    given = output.get("hookSpecificOutput", {}).get("tool_input", payload.input)
    whole = given | {"command": wrap(given["command"], keep_folder=False)}
    return output | {"hookSpecificOutput": {"hookEventName": EVENT, "tool_input": whole}}


def result(payload: Payload) -> str:
    content = (payload.fields.get("tool_response") or {}).get("llmContent")
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def replace_result(shown: Any) -> dict[str, Any]:
    return deny(as_reason(shown))


def handler(words: list[str], seconds: int) -> dict[str, Any]:
    command = hook_command(words)
    return {"name": "agentguard", "type": "command", "command": command, "timeout": seconds * 1000}


def _project_folder(payload: Payload) -> str | None:
    """HOME/tmp/PROJECT, under whose `chats` the transcript lies."""
    transcript = str(payload.fields.get("transcript_path"))
    found = re.match(r"(.+[/\\]tmp[/\\][^/\\]+)[/\\]chats[/\\]", transcript)
    return found[1] if found and is_plain_name(payload.session) else None


def _is_interactive(payload: Payload) -> bool:
    """With `-p` it would wait for ever at its prompt. Only its interface logs what is typed."""
    if project := _project_folder(payload):
        with suppress(OSError), open(os.path.join(project, "logs.json"), "rb") as log:
            # A resumed session was typed into by an earlier process.
            fresh = os.fstat(log.fileno()).st_mtime >= _start_time(payload.session)
            return fresh and f'"{payload.session}"'.encode() in log.read()
    return False


def _start_time(session: str) -> float:
    """Gemini's, or 0 if it is not known. Only the processes below it have the session's id."""
    if sys.platform == "linux":
        mark, process = f"GEMINI_SESSION_ID={session}".encode(), Path(f"/proc/{os.getppid()}")
        with suppress(OSError):
            while True:
                status = (process / "stat").read_bytes().rpartition(b")")[2].split()
                if mark not in (process / "environ").read_bytes().split(b"\0"):
                    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
                    return booted + int(status[19]) / os.sysconf("SC_CLK_TCK")
                process = Path(f"/proc/{int(status[1])}")
    return 0


def _place(spec: ToolSpec | None) -> str | None:
    """The argument that says where a tool works."""
    names = (*spec.reads, *spec.writes, spec.cwd) if spec else ()
    return next((name for name in ("file_path", "dir_path") if name in names), None)


def _within(payload: Payload, folder: Any) -> Any:
    """Where a search's pattern leads. These tools work as Claude's `Glob` and `Grep` do."""
    given = payload.input
    included = given.get("include_pattern") or given.get("include")
    search = {"path": folder, "pattern": given.get("pattern"), "glob": included}
    tool = "Glob" if payload.tool == "glob" else "Grep"
    return claude_tools.judged(tool, search, payload.cwd)["within"]


def _urls(arguments: Mapping[str, Any]) -> list[Any]:
    words = re.split(_SPACE, str(arguments.get("prompt") or ""))
    urls = [word for word in words if "://" in word]
    if arguments.get("url"):
        urls.append(arguments["url"])
    if not urls:
        raise BadPayload("the prompt holds no URL. Give each in full, starting with https://")
    from agentguard.guards.domains.links import links_in, normal_link  # Slow to load.

    # A model reads the prompt, and may follow `example.com/page` too.
    bare = links_in(" ".join(word for word in words if "://" not in word))
    return [*urls, *filter(None, map(normal_link, bare))]
