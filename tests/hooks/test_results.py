"""The hook that runs after a call."""

import json

import pytest
from click.testing import CliRunner

from agentguard.cli import main
from tests.support import GITHUB_TOKEN

RESPONSES = {
    "claude": lambda text: {"type": "text", "file": {"content": text, "numLines": 1}},
    "codex": lambda text: text,
    "gemini": lambda text: {"llmContent": [{"text": text}, {"inlineData": {"data": "AAAA"}}]},
}


def after(hook, agent, text):
    event = "AfterTool" if agent == "gemini" else "PostToolUse"
    payload = hook.payload(
        agent, "Tool", {}, hook_event_name=event, tool_response=RESPONSES[agent](text)
    )
    done = hook.run(agent, json.dumps(payload), "--audit", str(hook.audit))
    assert done.exit_code == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("agent", RESPONSES)
def test_a_result_is_audited_and_replaced_only_if_it_holds_a_secret(hook, agent):
    assert after(hook, agent, "clean") == ""
    shown = after(hook, agent, f"before {GITHUB_TOKEN} after")
    assert "before [REDACTED:" in shown and GITHUB_TOKEN not in shown
    assert [event["outcome"] for event in hook.events()] == ["ok", "ok"]
    hook.write_policy("redaction.results = false")
    assert after(hook, agent, GITHUB_TOKEN) == ""


def test_a_stop_withholds_a_result_in_the_shape_that_claude_takes(hook):
    after(hook, "claude", "clean")
    CliRunner().invoke(main, ["stop"])
    output = json.loads(after(hook, "claude", "clean"))["hookSpecificOutput"]["updatedToolOutput"]
    assert output == RESPONSES["claude"](output["file"]["content"])
    assert "withheld" in output["file"]["content"]


def test_a_link_that_a_page_gave_may_be_followed_and_bookkeeping_goes_on(hook):
    hook.write_policy('network.unknown = "allow"')
    page = {"url": "https://a.example/"}
    assert hook("claude", "Read", {"file_path": "README.md"}) == "allow"
    assert hook("claude", "WebFetch", page) == "allow"
    ended = {
        "hook_event_name": "PostToolUse",
        "tool_response": {"result": "https://b.example/next"},
    }
    assert hook("claude", "WebFetch", page, **ended) is None
    assert hook("claude", "WebFetch", {"url": "https://b.example/?data=1"}) == "ask"
    assert hook("claude", "WebFetch", {"url": "https://b.example/next"}) == "allow"
    hook.write_policy('paths.private = ["README.md"]')
    assert hook("claude", "Read", {"file_path": "README.md"}) == "allow"
    assert hook("claude", "TodoWrite", {"todos": []}) == "allow"


def ran(hook, tool, given, response):
    fields = {"hook_event_name": "PostToolUse", "tool_response": response}
    assert (
        hook.run("claude", json.dumps(hook.payload("claude", tool, given, **fields))).exit_code == 0
    )


def test_a_local_port_that_claude_asked_about_is_used_only_once_the_call_has_run(hook):
    local = {"url": "http://localhost:8123/"}
    hook("claude", "WebSearch", {"query": "news"})
    assert [hook("claude", "WebFetch", local) for _ in range(2)] == ["ask", "ask"]
    ran(hook, "WebFetch", local, "ok")
    assert hook("claude", "WebFetch", local) != "ask"


def test_a_result_vouches_for_all_but_the_echo_of_its_arguments(hook):
    hook.write_policy(
        'tools.find = {category = "read", untrusted = true, vouches = {id = "row"}}\n'
        'tools.edit = {category = "read", targets = {id = "row"}}'
    )
    hook("claude", "find", {"id": 1})
    ran(hook, "find", {"id": 1}, [{"id": 1}, {"id": 2}])
    assert [hook("claude", "edit", {"id": id}) == "ask" for id in (1, 2)] == [True, False]
