"""A request through the real gate."""

import datetime
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from agentguard import ApprovalPending, Blocked, PolicyError, ToolSpec, guarded
from agentguard.approval import Answer, StoreApprover
from agentguard.channel import wire
from tests.channel.support import Wire, fails, until

TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0eF2hJ4"


def test_a_guarded_tool_is_judged_and_audited_once_under_its_own_name(start, tmp_path):
    @guarded(reads="path", name="read_file")
    def read(path: Path = Path("default.txt")) -> str:
        return Path(path).read_text()

    (tmp_path / "default.txt").write_text("naïve ☃")
    host = start(read, policy={"mode": "ask"})
    client = host.client(scopes=["read_*"])
    assert client.call("read_file") == "naïve ☃"
    events = host.found(tool="read_file")
    assert [(e["kind"], e["agent"]) for e in events] == [
        ("decision", "helper"),
        ("result", "helper"),
    ]
    with pytest.raises(Blocked) as blocked:
        client.call("read_file", {"path": ".env"})
    assert blocked.value.decision == host.gate.check(
        "read_file", {"path": ".env"}, spec=ToolSpec(reads="path")
    )


def test_a_tool_outside_the_scopes_is_blocked_alike_whether_it_exists_or_not(start):
    def ping():
        return "pong"

    host = start(ping)
    client = host.client(scopes=["p*"])
    reasons = set()
    for name in ("echo", "absent"):
        with pytest.raises(Blocked) as blocked:
            client.call(name, {"text": 1})
        reasons.add(str(blocked.value).replace(name, ""))
        assert host.found(tool=name, outcome="blocked", agent="helper")
    with fails("unknown_action", "Did you mean `ping`"):
        client.call("pnig")
    assert (len(reasons), host.ran) == (1, [])


@pytest.mark.parametrize(
    "args",
    [{}, {"amount": "250"}, {"amount": True}, {"amount": [250]}, {"amount": 5, "extra": 1}],
)
def test_wrong_arguments_never_reach_the_gate(start, args):
    def refund(amount: int):
        raise AssertionError

    host = start(refund)
    with fails("bad_arguments", "amount|extra"):
        host.client().call("refund", args)
    assert (host.found(tool="refund"), host.refusals()) == ([], ["bad_arguments"])
    assert host.found(reason="The request does not fit `refund`.")


@pytest.mark.parametrize("number", [b"NaN", b"Infinity", b"1e999"])
def test_a_number_that_no_rule_can_compare_is_refused(start, number):
    def refund(amount):
        raise AssertionError

    line = Wire(start(refund).pair())
    body = b'{"action":"refund","args":{"amount":%b}}' % number
    assert line.send(line.request(body=body)) == "bad_arguments"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff",
        b"[" * 9999,
        b'{"action":"echo","agent":"admin"}',
        b'{"action":"\\ud800"}',
    ],
    ids=["empty", "list", "bytes", "deep", "extra", "surrogate"],
)
def test_a_sealed_body_that_is_no_request_is_refused(host, body):
    line = Wire(host.pair())
    assert line.send(line.request(body=body)) == "bad_request"


def test_json_becomes_the_declared_types_and_back(start):
    class Room(BaseModel):
        floor: int

    async def book(room: Room, day: datetime.date, hours: float = Field(1, gt=0), **notes: str):
        return {
            "room": Room(floor=room.floor + 1),
            "day": day.replace(day=9),
            "hours": hours,
            **notes,
        }

    client = start(book).client()
    args = {"room": {"floor": 1}, "day": "2031-01-02", "self": "note"}
    assert client.call("book", args) == {
        "room": {"floor": 2},
        "day": "2031-01-09",
        "hours": 1,
        "self": "note",
    }
    for wrong in ({"hours": 0}, {"note": 5}):
        with fails("bad_arguments"):
            client.call("book", args | wrong)


def test_tools_that_cannot_be_hosted_are_named_at_the_start(start):
    def echo(): ...
    def spread(*words): ...
    def opaque(lock: threading.Thread): ...

    def stream():
        yield 1

    for tool in (echo, spread, opaque, stream):
        with pytest.raises(PolicyError, match=tool.__name__):
            start(tool)


def test_failures_are_reported_and_the_server_goes_on(start):
    def misbehave(how: str):
        if how == "exit":
            raise SystemExit(1)
        if how == "raise":
            raise ValueError(f"no such order\x1b[2J with {TOKEN}")
        return {"opaque": object(), "large": "x " * wire.MAX_BODY, "bytes": b"\xff"}[how]

    client = start(guarded(returns="raw")(misbehave)).client()
    with fails("tool_error", "ValueError: no such order") as caught:
        client.call("misbehave", {"how": "raise"})
    assert str(caught.value).isprintable()
    assert TOKEN not in str(caught.value)
    with fails("tool_error", "SystemExit"):
        client.call("misbehave", {"how": "exit"})
    for how in ("opaque", "large", "bytes"):
        with fails("bad_result", "The tool ran"):
            client.call("misbehave", {"how": how})
    assert client.call("echo", {"text": "hi"}) == "hi"


def test_secrets_in_a_result_are_redacted_whatever_holds_them(start):
    class Settings(BaseModel):
        line: str

    def fetch(kind: str):
        shapes = {"text": TOKEN, "model": Settings(line=TOKEN), "bytes": TOKEN.encode()}
        return {**shapes, "set": {TOKEN}}[kind]

    client = start(fetch).client()
    for kind in ("text", "model", "bytes", "set"):
        assert TOKEN not in str(client.call("fetch", {"kind": kind})), kind


def test_a_pending_approval_resumes_under_its_call_id_for_that_agent_only(start):
    host = start(policy={"mode": "ask"}, gate={"approver": StoreApprover(wait=False)})
    client = host.client()
    with pytest.raises(ApprovalPending) as pending:
        client.call("echo", {"text": "hi"})
    host.gate.approvals.answer(pending.value.id, Answer.ONCE)
    with pytest.raises(ApprovalPending):
        host.client("other").call("echo", {"text": "hi"}, call_id=pending.value.call_id)
    assert client.call("echo", {"text": "hi"}, call_id=pending.value.call_id) == "hi"
    assert host.ran == ["hi"]


def test_a_yes_that_comes_after_revocation_runs_nothing(start):
    asked, release = threading.Event(), threading.Event()

    def approver(request):
        asked.set()
        release.wait(60)
        return Answer.ONCE

    host = start(policy={"mode": "ask"}, gate={"approver": approver})
    with ThreadPoolExecutor() as pool:
        call = pool.submit(host.client().call, "echo", {"text": "hi"})
        until(asked.is_set)
        host.operator.revoke("helper")
        release.set()
        with fails("aborted"):
            call.result()
    host.stop()
    assert host.ran == []


def test_one_client_serves_many_threads(host):
    client, texts = host.client(), [str(n) for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: client.call("echo", {"text": text}), texts)) == texts


def test_the_handshake_opening_and_sealing_are_spans(host, monkeypatch):
    client, names, span = host.client(), [], type(host.gate).span

    @contextmanager
    def watched(gate, name, *args, **options):
        names.append(name)
        with span(gate, name, *args, **options) as value:
            yield value

    monkeypatch.setattr(type(host.gate), "span", watched)
    client.call("echo", {"text": "hi"})
    assert names.count("encryption") == 3
