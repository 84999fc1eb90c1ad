import json
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from agentguard import ApprovalPending, Blocked, StoreError
from agentguard.approval import Answer, StoreApprover
from tests.support import blocked, echo, eventually, make_gate, never, python

PAUSE = StoreApprover(wait=False)


def pause(gate, *call, **options):
    with pytest.raises(ApprovalPending) as paused:
        gate.call(*call, never, **options)
    return paused.value


def test_a_call_waits_in_the_store_for_another_process(tmp_path):
    store = tmp_path / "s.db"
    gate = make_gate(tmp_path, approver=StoreApprover(), store=store, approval={"timeout": 120})
    with ThreadPoolExecutor() as pool:
        calls = {to: pool.submit(gate.call, "mail", {"to": to}, echo) for to in ("a\x1b[2J", "b")}
        eventually(lambda: len(gate.approvals.pending()) == 2)

        def cli(*words):
            return python("-m", "agentguard", "approvals", *words, "--store", store)

        assert "to: a\\x1b[2J" in cli("list").stdout
        ids = {
            r["call"]["arguments"]["to"]: r["id"] for r in json.loads(cli("list", "--json").stdout)
        }
        assert cli("deny", ids["a\x1b[2J"][:12], "--note", "not now").returncode == 0
        assert cli("approve", ids["b"], "--always", "--rule", "shel(x)").returncode == 2
        assert cli("approve", ids["b"], "--always").returncode == 0
        assert calls["b"].result() == {"to": "b"} and "not now" in str(
            calls["a\x1b[2J"].exception()
        )
        assert cli("approve", ids["b"]).returncode == 1
    assert [grant.rule for grant in gate.grants.list()] == ["category(messaging) in mail"]


def test_an_approval_is_bound_to_session_call_and_arguments_and_spent_once(tmp_path):
    gate = make_gate(tmp_path, approver=PAUSE)
    session, call = gate.session(id="s", user="u"), ("mail", {"n": 5})
    paused = pause(gate, *call, call_id="c", session=session)
    assert gate.approvals.answer(paused.id, Answer.ONCE)
    assert not gate.approvals.answer(paused.id, Answer.DENY)
    for arguments in ({"n": 77}, {"n": "5"}, {"n": 5, "cc": None}):
        pause(gate, "mail", arguments, call_id="c", session=session)
    pause(gate, "other", {"n": 5}, call_id="c", session=session)
    pause(gate, *call, call_id="d", session=session)
    pause(gate, *call, call_id="c", session=gate.session(id="t", user="u"))
    pause(gate, *call, call_id="c", session=gate.session(id="s", user="v"))
    assert gate.call(*call, echo, call_id="c", session=session) == {"n": 5}
    with blocked("approval.spent"):
        gate.call(*call, never, call_id="c", session=session)


def test_a_frameworks_answer_counts_only_for_the_call_that_paused(tmp_path):
    gate = make_gate(tmp_path, approver=PAUSE)
    yes, no = (StoreApprover(wait=False, answer=answer) for answer in (Answer.ALWAYS, Answer.DENY))
    pause(gate, "mail", {"n": 5}, call_id="c")
    pause(gate, "mail", {"n": 6}, call_id="d")
    for _ in range(2):
        with blocked("approval.changed"):
            gate.call("mail", {"n": 77}, never, call_id="c", approver=yes)
    gate.call("mail", {"n": 5}, echo, call_id="c", approver=yes)
    # The grant that this left neither repeats the call nor overrules the other answer.
    with blocked("approval.spent"):
        gate.call("mail", {"n": 5}, never, call_id="c", approver=yes)
    with blocked("approval.denied"):
        gate.call("mail", {"n": 6}, never, call_id="d", approver=no)


RACER = """
import sys
from agentguard import Blocked, Gate, Policy
from agentguard.approval import StoreApprover
gate = Gate(Policy(), approver=StoreApprover(wait=False), store=sys.argv[1])
print("ready", flush=True)
for call_id in sys.stdin:
    try:
        gate.call("tool", {}, lambda: print("ran", flush=True), call_id=call_id.strip())
    except Blocked as refusal:
        print(refusal.decision.rule, flush=True)
"""


def test_of_eight_processes_racing_to_resume_one_runs(tmp_path):
    store = tmp_path / "s.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, store], **pipes) for _ in range(8)]
    try:
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 8
        gate = make_gate(tmp_path, approver=PAUSE, store=store)
        for call_id in "abcde":
            gate.approvals.answer(pause(gate, "tool", {}, call_id=call_id).id, Answer.ONCE)
            for racer in racers:
                racer.stdin.write(f"{call_id}\n")
            assert sorted(racer.stdout.readline() for racer in racers) == [
                "approval.spent\n"
            ] * 7 + ["ran\n"]
    finally:
        for racer in racers:
            racer.communicate(timeout=30)


CALLS = st.tuples(st.sampled_from("st"), st.sampled_from("cd"), st.sampled_from([1, 2]))
WINDOW, GRANT = 100, 150


class Permissions(RuleBasedStateMachine):
    """Asks, answers, expiry, stops and resumes in any order, beside a model of who may run."""

    def __init__(self):
        super().__init__()
        self.now = time.time()
        self.clock = mock.patch("time.time", lambda: self.now)
        self.clock.start()
        self.gate = make_gate(".", approver=PAUSE, approval={"pause_timeout": WINDOW})
        self.sessions = {name: self.gate.session(id=name, user=name) for name in "st"}
        self.asked, self.granted_until, self.stopped = {}, {}, set()

    def teardown(self):
        self.clock.stop()

    @rule(key=CALLS)
    def call(self, key):
        name, call_id, number = key
        ran, entry = [], self.asked.get(key)
        live = not self.stopped & {name, "gate"}
        # A call that has paused is bound to its own answer.
        granted = not entry and self.granted_until.get(name, 0) > self.now
        answer = entry and entry["until"] > self.now and entry["answer"]
        try:
            self.gate.call(
                "mail",
                {"n": number},
                lambda n: ran.append(n),
                call_id=call_id,
                session=self.sessions[name],
            )
        except ApprovalPending as paused:
            self.asked.setdefault(
                key, {"id": paused.id, "until": self.now + WINDOW, "answer": None}
            )
        except Blocked:
            pass
        assert ran == [number] * bool(live and (granted or (answer and answer.approves)))
        if live and not granted and answer:
            entry["until"] = 0

    @rule(
        data=st.data(),
        answer=st.sampled_from([Answer.ONCE, Answer.DENY, Answer("always", seconds=GRANT)]),
    )
    def answer(self, data, answer):
        if self.asked:
            entry = self.asked[key := data.draw(st.sampled_from(sorted(self.asked)))]
            is_open = entry["until"] > self.now and entry["answer"] is None
            assert self.gate.approvals.answer(entry["id"], answer) == is_open
            entry["answer"] = answer if is_open else entry["answer"]
            if is_open and answer.choice == "always":
                self.granted_until[key[0]] = self.now + GRANT

    @rule(
        key=CALLS,
        answer=st.sampled_from([Answer.ONCE, Answer.DENY]),
        seconds=st.sampled_from([0, 0, 110]),
    )
    def ask_answer_and_resume(self, key, answer, seconds):
        self.call(key)
        entry = self.asked.get(key)
        if entry and self.gate.approvals.answer(entry["id"], answer):
            entry["answer"] = answer
        self.time_passes(seconds)
        self.call(key)

    @rule(seconds=st.sampled_from([7, 61]))
    def time_passes(self, seconds):
        self.now += seconds

    @rule(what=st.sampled_from(["gate", "gate", "s"]))
    def stop(self, what):
        self.sessions.get(what, self.gate).stop()
        self.stopped.add(what)
        for (name, _, _), entry in self.asked.items():
            entry["until"] = 0 if what in (name, "gate") else entry["until"]

    @rule()
    def resume(self):
        self.gate.resume()
        self.stopped.discard("gate")


TestPermissions = Permissions.TestCase
TestPermissions.settings = settings(max_examples=100, stateful_step_count=30)


def test_a_store_of_version_1_opens_whole(tmp_path):
    store = tmp_path / "s.db"
    with closing(sqlite3.connect(store)) as db:
        db.executescript(Path(__file__).with_name("store-v1.sql").read_text(encoding="utf-8"))
    gate = make_gate(tmp_path, approver=PAUSE, store=store, budgets={"crm": 1})
    session = gate.session(id="run", user="u1")
    assert [(g.rule, g.verdict, g.user) for g in gate.grants.list()] == [
        ("shell(make *)", "allow", "u1"),
        ("host(bad.example)", "deny", "u1"),
    ]
    assert gate.check("crm", session=session).rule == "budget:crm"
    assert gate.check("inbox", session=gate.session(agent="halted")).rule == "stopped"
    (waiting,) = gate.approvals.pending()
    assert (waiting.call.arguments, waiting.decision.rule) == ({"to": "b"}, "flow")
    assert gate.call("mail", {"to": "a"}, echo, call_id="answered", session=session) == {"to": "a"}


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("CREATE TABLE mine (a)", "another program"),
        ("PRAGMA application_id = 1634169444; PRAGMA user_version = 2", "newer"),
    ],
)
def test_a_file_that_is_not_our_store_is_refused_and_left_alone(tmp_path, script, words):
    store = tmp_path / "s.db"
    with closing(sqlite3.connect(store)) as db:
        db.executescript(script)
    before = store.read_bytes()
    with pytest.raises(StoreError, match=words):
        make_gate(tmp_path, store=store)
    assert store.read_bytes() == before


def test_a_store_that_cannot_be_read_blocks(tmp_path):
    gate = make_gate(tmp_path)
    gate.store.swap("stop", "all", None, "{damaged")
    with blocked("store.unavailable", "damaged"):
        gate.call("crm", {}, never)


def test_a_grant_neither_repeats_a_paused_call_nor_overrules_its_refusal(tmp_path):
    gate = make_gate(tmp_path, approver=PAUSE)
    first, second = (pause(gate, "mail", {}, call_id=call_id).id for call_id in "cd")
    gate.approvals.answer(first, Answer.ALWAYS)
    gate.approvals.answer(second, Answer.DENY)
    gate.call("mail", {}, echo, call_id="c")
    for call_id, cause in (("c", "approval.spent"), ("d", "approval.denied")):
        with blocked(cause):
            gate.call("mail", {}, never, call_id=call_id)
    assert gate.call("mail", {}, echo, call_id="e") == {}


def test_never_is_remembered_although_the_call_does_not_resume(tmp_path):
    gate = make_gate(tmp_path, approver=PAUSE)
    gate.approvals.answer(pause(gate, "mail", {}).id, Answer.NEVER)
    assert gate.check("mail").verdict == "deny"


def test_a_stopped_session_stays_so_under_its_id_and_its_childrens_requests_close(tmp_path):
    gate = make_gate(tmp_path, approver=PAUSE)
    parent = gate.session(id="run")
    pause(gate, "mail", {}, session=gate.session(parent=parent))
    other = pause(gate, "mail", {})
    parent.stop()
    assert gate.session(id="run").stopped
    assert [request.id for request in gate.approvals.pending()] == [other.id]
