"""The way of a call that asks, through both drivers."""

import asyncio
import os
import threading
import time

import pytest

from agentguard import Fetch, Gate, Policy, Read
from agentguard.approval import Answer
from agentguard.audit import JsonlSink
from tests.support import GITHUB_TOKEN, Person, blocked, echo, eventually, make_gate, never


@pytest.fixture(params=["sync", "async"])
def call(request):
    if request.param == "sync":
        return lambda gate, *args, **options: gate.call(*args, **options)
    return lambda gate, *args, **options: asyncio.run(gate.acall(*args, **options))


async def agrees_later(request):
    await asyncio.sleep(0)
    return Answer("once", who="reviewer")


@pytest.mark.parametrize(
    "approver",
    [agrees_later, lambda request: agrees_later(request), Person(Answer("once", who="reviewer"))],
)
def test_an_approved_call_runs_and_the_audit_says_who_agreed(tmp_path, call, approver):
    gate = make_gate(tmp_path, approver=approver)
    assert call(gate, "mail", {"to": "x"}, echo, call_id="c1") == {"to": "x"}
    decision, result = gate.events
    assert (
        decision
        | {
            "verdict": "ask",
            "outcome": "approved",
            "answered_by": "reviewer",
            "call_id": "c1",
            "version": 1,
        }
        == decision
    )
    assert result["outcome"] == "ok" and result["duration_ms"] >= 0


def fails(request):
    raise RuntimeError("the chat service is down")


@pytest.mark.parametrize(
    ("approver", "rule", "text"),
    [
        (None, "approval.no_approver", "no approver"),
        (Person(Answer("deny", note="use staging")), "approval.denied", "use staging"),
        (fails, "approval.failed", "chat service"),
        (Person(True), "approval.failed", "not an Answer"),
        (Person(None), "approval.failed", "not an Answer"),
    ],
)
def test_anything_but_a_yes_blocks(tmp_path, call, approver, rule, text):
    gate = make_gate(tmp_path, approver=approver)
    with blocked(rule, text) as caught:
        call(gate, "mail", {}, never)
    assert "did not run" in str(caught.value) and caught.value.decision.verdict == "deny"
    assert [(e["verdict"], e["outcome"]) for e in gate.events] == [("ask", "blocked")]


def test_a_late_answer_runs_and_remembers_nothing(tmp_path, call):
    answered = threading.Event()

    def slow(request):
        request.withdrawn.wait(30)
        answered.set()
        return Answer.ALWAYS

    gate = make_gate(tmp_path, approver=slow, approval={"timeout": 0.3})
    with blocked("approval.timeout", "did not run"):
        call(gate, "mail", {}, never)
    assert answered.wait(30) and gate.grants.list() == []


def test_waiting_leaves_the_event_loop_free_and_parallel_answers_do_not_mix(tmp_path):
    both_asked = threading.Barrier(2, timeout=30)

    def person(request):
        both_asked.wait()
        return Answer.ONCE if request.call.arguments["to"] == "b" else Answer.DENY

    gate = make_gate(tmp_path, approver=person)

    async def main():
        calls = [gate.acall("mail", {"to": to}, echo) for to in "ab"]
        return await asyncio.gather(*calls, return_exceptions=True)

    refused, ran = asyncio.run(main())
    assert refused.decision.rule == "approval.denied" and ran == {"to": "b"}


def test_a_cancelled_wait_closes_its_prompt_and_is_audited(tmp_path):
    person = Person(lambda request: request.withdrawn.wait(30) and Answer.ONCE)
    gate = make_gate(tmp_path, approver=person)

    async def main():
        task = asyncio.create_task(gate.acall("mail", {}, never))
        await asyncio.to_thread(eventually, lambda: person.asked)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        return task.cancelled()

    assert asyncio.run(main()) and person.asked[0].withdrawn.is_set()
    assert gate.events[0]["outcome"] == "blocked"


def test_what_changes_during_the_wait_is_not_what_was_approved(tmp_path, call):
    recipients = ["a"]
    (tmp_path / "other").mkdir()
    edits = [lambda: recipients.append("b"), lambda: os.symlink("other", tmp_path / "docs")]
    gate = make_gate(tmp_path, approver=lambda request: edits.pop(0)() or Answer.ONCE)
    with blocked("approval.changed"):
        call(gate, "mail", {"to": recipients}, never)
    with blocked("approval.changed"):
        call(gate, "sh", {"command": "ls > docs/list"}, never)


def test_boundaries_are_checked_again_after_the_wait(tmp_path, call):
    def person(request):
        gate.reload(Policy(workspace=tmp_path, deny=["mail"]))
        return Answer.ALWAYS

    gate = make_gate(tmp_path, approver=person)
    with blocked("deny:mail"):
        call(gate, "mail", {}, never)
    assert gate.grants.list() == []


def test_a_sink_that_cannot_record_blocks(tmp_path, call):
    class Full:
        def emit(self, event):
            raise OSError("no space left")

    gate = Gate(Policy(mode="allow_all"), audit=Full())
    with blocked("audit.failed", "no space left"):
        call(gate, "t", {}, never)


def test_arguments_that_hold_themselves_block(tmp_path, call):
    loop = []
    loop.append(loop)
    gate = make_gate(tmp_path, approver=Person(Answer.ONCE))
    for tool in ("mail", "crm"):
        with pytest.raises(PermissionError):
            call(gate, tool, {"to": loop}, never)
    assert [(e["outcome"], e["workspace"]) for e in gate.events] == [
        ("blocked", gate.paths.root)
    ] * 2


def test_a_tools_error_is_raised_as_it_is_and_audited(tmp_path, call):
    gate = make_gate(tmp_path)
    with pytest.raises(ZeroDivisionError):
        call(gate, "crm", {}, lambda: 1 / 0)
    assert gate.events[-1]["error"].startswith("ZeroDivisionError")


def test_the_preview_is_whole_escaped_and_redacted_with_a_diff_for_writes(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    person = Person(Answer.ONCE)
    gate = make_gate(tmp_path, approver=person)
    gate.call("write", {"path": "a.txt", "content": "one\nthree\x1b[2K\r\n"}, echo)
    gate.call("sh", {"command": f"make {'x' * 5000} T={GITHUB_TOKEN}; make clean"}, echo)
    diff, command = (request.preview for request in person.asked)
    assert " one\n-two\n+three\\x1b[2K\\r" in diff
    assert "x" * 5000 in command and "-> shell make clean" in command
    assert GITHUB_TOKEN[:12] not in f"{person.asked} {gate.events}"


@pytest.mark.parametrize(("old", "new"), [("oldText", "newText"), ("old_string", "new_string")])
def test_a_list_of_edits_is_a_diff_unless_that_would_hide_something(tmp_path, old, new):
    person = Person(Answer.ONCE)
    gate = make_gate(tmp_path, approver=person)
    edits = [{old: "one", new: "two"}, {old: "three", new: f"four {GITHUB_TOKEN}"}]
    gate.call("write", {"path": "a.txt", "edits": edits}, echo)
    gate.call("write", {"path": "a.txt", "edits": [{**edits[0], "replace_all": True}]}, echo)
    diff, whole = (request.preview for request in person.asked)
    assert (
        "-one\n+two\n@@ -?,1 +?,1 @@ place unknown\n-three\n+four [REDACTED" in diff
        and "edits:" not in diff
    )
    assert '"replace_all": true' in whole and '"two"' in whole


@pytest.mark.parametrize(
    ("tool", "first", "covered", "not_covered"),
    [
        (
            "sh",
            "git commit -m a",
            "git commit -m b",
            ["git push", "git commit -m b; make", "sudo git commit"],
        ),
        ("sh", "python x.py", "python x.py -v", ["python y.py", "python -c pass"]),
        ("write", "docs/a.md", "docs/deep/b.md", ["src/a.md", "a.md", "docs2/a.md"]),
        ("write", "a.md", "./a.md", ["b.md", "docs/a.md"]),
        ("write", "d[o]c*/a", "d[o]c*/b", ["docs/a"]),
        ("get", "https://a.b.example/x", "https://a.b.example/y", ["https://b.example/"]),
    ],
)
def test_always_remembers_something_narrow(tmp_path, tool, first, covered, not_covered):
    name = {"sh": "command", "write": "path", "get": "url"}[tool]
    gate = make_gate(tmp_path, approver=Person(Answer.ALWAYS))
    gate.call(tool, {name: first}, echo)
    assert gate.check(tool, {name: covered}).allowed
    assert [gate.check(tool, {name: value}).verdict for value in not_covered] == ["ask"] * len(
        not_covered
    )


def test_a_learned_host_joins_the_list_and_no_more(tmp_path):
    gate = make_gate(tmp_path, approver=Person(Answer.ALWAYS, Answer.NEVER))
    gate.call("get", {"url": "https://a.example/"}, echo)
    assert (
        gate.check("post", {"url": "https://a.example/", "data": "x"}).rule
        == "category.network_write"
    )
    with blocked("approval.denied"):
        gate.call("sh", {"command": "curl https://b.example/"}, never)
    assert [(g.rule, g.verdict) for g in gate.grants.list()] == [
        ("host(a.example)", "allow"),
        ("host(b.example)", "deny"),
    ]
    assert gate.check("get", {"url": "https://www.b.example/"}).verdict == "deny"


@pytest.mark.parametrize(
    ("keys", "call"),
    [
        ({"ask": ["mail"]}, ("mail", {})),
        ({"mode": "always_ask"}, ("mail", {})),
        ({}, ("sh", {"command": "python -c 'print(1)'"})),
        ({}, ("sh", {"command": "bash"})),
        ({}, ("get", {"url": "https://github.io/"})),
    ],
)
def test_a_yes_that_cannot_be_remembered_is_not_offered_and_counts_once(tmp_path, keys, call):
    person = Person(Answer.ALWAYS)
    gate = make_gate(tmp_path, approver=person, **keys)
    gate.call(*call, echo)
    assert (
        Answer.ALWAYS not in person.asked[0].options
        and Answer.SESSION not in person.asked[0].options
    )
    assert gate.grants.list() == [] and gate.check(*call).verdict == "ask"


def test_grants_belong_to_their_user_and_session(tmp_path):
    store = tmp_path / "state.db"
    gate = make_gate(tmp_path, approver=Person(Answer.ALWAYS, Answer.SESSION), store=store)
    with gate.session(user="u1"):
        gate.call("mail", {}, echo)
        gate.call("other", {}, echo)
        assert gate.check("other").allowed
        assert gate.check("sms", spec=gate.spec("mail")).verdict == "ask"
    later = make_gate(tmp_path, store=store)
    for each in (gate, later):
        assert each.check("mail", session=each.session(user="u1")).allowed
        assert each.check("other", session=each.session(user="u1")).verdict == "ask"
        assert (
            each.check("mail", session=each.session(user="u2")).verdict
            == each.check("mail").verdict
            == "ask"
        )
    assert later.grants.revoke(later.grants.list()[0].id)
    eventually(lambda: gate.check("mail", session=gate.session(user="u1")).verdict == "ask")


@pytest.mark.parametrize("choice", ["session", "always"])
def test_a_whole_category_can_be_granted_on_purpose_and_for_a_time(tmp_path, monkeypatch, choice):
    gate = make_gate(
        tmp_path, approver=Person(Answer(choice, rule="category(file_write)", seconds=600))
    )
    gate.call("write", {"path": "a"}, echo)
    assert gate.check("write", {"path": "src/b"}).allowed
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert gate.check("write", {"path": "src/b"}).verdict == "ask" and gate.grants.list() == []


def test_what_a_body_comes_upon_is_decided_by_itself_under_the_same_call(tmp_path):
    person = Person(Answer.ONCE, Answer.ONCE, Answer.DENY)
    gate = make_gate(tmp_path, approver=person)

    def body(url):
        session = gate.current_session
        assert session.require(Read("a")).path == f"{gate.paths.root}/a"
        assert session.require(Fetch("https://A.example")).url == "https://a.example/"
        running = session.current_call
        asyncio.run(asyncio.to_thread(session.require, Fetch("https://b.example"), call=running))

    with blocked("approval.denied"):
        gate.call("get", {"url": "https://a.example"}, body, call_id="c1")
    assert len(person.asked) == 3 and {event["call_id"] for event in gate.events} == {"c1"}
    assert [event["kind"] for event in gate.events] == [
        "decision",
        "action",
        "action",
        "action",
        "result",
    ]


def test_the_gates_own_files_are_protected(tmp_path):
    sink = JsonlSink(tmp_path / "audit.jsonl")
    gate = Gate(Policy(workspace=tmp_path), audit=sink, store=tmp_path / "state.db")
    gate.hide(tmp_path / "token")
    gate.reload()
    for name in ("audit.jsonl", "state.db", "state.db-journal", "token"):
        assert gate.paths.check(name, "write").verdict == "deny"


def test_token_use_reaches_later_events(tmp_path):
    gate = make_gate(tmp_path)
    with gate.session() as session:
        session.record_usage(input=10, output=1)
        session.record_usage(input=20, output=2)
        gate.call("crm", {}, echo)
    assert gate.events[-1]["tokens"] == {"input": 30, "output": 3}
