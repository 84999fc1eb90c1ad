"""Who may approve, edits, telling people, and what the store keeps of an answer."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial
from typing import Annotated

import pytest
from click.testing import CliRunner
from pydantic import BaseModel, Field

from agentguard import ApprovalPending, Fetch, Gate, Policy, PolicyError, guarded
from agentguard.approval import Answer, Approvals, Outcome, StoreApprover
from agentguard.cli import main
from tests.support import GITHUB_TOKEN, Person, blocked, echo, eventually, make_gate, never

PAUSE = StoreApprover(wait=False)
MARIA = {"who": "maria", "roles": ["manager"]}


def over(amount, *approvers, verdict="ask"):
    rule = {"verdict": verdict, "tool": "refund", "when": {"amount": {"gt": amount}}}
    return rule | ({"approvers": approvers} if approvers else {})


def shop(tmp_path, approver, *rules, **keys):
    rules = [over(100, "manager", "owner"), *rules]
    return make_gate(tmp_path, approver=approver, allow=["refund"], rules=rules, **keys)


def call(gate, body=echo, tool="refund", id="c", **arguments):
    session = gate.session(id="run", user="bob")
    return gate.call(tool, arguments or {"amount": 250}, body, call_id=id, session=session)


def pause(gate, **options):
    with pytest.raises(ApprovalPending) as paused:
        call(gate, never, **options)
    return paused.value.id


UNQUALIFIED = [
    (Answer.ONCE, "does not say who"),
    (Answer("once", who=" ", roles=["manager"]), "does not say who"),
    (Answer("always", who="ann", roles=["agent"], rule="refund"), "`ann` has no such role"),
    (Answer("once", who="ann", roles="managers"), "no such role"),
    (Answer("once", who=" Bob", roles=["manager"]), "is that user"),
]


@pytest.mark.parametrize(("answer", "why"), UNQUALIFIED, ids=range(len(UNQUALIFIED)))
def test_an_answer_that_does_not_qualify_runs_nothing_on_any_road(tmp_path, answer, why):
    gate = shop(tmp_path, Person(answer))
    with blocked("approval.unqualified", why):
        call(gate, never)
    assert gate.events[-1].get("answered_by") == answer.who

    gate = shop(tmp_path, PAUSE)
    id = pause(gate)
    assert not gate.approvals.answer(id, answer) and why in gate.approvals.get(id).why_not(answer)
    assert (gate.events[-1]["kind"], gate.events[-1]["outcome"]) == ("answer", "rejected")
    with blocked("approval.pending", why), gate.session(id="run", user="bob"):
        resume = StoreApprover(wait=False, answer=answer)
        gate.call("refund", {"amount": 250}, never, call_id="c", approver=resume)
    assert gate.grants.list() == []
    assert gate.approvals.answer(id, Answer("always", who="olga", roles="owner"))
    assert call(gate) == {"amount": 250} and gate.grants.list() == []
    assert (gate.events[-2]["answered_by"], gate.events[-2]["roles"]) == ("olga", ["owner"])


def test_each_rule_of_either_layer_must_be_satisfied(tmp_path):
    central = Policy(allow=["refund"], rules=[over(200, "finance")])
    person = Person(Answer("once", **MARIA), Answer("once", who="fay", roles=["finance", "owner"]))
    gate = shop(tmp_path, person, central=central)
    gate.grants.add("refund", user="bob")
    with blocked("approval.unqualified", "`finance`"):
        call(gate, never)
    call(gate)


def test_anyone_may_refuse(tmp_path):
    gate = shop(tmp_path, PAUSE)
    assert gate.approvals.answer(pause(gate), Answer("deny", who="bob"))


def test_a_role_that_is_added_during_the_wait_holds(tmp_path):
    stricter = Policy(rules=[over(100, "owner")])
    gate = shop(tmp_path, lambda _: gate.reload(stricter) or Answer("once", **MARIA))
    with blocked("approval.unqualified", "`owner`"):
        call(gate, never)

    gate = shop(tmp_path, PAUSE)
    assert gate.approvals.answer(id := pause(gate), Answer("once", **MARIA))
    gate.reload(stricter)
    assert pause(gate) == id and gate.approvals.get(id).approvers == (("owner",),)


@pytest.mark.parametrize(
    "rule", [over(1, "a", verdict="allow"), over(1) | {"approvers": []}, over(1, " ")]
)
def test_approvers_that_could_not_hold_are_refused(rule):
    with pytest.raises(PolicyError, match="approvers"):
        Policy(rules=[rule])


def test_the_command_line(tmp_path, monkeypatch):
    store, log = tmp_path / "s.db", tmp_path / "audit.jsonl"
    policy = Policy(rules=[over(100, "manager")])
    gate = Gate(policy, store=store, tenant="acme", approver=PAUSE)
    id = pause(gate, amount=250, why="late")

    def cli(*words, who="maria"):
        monkeypatch.setenv("LOGNAME", who)
        return CliRunner().invoke(main, ["approvals", *words, "--store", str(store)])

    listed = cli("list", "--user", "bob").output
    assert "tenant acme" in listed and "Needs: someone with the role `manager`" in listed
    assert "Nothing waits" in cli("list", "--user", "ann").output
    approve = ("approve", id[:12], "--role", "manager")
    for done, words in [
        (cli("approve", id), "no such role. It still waits"),
        (cli(*approve, who="bob"), "is that user"),
        (cli(*approve, "--set", "amont=5"), "no argument `amont`"),
        (cli(*approve, "--set", "amount=five"), "as JSON"),
    ]:
        assert done.exit_code and words in done.output
    assert cli(*approve, "--set", "amount=50", "--set", "why=7", "--audit", log).exit_code == 0
    event = json.loads(log.read_text().splitlines()[-1])
    assert (event["kind"], event["tenant"], event["answered_by"]) == ("answer", "acme", "maria")
    assert call(gate, lambda **given: [given], amount=250, why="late") == [
        {"amount": 50, "why": "7"}
    ]


# Edits.


class Address(BaseModel):
    city: str


def refund(amount: Annotated[Decimal, Field(gt=0)], to: Address | None = None, key: str = ""):
    return f"{amount!r} {to!r} {len(key)}"


def editing(**arguments):
    return Answer("once", arguments=arguments, **MARIA)


@pytest.mark.parametrize("stored", [False, True])
def test_an_edit_is_validated_run_audited_and_told(tmp_path, stored):
    given = {"amount": Decimal(250), "key": GITHUB_TOKEN}

    def answer(request):  # As a form does, it sends back what it was shown too.
        changes = {"amount": Decimal("49.90"), "to": {"city": "Oslo"}}
        return editing(**request.call.arguments | changes)

    gate = shop(tmp_path, PAUSE if stored else answer)
    if stored:
        with pytest.raises(ApprovalPending) as paused:
            call(gate, refund, **given)
        assert gate.approvals.answer(paused.value.id, answer(gate.approvals.pending()[0]))
    assert call(gate, refund, **given) == (
        "Decimal('49.90') Address(city='Oslo') 40\n\nThe approver changed the call's arguments "
        'before approving it: {"amount": "49.90", "to": {"city": "Oslo"}}.'
    )
    event = gate.events[-2]
    assert (event["proposed"]["amount"], event["arguments"]["amount"]) == ("250", "49.90")
    assert GITHUB_TOKEN not in json.dumps(gate.events)


@pytest.mark.parametrize(
    ("changes", "rule", "words"),
    [
        ({"amount": 0}, "approval.invalid_edit", "greater than 0"),
        ({"amount": "lots"}, "approval.invalid_edit", "`amount`"),
        ({"to": {"town": "Oslo"}}, "approval.invalid_edit", "`to`"),
        ({"user": "ann"}, "approval.unqualified", "no argument `user`"),
        ({"key": "x [REDACTED:token]"}, "approval.unqualified", "hidden secret"),
        ({"amount": 2000}, "approval.unqualified", "`director`"),
        ({"amount": 9000}, "deny:refund when amount", "The approver changed"),
    ],
    ids=str,
)
def test_an_edit_is_judged_like_any_call(tmp_path, changes, rule, words):
    rules = over(1000, "director"), over(5000, verdict="deny")
    with blocked(rule, words):
        call(shop(tmp_path, Person(editing(**changes)), *rules), refund)


@pytest.mark.parametrize("value", [True, None, "lots", [5], float("nan")])
def test_without_annotations_an_edit_must_be_like_the_value_before(tmp_path, value):
    with blocked("approval.invalid_edit"):
        call(shop(tmp_path, Person(editing(amount=value))), never)


def test_an_edit_passes_no_boundary_and_leaves_no_grant(tmp_path):
    person = Person(*(Answer("always", arguments={"path": each}) for each in (".env", "docs/b")))
    gate = make_gate(tmp_path, approver=person)
    write = guarded(lambda path: {"at": path}, gate=gate, name="write", writes="path")
    with blocked("path.protected"):
        write("docs/a")
    result = write("docs/a")
    assert result["at"] == str(tmp_path / "docs" / "b") and "docs/b" in result["agentguard_note"]
    assert gate.grants.list() == []


def test_what_is_not_the_approvers_to_change(tmp_path):
    gate = make_gate(tmp_path, approver=Person(editing(to="b")), allow=["outer"], ask=["fetch(*)"])
    with blocked("approval.invalid_edit", "fixed"):
        gate.call("mail", {}, partial(lambda to: None, to="a"))
    with blocked("approval.unqualified", "cannot be changed"):
        fetch = Fetch("https://new.example/")
        gate.call("outer", {"to": "a"}, lambda to: gate.current_session.require(fetch))
    with blocked("approval.unqualified", "`steps`"):
        gate.current_session.propose([{"tool": "mail"}])


def test_the_edited_amount_is_charged_even_if_the_first_no_longer_fits(tmp_path):
    gate = shop(tmp_path, PAUSE, limits=[{"tool": "refund", "sum": "amount", "max": 300}])
    gate.approvals.answer(pause(gate), editing(amount=150))
    call(gate, id="other", amount=100)
    assert call(gate)["amount"] == 150
    assert (gate.events[-2]["verdict"], gate.events[-2]["outcome"]) == ("ask", "approved")
    assert "50 is left" in gate.check("refund", {"amount": 51}).reason


# Telling people.


@pytest.mark.parametrize("approver", [PAUSE, lambda request: PAUSE(request)], ids=["own", "inner"])
def test_a_request_is_announced_once_however_often_it_resumes(tmp_path, approver):
    told = []
    options = {"store": tmp_path / "s.db", "approver": approver, "on_pending": told.append}
    (id,) = {pause(Gate(Policy(), tenant="acme", **options)) for _ in range(3)}
    (data,) = [request.to_dict() for request in told]
    assert json.loads(json.dumps(data)) == data
    assert (data["id"], data["tenant"], data["session"]["user"]) == (id, "acme", "bob")


def test_an_announced_request_can_be_answered_at_once_and_from_the_callers_loop():
    async def tell(request):
        loops.append(asyncio.get_running_loop())
        assert gate.approvals.answer(request.id, Answer.ONCE)

    async def main():
        assert await gate.acall("mail", {}, echo) == {}
        assert loops == [asyncio.get_running_loop()]

    loops, gate = [], Gate(Policy(), approver=StoreApprover(), on_pending=tell)
    asyncio.run(main())


@pytest.mark.parametrize("trouble", ["raises", "hangs"])
def test_a_failure_to_tell_loses_nothing(trouble, caplog):
    done = threading.Event()
    tell = (lambda _: done.wait(60)) if trouble == "hangs" else (lambda _: 1 / 0)
    gate = Gate(Policy(approval={"timeout": 3}), approver=PAUSE, on_pending=tell)
    id = pause(gate)
    done.set()
    assert [each.id for each in gate.approvals.pending(user="bob")] == [id]
    assert gate.approvals.pending(user="ann") == []
    assert ("still waits" in caplog.text) == (trouble == "raises")
    assert gate.approvals.answer(id, Answer.ONCE) and call(gate)


# What the store keeps.


def test_always_is_stored_and_audited_when_given_and_not_again_on_resume(tmp_path):
    gate = make_gate(tmp_path, approver=PAUSE)
    id, rules = pause(gate, tool="mail"), ("category(messaging) in mail",)
    assert gate.approvals.outcome(id) == Outcome("waiting")
    assert gate.approvals.answer(id, Answer("always", who="maria"))
    (grant,) = gate.grants.list()
    assert (grant.user, grant.by) == ("bob", "maria")
    assert [gate.events[-1][key] for key in ("kind", "outcome", "user", "remembered")] == [
        *("answer", "accepted", "bob", [*rules])
    ]
    assert gate.approvals.outcome(id) == Outcome("answered", "always", "maria", rules)
    gate.grants.revoke(grant.id)
    call(gate, tool="mail")
    with blocked("approval.spent"):
        call(gate, never, tool="mail")
    assert gate.grants.list() == []
    assert gate.approvals.outcome(id) == Outcome("ran", "always", "maria", rules)


def test_a_rule_that_cannot_be_read_leaves_the_request_waiting(tmp_path):
    gate = make_gate(tmp_path, approver=PAUSE)
    id = pause(gate, tool="mail")
    with pytest.raises(PolicyError):
        gate.approvals.answer(id, Answer("never", rule="shel(x)"))
    assert Approvals(gate.store).answer(id, Answer("always", rule="category(messaging)"))
    call(gate, tool="mail")
    assert [grant.rule for grant in gate.grants.list()] == ["category(messaging)"]


def test_the_store_knows_how_a_request_ended(tmp_path, monkeypatch):
    gate = make_gate(tmp_path, approver=StoreApprover(), approval={"timeout": 120})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, gate, never, "mail")
        (request,) = eventually(gate.approvals.pending)
        gate.grants.add("mail", "deny", user="bob")
        gate.approvals.answer(request.id, Answer("once", who="maria"))
        waiting.exception(60)
    outcome = gate.approvals.outcome(request.id)
    assert (outcome.state, outcome.who) == ("blocked", "maria") and "denied" in outcome.reason

    gate = make_gate(tmp_path, approver=PAUSE)
    stopped = pause(gate)
    gate.stop(), gate.resume()
    abandoned = pause(gate, id="d")
    gate.approvals.answer(abandoned, Answer.ONCE)
    later = time.time() + 2 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    states = [gate.approvals.outcome(id).state for id in (stopped, abandoned, "other")]
    assert states == ["withdrawn", "expired", "unknown"]
