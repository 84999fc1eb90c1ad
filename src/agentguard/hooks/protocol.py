"""What the agents' hooks have in common."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol, cast

from agentguard.core.actions import Dialect
from agentguard.core.calls import ToolSpec
from agentguard.core.text import quoted

END_EVENT = "SessionEnd"
MAX_BYTES = 32 * 2**20
NATIVE_SHELL: Dialect = "powershell" if os.name == "nt" else "bash"
BOOKKEEPING = ToolSpec(verdict="allow", sends=False)
"""For a tool that touches only the agent's own state."""


class BadPayload(ValueError):
    """The hook's input is not what the agent's protocol describes."""


class Payload(NamedTuple):
    """One tool call, as an agent reports it."""

    tool: str
    input: dict[str, Any]
    cwd: str
    session: str
    id: str | None
    fields: dict[str, Any]


class Judged(NamedTuple):
    """The call as the gate should see it."""

    tool: str
    arguments: dict[str, Any]
    spec: ToolSpec | None


class OwnFolder(NamedTuple):
    """A place outside the workspace that the agent sends its model to."""

    path: str
    kind: Literal["output", "scratch", "plan", "memory", "other_project"]


class Wrap(Protocol):
    def __call__(self, line: str, *, keep_folder: bool) -> str: ...


class Agent(Protocol):
    """What each agent's module holds."""

    EVENT: str
    AFTER_EVENTS: tuple[str, ...]
    SETTINGS_FILE: str
    PROJECT_VARIABLE: str | None
    """Names the folder that the agent started in. None if `cwd` is that, and never moves."""
    FILE_TOOLS: tuple[str, ...]
    """Those that work on one `file_path`, and do nothing else."""
    SHELL_TOOLS: tuple[str, ...]
    """Those that run a `command`."""
    NESTING: str
    """What to do about the agent's own sandbox, inside which ours does not start."""

    def judged(self, payload: Payload) -> Judged: ...
    def own_folders(self, payload: Payload) -> list[OwnFolder]: ...
    def allow(self, payload: Payload, checked: Mapping[str, Any]) -> dict[str, Any] | None: ...
    def deny(self, reason: str) -> dict[str, Any]: ...

    def ask(self, payload: Payload, reason: str) -> dict[str, Any] | None:
        """None unless the agent is sure to put the question to a person."""

    def rewritten(
        self, payload: Payload, output: dict[str, Any] | None, wrap: Wrap, *, only_reads: bool
    ) -> dict[str, Any]:
        """What `allow` or `ask` gave, with the command made to start confined."""

    def result(self, payload: Payload) -> Any:
        """After a call: what its model would be shown, leaving pictures and sound aside."""

    def replace_result(self, shown: Any) -> dict[str, Any]: ...

    def handler(self, words: list[str], seconds: int) -> dict[str, Any]:
        """The entry in its settings that runs a command."""


def agent_named(name: str) -> Agent:
    return cast(Agent, import_module(f"{__package__}.{name}"))


def read_payload(data: bytes, agent: Agent) -> Payload:
    if len(data) > MAX_BYTES:
        raise BadPayload(f"the input is larger than the limit of {MAX_BYTES // 2**20} MB")
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadPayload(f"the input is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise BadPayload("the input is not a JSON object")
    events = (agent.EVENT, *agent.AFTER_EVENTS, END_EVENT)
    if (given := fields.setdefault("hook_event_name", agent.EVENT)) not in events:
        raise BadPayload(f"this hook answers {', '.join(events)}, not {quoted(str(given))}")
    if given == END_EVENT:
        fields |= {"tool_name": END_EVENT, "tool_input": {}}
    for key in ("tool_name", "cwd", "session_id"):
        if not (isinstance(fields.get(key), str) and fields[key]):
            raise BadPayload(f"the input has no text under `{key}`")
    if not isinstance(fields.get("tool_input"), dict):
        raise BadPayload("the input has no object under `tool_input`")
    if not os.path.isabs(fields["cwd"]):
        raise BadPayload("the input's `cwd` is not an absolute path")
    id = str(fields.get("tool_use_id") or "") or None
    tool, tool_input = fields["tool_name"], fields["tool_input"]
    return Payload(tool, tool_input, fields["cwd"], fields["session_id"], id, fields)


def from_folder(folder: str, path: Any) -> Any:
    """A path as the agent will read it. Anything else is left for the gate to refuse."""
    relative = isinstance(path, str) and path not in ("", "~") and not path.startswith("~/")
    return os.path.join(folder, path) if relative else path


def as_reason(shown: Any) -> str:
    """A filtered result, for an agent that takes another one only as the reason for a refusal."""
    text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
    return f"The call has run, so do not repeat it. agentguard has filtered its result:\n{text}"


def memory_spec(payload: Payload) -> ToolSpec:
    """For a call that saves text for later sessions. It may take a secret out, but add none."""
    names = (name for name in payload.input if name.isidentifier() and name != "old_string")
    return replace(BOOKKEEPING, no_secrets=tuple(f"{name}?" for name in names))


def is_plain_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", text))


def hook_command(words: list[str]) -> str:
    """The line that starts the hook in the system's usual shell.

    Only exit code 2 blocks, and a Python that is gone or has crashed gives another.
    """
    if NATIVE_SHELL == "powershell":
        # PowerShell takes the curly quotes for straight ones.
        literals = ("'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'" for word in words)
        return f"& {' '.join(literals)}; if (-not $?) {{ exit 2 }}"
    return f"{shlex.join(words)} || exit 2"
