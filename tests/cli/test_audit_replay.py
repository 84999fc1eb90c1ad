import json

import pytest

from agentguard import Blocked, Gate, Policy, ToolSpec
from agentguard.approval import Answer
from agentguard.audit import JsonlSink
from tests.audit.logs import audit, event, read

READS, WRITES = ToolSpec(reads="path"), ToolSpec(writes="path")


class Recording:
    """A real gate that writes a log, to be replayed under another policy."""

    def __init__(self, folder, policy):
        self.log = folder / "audit.jsonl"
        self._file = folder / "policy.toml"
        self._file.write_text(policy)
        sink = JsonlSink(self.log, max_bytes=1500)
        self.gate = Gate(Policy.load(self._file), audit=sink, approver=lambda _: Answer.ALWAYS)

    def call(self, tool, spec=None, session=None, **arguments):
        try:
            self.gate.call(tool, arguments, lambda **_: "", spec=spec, session=session)
        except Blocked:
            return

    def replay(self, policy, *words):
        self._file.write_text(policy)
        return audit("replay", self.log, "--policy", self._file, *words)

    def changes(self, policy):
        result = self.replay(policy, "--json")
        found = [json.loads(line) for line in result.stdout.splitlines()]
        assert result.exit_code == bool(found)
        return [(each["tool"], each["was"]["verdict"], each["now"]["verdict"]) for each in found]


def test_it_lists_only_the_verdicts_that_would_change(tmp_path):
    old = 'mode = "allow_all"\ndeny = ["refund"]'
    run = Recording(tmp_path, old)
    run.call("read", READS, path="notes.txt")
    run.call("secret", READS, path=".env")
    run.call("forge", WRITES, path="audit.jsonl")
    run.call("write", WRITES, path="docs/a.md")
    run.call("shell", ToolSpec(runs=["command"]), command="git commit -m x")
    run.call("refund", amount=5)
    before = read(run.log)
    assert run.changes(old) == []
    new = 'allow = ["refund"]\ndeny = ["shell"]'
    assert run.changes(new) == [
        ("write", "allow", "ask"),
        ("shell", "allow", "deny"),
        ("refund", "deny", "allow"),
    ]
    output = run.replay(new, "--tool", "refund").stdout
    assert 'deny -> allow  refund {"amount": 5}' in output
    assert output.endswith("1 of 1 calls would change.\n")
    assert read(run.log) == before


def test_calls_are_decided_as_their_own_agent_and_user(tmp_path):
    run = Recording(tmp_path, 'mode = "allow_all"')
    for agent, user in [("support", "ann"), ("billing", "ann"), ("billing", "bob")]:
        run.call(f"{agent}_{user}", session=run.gate.session(agent=agent, user=user, chat="c"))
    new = """mode = "allow_all"
    agents.support.tools = ["search"]
    senders = { users = ["ann"], chats = ["c"] }"""
    assert run.changes(new) == [("support_ann", "allow", "deny"), ("billing_bob", "allow", "deny")]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("", []),
        ('ask = ["write"]', [("write", "allow", "ask")]),
        ('deny = ["write"]', [("write", "ask", "deny"), ("write", "allow", "deny")]),
    ],
)
def test_a_granted_call_changes_only_if_the_grant_would_not_help(tmp_path, new, expected):
    run = Recording(tmp_path, "")
    run.call("write", WRITES, path="docs/a.md")
    run.call("write", WRITES, path="docs/a.md")
    assert run.changes(new) == expected


def test_what_stops_and_budgets_decided_is_left_out(tmp_path):
    policy = 'mode = "allow_all"\nbudgets = { once = 1 }'
    run = Recording(tmp_path, policy)
    run.call("once")
    run.call("once")
    run.call("inbox", ToolSpec(untrusted=True, private=True))
    run.call("send", ToolSpec(category="network_write"))
    run.gate.stop()
    run.call("read", READS, path="notes.txt")
    result = run.replay(policy)
    assert result.exit_code == 0
    assert "0 of 3 calls would change. 2 more were left out" in result.output


def test_a_change_that_rests_on_redacted_arguments_is_marked(tmp_path):
    run = Recording(tmp_path, 'mode = "allow_all"')
    run.call("login", password="correct horse", note="\x1b[2J")
    output = run.replay("").output
    assert "redacted or cut" in output
    assert "\x1b" not in output


def test_bad_records_and_policies_are_named(tmp_path):
    run = Recording(tmp_path, "")
    JsonlSink(run.log).emit(event(0, spec={"unknown": 1}, actions=[]))
    result = run.replay("")
    assert "Skipped record 1" in result.stderr
    assert "1 more were left out" in result.stdout
    assert run.replay('mode = "atuo"').exit_code == 2


def test_commands_are_decided_under_shell_rules(tmp_path):
    old = 'allow = ["shell(git commit *)", "shell(npm test *)", "shell(ls *)"]'
    run = Recording(tmp_path, old)
    for tool, command in [("commit", "git commit -m x"), ("test", "ls && npm test"), ("ls", "ls")]:
        run.call(tool, ToolSpec(runs="command"), command=command)
    assert run.changes(old) == []
    assert run.changes('deny = ["shell(npm *)"]') == [
        ("commit", "allow", "ask"),
        ("test", "allow", "deny"),
        ("ls", "allow", "ask"),
    ]


def test_calls_are_decided_in_the_workspace_that_they_were_made_in(tmp_path):
    policy = 'mode = "allow_all"\npaths.outside = "deny"'
    (workspace := tmp_path / "ws").mkdir()
    run = Recording(tmp_path, policy)
    call = {"arguments": {"path": str(tmp_path / "a")}, "spec": {"reads": "path"}, "actions": []}
    JsonlSink(run.log).emit(event(0, **call, verdict="deny", workspace=str(workspace)))
    assert run.changes(policy) == []
    assert str(workspace) in run.replay(policy).stderr
    moved = run.replay(policy, "--workspace", tmp_path)
    assert (moved.exit_code, "may change for that alone" in moved.stderr) == (1, True)


def test_a_change_in_a_log_that_names_no_workspace_says_which_was_used(tmp_path):
    run = Recording(tmp_path, "")
    JsonlSink(run.log).emit(event(0, actions=[]))
    assert f"decided in {tmp_path}. If" in run.replay('deny = ["read_file"]').stderr


def test_an_adapters_own_refusal_is_no_change(tmp_path):
    run = Recording(tmp_path, policy := 'mode = "allow_all"')
    run.gate.record("decision", tool="gone", verdict="deny", outcome="blocked", rule="mcp.unknown")
    result = run.replay(policy)
    assert (result.exit_code, "1 more were left out" in result.stdout) == (0, True)


def test_deep_arguments_do_not_end_the_replay(tmp_path):
    run = Recording(tmp_path, 'mode = "allow_all"')
    deep = json.loads("[" * 600 + "]" * 600)
    JsonlSink(run.log).emit(event(0, arguments={"a": deep}, actions=[]))
    run.call("refund")
    assert ("refund", "allow", "deny") in run.changes('deny = ["*"]')


def test_the_flow_rules_state_is_rebuilt_for_each_session(tmp_path):
    old = 'allow = ["category(messaging)", "notes"]'
    run = Recording(tmp_path, old)
    page, mail = ToolSpec(category="read", untrusted=True), ToolSpec(category="messaging")
    first, second = run.gate.session(user="ann"), run.gate.session(user="ann")
    run.call("page", page, run.gate.session(parent=first, agent="reader"))
    run.call("notes", ToolSpec(category="read"), first)
    run.call("mail", mail, second)
    run.call("mail", mail, first)
    assert run.changes(old) == []
    new = f"{old}\ntools.notes.private = true"
    assert run.changes(new) == [("mail", "allow", "ask")]
    assert "1 of 2 calls" in run.replay(new, "--tool", "mail").output


def test_a_sessions_attributes_are_replayed_and_its_task_is_not_guessed(tmp_path):
    old = (
        'allow = ["category(messaging)"]\n'
        'rules = [{ verdict = "deny", tool = "*", session = { role = "guest" } }]'
    )
    run = Recording(tmp_path, old)
    session = run.gate.session(attrs={"role": "staff"}, task="Mail ann@example.com")
    run.call("page", ToolSpec(category="read", untrusted=True), session)
    mail = ToolSpec(category="messaging", targets={"to": "email"})
    run.call("mail", mail, session, to="ann@example.com")
    assert "0 of 1 calls would change. 1 more were left out" in run.replay(old).output
    assert len(run.changes(old.replace("guest", "staff"))) == 2
