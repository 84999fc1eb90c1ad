"""What to add to an agent's settings."""

from __future__ import annotations

import json
import shlex
from typing import Any

from agentguard.hooks import launches
from agentguard.hooks.protocol import END_EVENT, agent_named


def settings_for(name: str, options: list[str], seconds: int) -> tuple[dict[str, Any], list[str]]:
    """The settings that start the hook with `options`, and what else the user must do."""
    agent, confines = agent_named(name), "--confine" in options
    handler = agent.handler([*launches.PYTHON, "hook", name, *options], seconds)
    events = (agent.EVENT, *agent.AFTER_EVENTS)
    settings: dict[str, Any] = {
        "hooks": {event: [{"matcher": "*", "hooks": [handler]}] for event in events}
    }
    if confines:
        # There is no call to block then, and Codex waits for 3 seconds at most.
        ending = agent.handler([*launches.PYTHON, "hook", name, *options], 3)
        ending.pop("onFailure", None)
        settings["hooks"][END_EVENT] = [{"hooks": [ending]}]
    steps = [f"Merge this into {agent.SETTINGS_FILE}."]
    if name == "codex":
        steps.append(
            "Then start Codex and trust the hooks when it asks, or under /hooks. Until then, and "
            "after any change to them, it ignores them without a word."
        )
    if confines and name == "codex":
        pattern = json.dumps(launches.prefix(), ensure_ascii=False)
        steps.append(
            "Keep Codex's sandbox on. Ours cannot start inside it, so add this line to "
            "~/.codex/rules/agentguard.rules. A command then runs in ours if the hook has "
            "rewritten it, and in Codex's if not:\n\n"
            f'prefix_rule(pattern={pattern}, decision="allow")'
        )
    elif confines and name == "gemini":
        # Its own rules no longer recognise a command, and would ask about each.
        settings["tools"] = {"allowed": [f"run_shell_command({shlex.join(launches.prefix())})"]}
    elif confines:
        steps.append(agent.NESTING)
    return settings, steps
