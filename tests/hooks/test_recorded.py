"""Inputs that the real agents have sent, moved into a temporary project and home."""

import json
import os

import pytest

# What the `coding` preset does not let through, by a piece of the input.
STOPPED = (".env", "touch ", "/.claude/commands/", "/.husky/", "DUMMY")


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_ordinary_calls_pass_with_all_their_arguments(hook, shared_data, agent):
    [file] = (shared_data.parent / "clients").glob(f"{agent}-*.jsonl")
    (hook.project / "sub").mkdir()
    (hook.project / ".env").write_text("DUMMY=1")
    for line in file.read_text().splitlines():
        line = line.replace('"/project', f'"{hook.project}').replace("/home/user", str(hook.home))
        line = line.replace("/tmp/claude-1000", f"{hook.home}/tmp/claude-{os.getuid()}")
        fields = json.loads(line)
        given = fields.pop("tool_input")
        verdict = hook(agent, fields["tool_name"], given, **fields)
        if not any(piece in json.dumps(given) for piece in STOPPED):
            assert verdict in ("allow", None), (given, hook.reason)
        elif ".env" in json.dumps(given):
            assert verdict == "deny", given
        output = hook.output.get("hookSpecificOutput", {})
        assert output.get("tool_input", output.get("updatedInput", given)).keys() == given.keys()
