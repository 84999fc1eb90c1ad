import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentguard import ApprovalPending, Fetch, guarded
from agentguard.approval import Answer, StoreApprover
from tests.support import Person, blocked, echo, make_gate, never


def planning(tmp_path, *answers, **keys):
    person = Person(*answers or [Answer.ONCE])
    gate = make_gate(tmp_path, approver=person, mode="plan", **keys)
    return gate, gate.current_session, person


def test_only_approved_steps_run_and_only_as_often_as_approved(tmp_path):
    gate, session, person = planning(tmp_path, allow=["read(docs/**)", "write"])
    assert gate.check("read", {"path": "docs/a"}).allowed
    for call in (("read", {"path": "a"}), ("write", {"path": "a"})):
        with blocked("plan.required", "propose_plan"):
            gate.call(*call, never)
    session.propose(
        [{"tool": "mail", "arguments": {"to": "a"}, "times": 2, "purpose": "tell\nthem"}]
    )
    assert "1. mail, up to 2 times: tell\\nthem" in person.asked[0].preview
    assert "Sensitive: messaging" in person.asked[0].preview
    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(gate.call, "mail", {"to": "a"}, echo) for _ in range(6)]
    assert sum(each.exception() is None for each in tries) == 2
    assert len(person.asked) == 1 and session.plan == ()


@pytest.mark.parametrize(
    ("step", "fits", "does_not"),
    [
        (
            {"tool": "mail", "arguments": {"to": "a"}},
            {"to": "a"},
            [{"to": "b"}, {"to": "a", "bcc": "b"}, {}],
        ),
        (
            {"tool": "write", "arguments": {"path": "a"}, "patterns": {"text": "*"}},
            {"path": "./a", "text": "x\ny"},
            [{"path": "b", "text": ""}],
        ),
        (
            {"tool": "write", "patterns": {"path": "src/*.py"}},
            {"path": "src/a.py"},
            [{"path": "src/../a.py"}, {"path": ["src/a.py", "b"]}],
        ),
        (
            {"tool": "sh", "patterns": {"command": "pytest *"}},
            {"command": "pytest -q"},
            [{"command": "pytest; make"}, {"command": "pytest > a"}, {"command": "pytest $(make)"}],
        ),
        (
            {"tool": "sh", "patterns": {"command": "pip *"}},
            {"command": "pip list"},
            [{"command": "pip install six"}],
        ),
        (
            {"tool": "get", "patterns": {"url": "https://a.example/docs/*"}},
            {"url": "https://A.example/docs/x"},
            [{"url": "https://a.example/docs/../x"}, {"url": "https://b.example/docs/x"}],
        ),
    ],
)
def test_which_calls_a_step_stands_for(tmp_path, step, fits, does_not):
    gate, session, _ = planning(tmp_path)
    session.propose([step])
    assert gate.check(step["tool"], fits).rule == "plan.step"
    assert {gate.check(step["tool"], other).rule for other in does_not} == {"plan.required"}


def test_an_argument_that_a_step_leaves_out_keeps_its_default(tmp_path):
    gate, session, _ = planning(tmp_path)
    deploy = guarded(gate=gate, name="deploy")(lambda app, force=False: app)
    session.propose([{"tool": "deploy", "arguments": {"app": "a"}}])
    with blocked("plan.required", "other arguments"):
        deploy("a", force=True)
    assert deploy("a") == "a"
    with blocked("plan.required", "used up"):
        deploy("a")
    with blocked("plan.invalid", "`app`"):
        session.propose([{"tool": "deploy"}])


@pytest.mark.parametrize(
    ("step", "rule"),
    [
        ({"tool": "read", "arguments": {"path": ".env"}}, "path.protected"),
        ({"tool": "write", "patterns": {"path": "../*"}}, "path.outside"),
        ({"tool": "pay"}, "category.payment"),
        ({"tool": "read"}, "argument.invalid"),
        ({"tool": "mail", "times": 0}, "plan.invalid"),
        ({"tol": "mail"}, "plan.invalid"),
    ],
)
def test_a_step_past_a_boundary_is_refused_before_anyone_is_asked(tmp_path, step, rule):
    _, session, person = planning(tmp_path)
    with blocked(rule, "Step 2"):
        session.propose([{"tool": "mail"}, step])
    assert person.asked == [] and session.plan == ()


def test_a_pattern_does_not_open_a_boundary_or_silence_an_ask_rule(tmp_path):
    gate, session, _ = planning(tmp_path, ask=["read(*.csv)"])
    session.propose([{"tool": "read", "patterns": {"path": "*"}}])
    assert [gate.check("read", {"path": p}).verdict for p in ("a", "a.csv", ".env")] == [
        "allow",
        "ask",
        "deny",
    ]


def test_a_person_cancels_or_modifies(tmp_path):
    proposed = [{"tool": "mail"}, {"tool": "other"}]
    changes = [Answer("once", steps=({"tool": tool},)) for tool in ("pay", "other")]
    gate, session, _ = planning(tmp_path, Answer("deny", note="too much"), *changes)
    with blocked("approval.denied", "too much"):
        session.propose(proposed)
    with blocked("category.payment"):
        session.propose(proposed)
    assert [step.tool for step in asyncio.run(session.apropose(proposed))] == ["other"]
    assert [gate.check(tool).verdict for tool in ("mail", "other")] == ["deny", "allow"]
    assert [e["outcome"] for e in gate.events] == ["blocked", "blocked", "approved"]


def test_the_planning_tool_passes_the_gate_and_a_namesake_does_not(tmp_path):
    gate, _, _ = planning(tmp_path)
    arguments = {"steps": [{"tool": "mail"}]}
    assert gate.check("propose_plan", arguments).rule == "plan.required"
    assert gate.call("propose_plan", arguments, gate.plan_tool()).startswith("Approved")
    tool = gate.plan_tool(asynchronous=True)
    assert "can never run" in asyncio.run(
        gate.acall("propose_plan", {"steps": [{"tool": "pay"}]}, tool)
    )
    assert gate.check("mail").allowed


def test_a_plan_can_pause_and_is_approved_once(tmp_path):
    gate = make_gate(tmp_path, approver=StoreApprover(wait=False), mode="plan")
    session, steps = gate.session(id="run"), [{"tool": "mail"}]
    with pytest.raises(ApprovalPending) as paused:
        session.propose(steps, call_id="c")
    gate.approvals.answer(paused.value.id, Answer.ONCE)
    session.propose(steps, call_id="c")
    gate.call("mail", {}, echo, session=gate.session(id="run"))
    with blocked("approval.spent"):
        session.propose(steps, call_id="c")
    assert session.plan == ()


def test_what_a_planned_call_comes_upon_is_decided_as_usual(tmp_path):
    gate, session, person = planning(
        tmp_path, Answer.ONCE, Answer.DENY, network={"allow": ["a.example"]}
    )

    def follow(url):
        session.require(Fetch("https://a.example/docs/"))
        session.require(Fetch("https://b.example/"))

    session.propose([{"tool": "get", "arguments": {"url": "https://a.example/docs"}}])
    with blocked("approval.denied"):
        gate.call("get", {"url": "https://a.example/docs"}, follow)
    assert "b.example" in person.asked[1].preview


def test_a_condition_on_a_patterned_argument_waits_for_the_call(tmp_path):
    rule = {"verdict": "deny", "tool": "refund", "when": {"amount": {"gt": 100}}}
    gate, session, _ = planning(tmp_path, rules=[rule])
    session.propose([{"tool": "refund", "patterns": {"amount": "*"}}])
    assert [gate.check("refund", {"amount": n}).verdict for n in (20, 250)] == ["allow", "deny"]
