"""The payloads here have the shapes that the agents send. tests/clients runs the agents."""

import gc
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from agentguard.cli import main

EVENTS = {"claude": "PreToolUse", "codex": "PreToolUse", "gemini": "BeforeTool"}


class Hook:
    """A project, a policy in the user's home, and the command in this process."""

    def __init__(self, folder: Path):
        self.home, self.project = folder / "home", folder / "project"
        self.policy, self.options = self.home / "agentguard.toml", []
        self.store, self.audit = str(folder / "state.db"), folder / "audit.jsonl"
        (self.project / "src").mkdir(parents=True)
        self.home.mkdir()
        for name in ("src/a.py", "README.md", ".env"):
            (self.project / name).write_text("x")
        self.write_policy("")

    def write_policy(self, text):
        self.policy.write_text(f'extends = "coding"\n{text}')

    def payload(self, agent, tool, tool_input, **fields):
        transcripts = {
            "claude": ".claude/projects/-project/one.jsonl",
            "codex": ".codex/sessions/rollout-one.jsonl",
            "gemini": ".gemini/tmp/project/chats/session-one.jsonl",
        }
        own = {
            "claude": {"permission_mode": "default", "tool_use_id": "toolu_01"},
            "codex": {"permission_mode": "default", "tool_use_id": "call_1", "turn_id": "1"},
            "gemini": {"timestamp": "2026-01-01T00:00:00.000Z"},
        }
        return {
            "session_id": "one",
            "transcript_path": str(self.home / transcripts[agent]),
            "cwd": str(self.project),
            "hook_event_name": EVENTS[agent],
            "tool_name": tool,
            "tool_input": tool_input,
            **own[agent],
            **fields,
        }

    def run(self, agent, text, *options):
        words = ["hook", agent, "--policy", str(self.policy), *self.options, *options]
        try:
            return CliRunner().invoke(main, words, input=text)
        finally:
            gc.unfreeze()
            gc.enable()

    def __call__(self, agent, tool, tool_input, **fields):
        """The decision, which is None for silence. The rest is kept as `.output` and `.reason`."""
        done = self.run(agent, json.dumps(self.payload(agent, tool, tool_input, **fields)))
        assert done.exit_code == 0, done.stderr
        self.output = json.loads(done.stdout or "{}")
        if agent == "gemini":
            self.reason = self.output.get("reason")
            return self.output.get("decision")
        inner = self.output.get("hookSpecificOutput", {"hookEventName": "PreToolUse"})
        assert inner["hookEventName"] == "PreToolUse"
        self.reason = inner.get("permissionDecisionReason")
        return inner.get("permissionDecision")

    def events(self):
        return [json.loads(line) for line in self.audit.read_text().splitlines()]


@pytest.fixture
def hook(tmp_path, monkeypatch):
    hook = Hook(tmp_path.resolve())
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(hook.home))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(hook.project))
    monkeypatch.setenv("XDG_STATE_HOME", str(hook.home / "state"))
    monkeypatch.setenv("CLAUDE_CODE_TMPDIR", str(hook.home / "tmp"))
    homes = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")
    for name in (*homes, "AGENTGUARD_STORE", "GEMINI_SESSION_ID"):
        monkeypatch.delenv(name, raising=False)
    return hook
