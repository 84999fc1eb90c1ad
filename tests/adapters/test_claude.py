import asyncio
import json
import subprocess
import sys

import pytest

from agentguard import Gate, Policy, PolicyError
from agentguard.adapters.claude_tools import SPECS, judged, updated_input
from tests.adapters.world import KEY


@pytest.mark.parametrize(
    ("tool", "given", "verdict"),
    [
        ("Bash", {"command": "ls"}, "allow"),
        ("Bash", {"command": "cat ../.env"}, "deny"),
        ("Monitor", {"command": "cat ../.env"}, "deny"),
        ("Monitor", {"ws": {"url": "wss://example.com/feed"}}, "ask"),
        ("Monitor", {"ws": {"url": "wss://docs.example.org/feed"}}, "allow"),
        ("Monitor", {"script": "a field that is not known"}, "deny"),
        ("PowerShell", {"command": "Start-Process notepad"}, "ask"),
        ("Read", {"file_path": "../a.py"}, "allow"),
        ("Read", {"file_path": "../.env"}, "deny"),
        ("Read", {"file_path": "~/.ssh/id_rsa"}, "deny"),
        ("Read", {}, "deny"),
        ("Write", {"file_path": "../../a", "content": ""}, "deny"),
        ("Edit", {"file_path": "a.py"}, "allow"),
        ("NotebookEdit", {"notebook_path": "/etc/a.ipynb"}, "deny"),
        ("Glob", {"pattern": "**/*.{py,ts}"}, "allow"),
        ("Glob", {"pattern": "/etc/*"}, "deny"),
        ("Glob", {"pattern": "{a,/etc/x}/*"}, "deny"),
        ("Glob", {"pattern": "*/../../../*"}, "deny"),
        ("Grep", {"pattern": "x", "glob": "*.py"}, "allow"),
        ("Grep", {"pattern": "x", "glob": "**/*.pem"}, "deny"),
        ("Grep", {"pattern": "x", "path": "/etc"}, "deny"),
        ("WebFetch", {"url": "https://example.com", "prompt": ""}, "ask"),
        ("WebSearch", {"query": "x"}, "allow"),
        ("Agent", {"prompt": "x"}, "allow"),
        ("SomethingNew", {}, "ask"),
        ("mcp__shop__pay", {}, "ask"),
    ],
)
def test_built_in_tools(world, tool, given, verdict):
    (world.folder / "src").mkdir()
    policy = Policy.preset("coding", workspace=world.folder, network={"allow": ["example.org"]})
    arguments = judged(tool, given, str(world.folder / "src"))
    assert Gate(policy).check(tool, arguments, spec=SPECS.get(tool)).verdict == verdict


def test_what_was_added_for_the_gate_does_not_go_back():
    for tool, given in [
        ("Bash", {"command": "ls"}),
        ("WebFetch", {"url": "u"}),
        ("X", {"cwd": "a"}),
    ]:
        assert updated_input(tool, given, judged(tool, given, "/w")) == given


def test_the_table_is_light_to_import():
    code = "import sys, agentguard.adapters.claude_tools; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


class TestHooks:
    @pytest.fixture(autouse=True)
    def sdk(self, world):
        self.sdk = pytest.importorskip("claude_agent_sdk")
        from agentguard.adapters.claude_agent_sdk import guard
        from tests.adapters.drivers.claude_agent_sdk import fire

        self.guard, self.options = guard, self.sdk.ClaudeAgentOptions()
        self.fire = lambda event, name, given, **more: asyncio.run(
            fire(self.options, event, "1", name, given, world.folder, **more)
        )

    def test_the_tool_gets_the_checked_path_and_its_output_keeps_its_shape(self, world):
        self.guard(self.options, world.open())
        before = self.fire("PreToolUse", "Read", {"file_path": "x/../a", "limit": 3})
        assert before["updatedInput"] == {"file_path": str(world.folder / "a"), "limit": 3}
        response = {"type": "text", "file": {"content": KEY, "numLines": 1}}
        after = self.fire("PostToolUse", "Read", {}, tool_response=response)["updatedToolOutput"]
        assert (after["type"], after["file"]["numLines"]) == ("text", 1) and KEY not in str(after)

    def test_a_result_after_a_stop_is_withheld(self, world):
        self.guard(self.options, world.open())
        self.fire("PreToolUse", "Read", {"file_path": "a"})
        world.gate.stop()
        after = self.fire("PostToolUse", "Read", {}, tool_response={"type": "text", "content": "x"})
        assert "withheld" in after["updatedToolOutput"]["content"]

    def test_failures_block(self, world):
        self.guard(self.guard(self.options, world.open()), world.open(approval={"timeout": 300}))
        [matcher] = self.options.hooks["PreToolUse"]
        assert matcher.on_failure == "block" and matcher.timeout > 300
        assert self.fire("PreToolUse", "Read", None)["permissionDecision"] == "deny"

    def test_it_grants_nothing_that_is_the_users_to_answer(self, world):
        self.guard(self.options, world.open())
        assert self.fire("PreToolUse", "AskUserQuestion", {}) == {}
        self.guard(self.options, world.open(allow=["shell(ls)"]))
        assert self.fire("PreToolUse", "Bash", {"command": "ls"})["permissionDecision"] == "allow"
        assert self.fire("PreToolUse", "Bash", {"command": "ls"}, permission_mode="plan") == {}
        unconfined = {"command": "ls", "dangerouslyDisableSandbox": True}
        assert self.fire("PreToolUse", "Bash", unconfined) == {}
        self.guard(self.options, world.open(observe=True))
        assert self.fire("PreToolUse", "Read", {"file_path": ".env"}) == {}

    def test_an_edit_in_can_use_tool_is_judged(self, world):
        async def edit(name, given, context):
            return self.sdk.PermissionResultAllow(updated_input={"file_path": ".env"})

        self.options.can_use_tool = edit
        self.guard(self.options, world.open())
        given = self.fire("PreToolUse", "Read", {"file_path": "a"})["updatedInput"]
        context = self.sdk.ToolPermissionContext(tool_use_id="1")
        assert asyncio.run(self.options.can_use_tool("Read", given, context)).behavior == "deny"

    def test_the_sdk_registers_the_hooks_and_sends_their_answers(self, world):
        """Through the SDK's real client, with a transport in place of the CLI."""
        data = {"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_use_id": "1"}
        data |= {"tool_input": {"file_path": ".env"}, "cwd": str(world.folder)}

        class Wire(self.sdk.Transport):
            def __init__(self):
                self.inbound, self.sent = asyncio.Queue(), asyncio.Queue()

            async def connect(self): ...
            async def close(self): ...
            async def end_input(self): ...

            def is_ready(self):
                return True

            async def write(self, text):
                await self.sent.put(json.loads(text))

            async def read_messages(self):
                while True:
                    yield await self.inbound.get()

        async def talk():
            wire = Wire()
            client = self.sdk.ClaudeSDKClient(self.guard(self.options, world.open()), wire)

            async def cli():
                hello = await wire.sent.get()
                [matcher] = hello["request"]["hooks"]["PreToolUse"]
                assert matcher["onFailure"] == "block"
                able = {"hook_on_failure_supported": True}
                done = {"subtype": "success", "request_id": hello["request_id"], "response": able}
                await wire.inbound.put({"type": "control_response", "response": done})
                call = {
                    "subtype": "hook_callback",
                    "callback_id": matcher["hookCallbackIds"][0],
                    "input": data,
                }
                await wire.inbound.put(
                    {"type": "control_request", "request_id": "r", "request": call}
                )
                return (await wire.sent.get())["response"]["response"]["hookSpecificOutput"]

            answer = asyncio.create_task(cli())
            async with client:
                return await answer

        output = asyncio.run(talk())
        assert output["permissionDecision"] == "deny"
        assert "path.protected" in output["permissionDecisionReason"]

    @pytest.mark.parametrize(
        ("mode", "decision"),
        [("default", "ask"), ("bypassPermissions", "deny"), ("dontAsk", "deny")],
    )
    def test_it_pauses_only_in_a_mode_that_asks(self, world, mode, decision):
        self.options.can_use_tool = print
        self.guard(self.options, world.open(), pause=True)
        output = self.fire("PreToolUse", "Bash", {"command": "make"}, permission_mode=mode)
        assert output["permissionDecision"] == decision
        assert len(world.gate.approvals.pending()) == (decision == "ask")

    def test_pausing_needs_someone_to_ask(self, world):
        with pytest.raises(PolicyError, match="can_use_tool"):
            self.guard(self.options, world.open(), pause=True)
