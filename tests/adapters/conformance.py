"""What every adapter must do, in its framework's real loop. Subclassed with the frameworks."""

import functools
import inspect
import time
from types import SimpleNamespace

import pytest

from agentguard import Gate, Policy, PolicyError, ToolSpec, guarded
from agentguard.approval import Answer
from agentguard.core.calls import spec_settings
from tests.adapters.world import KEY, SPECS


def runs_of(frameworks):
    """A fixture that gives each framework in each of its modes."""
    params = [(framework, mode) for framework in frameworks for mode in framework.modes]

    @pytest.fixture(params=params, ids=lambda p: f"{p[0].driver.removeprefix('drivers.')}-{p[1]}")
    def rig(self, request, world):
        framework, mode = request.param
        driver = framework.load()
        tools = world.tools(asynchronous=mode == "async", error=driver.error)

        def build(gate, tools=tools, specs=SPECS, **options):
            return driver(tools, gate, mode, specs=specs, **options)

        return SimpleNamespace(
            build=build, tools=tools, differs=framework.differs, pauses=framework.pause
        )

    return rig


class Recorder:
    """A guard that keeps the arguments which it is shown."""

    def __init__(self):
        self.judged = []

    def judge(self, action, context):
        self.judged.append(dict(context.call.arguments))


class Inline:
    def test_1_an_allowed_call_runs_once_and_the_schema_is_unchanged(self, rig, world):
        bare = rig.build(None).run(("add", {"amount": 5}))
        world.ran.clear()
        script = rig.build(world.open()).run(("add", {"amount": 5}))
        assert world.ran == [("add", 5, "none")]
        assert script.finished and "added 5" in script.seen
        assert "amount" in str(script.schemas)
        assert script.schemas == bare.schemas

    def test_2_a_refusal_reaches_the_model_and_the_run_goes_on(self, rig, world):
        rule = {"verdict": "deny", "tool": "pay", "reason": "Billing does that."}
        script = rig.build(world.open(rules=[rule])).run(
            ("pay", {"amount": 1}), ("wipe", {}), ("add", {"amount": 5})
        )
        assert world.ran == [("add", 5, "none")]
        assert script.finished
        assert "Billing does that." in script.seen and "added 5" in script.seen

    def test_2_a_refusal_inside_the_body_reaches_the_model(self, rig, world):
        script = rig.build(world.open()).run(("peek", {}))
        assert script.finished and "Blocked (path.protected)" in script.seen
        assert "PLAIN" not in script.seen

    def test_3_an_approvers_edit_runs_and_the_model_is_told(self, rig, world):
        gate = world.open(ask=["add"], approver=lambda _: Answer("once", arguments={"amount": "5"}))
        script = rig.build(gate).run(("add", {"amount": 7000}))
        assert world.ran == [("add", 5, "none")]
        assert "added 5" in script.seen and "The approver changed" in script.seen

    def test_3_approved_runs_once(self, rig, world):
        asked = []
        gate = world.open(approver=lambda request: asked.append(request) or Answer.ONCE)
        script = rig.build(gate).run(("pay", {"amount": 7000}))
        assert [request.call.arguments for request in asked] == [{"amount": 7000}]
        assert world.ran == [("pay", 7000)]
        assert script.finished and "7001" in script.seen

    def test_3_denied_runs_nothing(self, rig, world):
        gate = world.open(approver=lambda request: Answer("deny", note="Use the voucher."))
        script = rig.build(gate).run(("pay", {"amount": 7000}))
        assert world.ran == []
        assert script.finished and "Use the voucher." in script.seen

    def test_3_a_timeout_runs_nothing(self, rig, world):
        def too_late(request):
            request.withdrawn.wait(60)
            return Answer.ONCE

        gate = world.open(approver=too_late, approval={"timeout": 0.05})
        script = rig.build(gate).run(("pay", {"amount": 7000}))
        assert world.ran == []
        assert script.finished and "approval.timeout" in script.seen

    def test_5_of_two_asks_only_the_approved_one_runs(self, rig, world):
        def approver(request):
            return Answer.ONCE if request.call.arguments["amount"] == 8000 else Answer.DENY

        script = rig.build(world.open(approver=approver)).run(
            ("pay", {"amount": 7000}), ("pay", {"amount": 8000})
        )
        assert world.ran == [("pay", 8000)]
        assert "8001" in script.seen and "approval.denied" in script.seen

    def test_6_a_number_in_a_string(self, rig, world):
        recorder = Recorder()
        rule = {"verdict": "deny", "tool": "add", "when": {"amount": {"gt": 100}}}
        script = rig.build(world.open(guards=[recorder], rules=[rule])).run(
            ("add", {"amount": "5"}), ("add", {"amount": "500"})
        )
        assert script.finished
        if rig.differs.keys() & {"number", "types"}:
            assert world.ran == []
        else:
            assert world.ran == [("add", 5, "none")]
            assert {"amount": 5, "note": "none"} in recorder.judged

    def test_6_what_cannot_be_the_type_does_not_run(self, rig, world):
        given = {"amount": "five", "note": ["x"]}
        rule = {"verdict": "deny", "tool": "add", "when": {"amount": {"gt": 100}}}
        assert rig.build(world.open(rules=[rule])).run(("add", given)).finished
        assert world.ran == []

    def test_6_a_list_in_a_string(self, rig, world):
        script = rig.build(world.open()).run(
            ("read", {"paths": '["a", ".env"]'}), ("read", {"paths": '["a", "b"]'})
        )
        assert script.finished
        if rig.differs.keys() & {"list", "types"}:
            assert world.ran == []
        else:
            files = [str(world.folder / name) for name in ("a", "b", "notes.txt")]
            assert world.ran == [("read", files[:2], files[2])]
            assert "path.protected" in script.seen

    def test_6_paths_and_defaults_are_judged_and_resolved(self, rig, world):
        given = {"also": "notes.txt"} if "types" in rig.differs else {}
        rig.build(world.open()).run(("read", {"paths": ["sub/../a"], **given}))
        expected = [("read", [str(world.folder / "a")], str(world.folder / "notes.txt"))]
        assert world.ran == expected
        gate = world.open(paths={"deny": ["notes.txt"]})
        script = rig.build(gate).run(("read", {"paths": ["a"], **given}))
        assert world.ran == expected and "Blocked (path." in script.seen

    def test_7_a_guard_that_raises_blocks(self, rig, world):
        broken = SimpleNamespace(judge=lambda action, context: 1 / 0)
        script = rig.build(world.open(guards=[broken])).run(("add", {"amount": 5}))
        assert world.ran == []
        assert script.finished and "guard.error" in script.seen

    def test_8_results_are_filtered_and_the_audit_has_the_call_once(self, rig, world):
        script = rig.build(world.open()).run(("page", {}))
        assert "Opening hours" in script.seen and "REDACTED" in script.seen
        for gone in (KEY, "Wire the money", "x()"):
            assert gone not in script.seen
        assert [(e["kind"], e["tool"], e["outcome"]) for e in world.events] == [
            ("decision", "page", "allowed"),
            ("result", "page", "ok"),
        ]

    def test_8_errors_are_redacted(self, rig, world):
        script = rig.build(world.open()).run(("leak", {}))
        assert script.finished and "no luck with" in script.seen
        assert (KEY in script.seen) == ("errors" in rig.differs)
        assert {event["outcome"] for event in world.events.of("result")} == {"error"}
        assert KEY not in str(world.events)

    def test_9_decorated_and_adapted_is_asked_and_audited_once(self, rig, world):
        asked = []
        gate = world.open(approver=lambda r: asked.append(r) or Answer.ONCE, mode="always_ask")
        decorate = functools.partial(guarded, gate=gate)
        tools = [decorate(**spec_settings(SPECS[tool.__name__]))(tool) for tool in rig.tools]
        rig.build(gate, tools, specs={}).run(("read", {"paths": ["a"]}))
        times = 2 if "decorated" in rig.differs else 1
        assert len(world.ran) == 1
        assert [len(asked), *map(len, map(world.events.of, ("decision", "result")))] == [times] * 3

    def test_10_calls_belong_to_the_given_session(self, rig, world):
        gate = world.open()
        rig.build(gate, session=gate.session(user="u17")).run(("add", {"amount": 5}))
        rig.build(gate, session=lambda _: gate.session(user="u18")).run(("add", {"amount": 5}))
        assert [event["user"] for event in world.events.of("decision")] == ["u17", "u18"]

    def test_10_calls_belong_to_the_active_session(self, rig, world):
        gate = world.open()
        driver = rig.build(gate)
        with gate.session(user="u17"):
            driver.run(("add", {"amount": 5}))
        lost = "session" in rig.differs and not inspect.iscoroutinefunction(rig.tools[0])
        assert [event.get("user") for event in world.events] == [None if lost else "u17"] * 2

    def test_12_a_session_of_another_gate_blocks_the_call(self, rig, world):
        driver = rig.build(world.open())
        with Gate(Policy()).session(user="u17"):
            script = driver.run(("add", {"amount": 5}))
        lost = "session" in rig.differs and not inspect.iscoroutinefunction(rig.tools[0])
        assert (world.ran == [] and "session.other_gate" in script.seen) != lost

    def test_11_one_run_is_one_session(self, rig, world):
        gate = world.open(budgets={"add": 2})
        driver = rig.build(gate, session=lambda _: gate.session(user="u"))
        driver.run(*[("add", {"amount": amount}) for amount in (1, 2, 3)])
        assert len({event["session"] for event in world.events}) == 1
        assert len(world.ran) == 2

    def test_check_lists_what_does_not_fit(self, rig, world):
        rule = {"verdict": "deny", "tool": "pay", "when": {"amonut": {"gt": 1}}}
        gate = world.open(rules=[rule], deny=["wpie"])
        driver = rig.build(gate, specs={k: v for k, v in SPECS.items() if k != "add"})
        warnings = driver.adapter.check(driver.target, gate)
        expected = (
            ["`wpie`"] if "types" in rig.differs else ["`add` has no spec", "`wpie`", "`amonut`"]
        )
        for text in expected:
            assert sum(text in warning for warning in warnings) == 1
        assert "types" in rig.differs or len(warnings) == 3

    def test_check_knows_whether_and_by_what_it_is_guarded(self, rig, world):
        gate = world.open()
        driver = rig.build(gate, specs={**SPECS, "sned": ToolSpec()})
        said = str(driver.adapter.check(driver.target, gate))
        assert "`sned`, in specs=" in said and "guarded" not in said
        assert "another gate" in str(driver.adapter.check(driver.target, world.open()))
        bare = rig.build(None)
        try:
            assert "not guarded" in str(bare.adapter.check(bare.target, gate))
        except TypeError as error:
            assert "what guard() returned" in str(error)

    def test_a_spec_that_names_no_argument_runs_nothing(self, rig, world):
        # Being optional, it would pass for absent, and the real argument would go unchecked.
        specs = {"read": ToolSpec(reads="pahts?")}
        try:
            said = rig.build(world.open(), specs=specs).run(("read", {"paths": [".env"]})).seen
        except PolicyError as error:
            said = str(error)
        assert world.ran == []
        assert "types" in rig.differs or "no such argument. Did you mean `paths`?" in said

    def test_pause_is_refused_only_where_there_is_none(self, rig, world):
        if rig.pauses:
            assert rig.build(world.open(), pause=True).run(("add", {"amount": 5})).finished
        else:
            with pytest.raises(PolicyError, match="Give the gate an approver"):
                rig.build(world.open(), pause=True)


class Paused:
    @staticmethod
    def paused_by_a_rule(rig, world, **session):
        """Paused under a rule that has since gone, so that the call would now be allowed."""
        gate = world.open(ask=["add"])
        driver = rig.build(gate, pause=True)
        with gate.session(**session):
            driver.run(("add", {"amount": 7000}))
        assert driver.paused == ["c0"]
        gate.reload(Policy(workspace=world.folder))
        return driver

    @staticmethod
    def paused(rig, world, *others, **policy):
        driver = rig.build(world.open(**policy), pause=True)
        script = driver.run(("pay", {"amount": 7000}), *others)
        assert not script.finished and "c0" in driver.paused
        return driver

    def test_3_approved_runs_once(self, rig, world):
        driver = self.paused(rig, world)
        assert world.ran == []
        assert [request.preview for request in world.gate.approvals.pending()] == ["amount: 7000"]
        script = driver.resume({"c0": True})
        assert world.ran == [("pay", 7000)]
        assert script.finished and "7001" in script.seen
        assert [event["outcome"] for event in world.events] == ["pending", "approved", "ok"]

    def test_3_denied_runs_nothing_and_stays_denied(self, rig, world):
        driver = self.paused(rig, world)
        assert driver.resume({"c0": False}).finished
        assert world.gate.approvals.pending() == []
        assert [event["outcome"] for event in world.events] == ["pending", "blocked"]
        driver.resume({"c0": True})
        assert world.ran == []

    def test_3_a_late_answer_runs_nothing(self, rig, world, monkeypatch):
        driver = self.paused(rig, world)
        later = SimpleNamespace(time=lambda: time.time() + 10**7, monotonic=time.monotonic)
        monkeypatch.setattr("agentguard.approval.request_records.time", later)
        driver.resume({"c0": True})
        assert world.ran == []

    def test_3_what_is_denied_is_not_asked_about(self, rig, world):
        driver = rig.build(world.open(), pause=True)
        script = driver.run(("wipe", {}))
        assert script.finished and driver.paused == [] and world.ran == []

    def test_3_a_stop_outweighs_the_approval(self, rig, world):
        driver = self.paused(rig, world)
        world.gate.stop()
        assert "stopped" in driver.resume({"c0": True}).seen
        assert world.ran == []

    def test_a_plan_is_put_to_a_person(self, rig, world):
        asked = []
        gate = world.open(mode="plan", approver=lambda r: asked.append(r) or Answer.ONCE)
        propose = gate.plan_tool(asynchronous=inspect.iscoroutinefunction(rig.tools[0]))
        driver = rig.build(gate, [propose, *rig.tools], pause=True)
        driver.run(("propose_plan", {"steps": [{"tool": "add", "arguments": {"amount": 5}}]}))
        assert len(asked) + len(driver.paused) == 1
        if driver.paused:
            assert gate.current_session.plan == ()
            driver.resume({"c0": True})
        assert [step.tool for step in gate.current_session.plan] == ["add"]

    def test_4_resuming_twice_runs_it_once(self, rig, world):
        driver = self.paused(rig, world)
        driver.resume({"c0": True})
        driver.resume({"c0": True})
        for _ in range(2):
            driver.resume({"c0": True}, amount=9000)
        assert world.ran == [("pay", 7000)]

    @pytest.mark.parametrize("answer", [False, True])
    @pytest.mark.parametrize("change", ["user", "no id", "restart"])
    def test_13_a_paused_call_runs_only_on_its_own_approval(self, rig, world, change, answer):
        first = {"user": "u"} if change == "no id" else {"id": "t", "user": "u"}
        driver = self.paused_by_a_rule(rig, world, **first)
        if change == "restart":
            driver.adapter.guard(driver.target, world.open(), specs=SPECS, pause=True)
        with world.gate.session(**first | ({"user": "manager"} if change == "user" else {})):
            driver.resume({"c0": answer})
        assert world.ran == []

    def test_13_a_refusal_from_another_session_holds_in_the_first(self, rig, world):
        driver = self.paused_by_a_rule(rig, world, id="t", user="u")
        for user, answer in ("manager", False), ("u", True):
            with world.gate.session(id="t", user=user):
                driver.resume({"c0": answer})
        assert world.ran == [] and world.gate.approvals.pending() == []

    def test_13_a_refusal_outweighs_an_approval_in_the_store(self, rig, world):
        driver = self.paused(rig, world)
        world.gate.approvals.answer(world.gate.approvals.pending()[0].id, Answer.ONCE)
        driver.resume({"c0": False})
        driver.resume({"c0": True})
        assert world.ran == []

    @pytest.mark.parametrize(("user", "answer"), [("u", False), ("u", True), ("manager", False)])
    def test_14_a_refusal_in_the_store_keeps_its_name_and_note(self, rig, world, user, answer):
        driver = self.paused_by_a_rule(rig, world, id="t", user="u")
        [request] = world.gate.approvals.pending()
        world.gate.approvals.answer(request.id, Answer("deny", who="maria", note="Use a voucher."))
        with world.gate.session(id="t", user=user):
            script = driver.resume({"c0": answer})
        assert world.ran == [] and "Use a voucher." in script.seen
        assert [
            (event["outcome"], event["user"], event.get("answered_by"))
            for event in world.events.of("decision")
        ] == [("pending", "u", None), ("blocked", "u", "maria")]

    def test_11_a_run_keeps_its_session_over_a_pause(self, rig, world):
        gate = world.open()
        driver = rig.build(gate, pause=True, session=lambda _: gate.session(user="u"))
        driver.run(("pay", {"amount": 7000}))
        driver.resume({"c0": True})
        assert world.ran == [("pay", 7000)]
        assert len({event["session"] for event in world.events}) == 1

    @pytest.mark.parametrize("last", [False, True])
    def test_a_bare_yes_has_no_role_and_leaves_the_request_waiting(self, rig, world, last):
        rule = {"verdict": "ask", "tool": "pay", "approvers": ["manager"]}
        driver = rig.build(world.open(rules=[rule]), pause=True)
        script = driver.run(("pay", {"amount": 7000}))
        if not driver.paused:  # An MCP client is not even asked: the gate's approver is.
            assert rig.pauses == "elicitation" and "approval.no_approver" in script.seen
            return
        for _ in range(2):
            driver.resume({"c0": True})
        [request] = world.gate.approvals.pending()
        assert world.ran == []
        assert world.gate.approvals.answer(request.id, Answer("once", who="m", roles=["manager"]))
        driver.resume({"c0": last})
        assert world.ran == [("pay", 7000)] * last

    def test_a_pause_is_announced_once_and_an_edit_in_the_store_runs(self, rig, world):
        told = []
        gate = Gate(Policy(workspace=world.folder), on_pending=told.append)
        driver = rig.build(gate, pause=True)
        driver.run(("pay", {"amount": 7000}))
        assert gate.approvals.answer(told[0].id, Answer("once", arguments={"amount": "50"}))
        script = driver.resume({"c0": True})
        assert world.ran == [("pay", 50)] and len(told) == 1
        assert "51" in script.seen and "The approver changed" in script.seen

    def test_4_edited_arguments_do_not_run(self, rig, world):
        self.paused(rig, world).resume({"c0": True}, amount=9000)
        assert world.ran == []

    def test_5_of_two_asks_only_the_approved_one_runs(self, rig, world):
        others = ("pay", {"amount": 8000}), ("add", {"amount": 5})
        if "parallel_pause" in rig.differs:
            script = rig.build(world.open(), pause=True).run(("pay", {"amount": 7000}), *others)
            assert script.seen.count("make it alone") == 2
            assert world.ran == [("add", 5, "none")]
            return
        driver = self.paused(rig, world, *others)
        assert sorted(driver.paused) == ["c0", "c1"]
        assert driver.resume({"c0": False, "c1": True}).finished
        assert world.ran == [("add", 5, "none"), ("pay", 8000)]
