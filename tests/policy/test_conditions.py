from datetime import date
from decimal import Decimal

import pytest

from agentguard import PolicyError
from tests.support import make_gate

YES, NO, UNSURE = "holds", "does not hold", "cannot be evaluated"

CASES = [
    ({"amount": {"gt": 100}}, {"amount": 250}, YES),
    ({"amount": {"gt": 100}}, {"amount": Decimal("100.01")}, YES),
    ({"amount": {"gt": 100}}, {"amount": 100}, NO),
    ({"amount": {"gt": 100}}, {"amount": "250"}, UNSURE),
    ({"amount": {"gt": 100}}, {"amount": float("nan")}, UNSURE),
    ({"amount": {"gt": 100}}, {"amount": None}, UNSURE),
    ({"amount": {"gt": 100}}, {"amount": True}, UNSURE),
    ({"amount": {"gt": 100}}, {}, UNSURE),
    ({"amount": {"gt": 100, "exists": True}}, {}, NO),
    ({"amount": {"gte": 1, "lte": 5}}, {"amount": 5}, YES),
    ({"day": {"starts_with": "2027"}}, {"day": date(2026, 3, 1)}, NO),
    ({"force": True}, {"force": True}, YES),
    ({"force": True}, {"force": "true"}, UNSURE),
    ({"force": True}, {"force": None}, NO),
    ({"env": {"in": ["prod", "live"]}}, {"env": "dev"}, NO),
    ({"env": {"not_in": ["dev"]}}, {"env": "prod"}, YES),
    ({"env": {"ne": "prod"}}, {"env": None}, UNSURE),
    ({"env": {"not_in": ["prod"]}}, {"env": []}, UNSURE),
    ({"env": "prod"}, {"env": "{{secret:e}}"}, UNSURE),
    ({"env": {"ne": "dev"}}, {"env": {"name": "dev"}}, UNSURE),
    ({"to": {"ends_with": "@a.example"}}, {"to": ["x@a.example", "y@a.example"]}, YES),
    ({"to": {"glob": "*@a.example"}}, {"to": "x@b.example"}, NO),
    ({"sql": {"regex": r"(?i)\bdrop\b"}}, {"sql": "select 1;\nDROP table t"}, YES),
    ({"order.total": {"lt": 5}}, {"order": {"total": 1}}, YES),
    ({"order.total": {"lt": 5}}, {"order": '{"total": 1}'}, UNSURE),
    ({"a": 1, "b": {"gt": 1}}, {"a": 2}, NO),
]


@pytest.mark.parametrize(("when", "arguments", "result"), CASES)
def test_what_cannot_be_evaluated_never_gets_through(tmp_path, when, arguments, result):
    def verdict(rule, **keys):
        gate = make_gate(tmp_path, rules=[{"verdict": rule, "tool": "t", "when": when}], **keys)
        return gate.check("t", arguments).verdict

    assert verdict("deny", mode="allow_all") == ("allow" if result == NO else "deny")
    assert verdict("ask", mode="allow_all") == ("allow" if result == NO else "ask")
    assert verdict("allow") == ("allow" if result == YES else "ask")


def test_one_item_of_a_list_is_enough_to_deny_and_not_to_allow(tmp_path):
    rule = {"tool": "t", "when": {"to": {"ends_with": "@a.example"}}}
    mixed = {"to": ["x@a.example", "y@b.example"]}
    assert (
        make_gate(tmp_path, rules=[rule | {"verdict": "deny"}]).check("t", mixed).verdict == "deny"
    )
    assert (
        make_gate(tmp_path, rules=[rule | {"verdict": "allow"}]).check("t", mixed).verdict == "ask"
    )


def test_a_declared_path_is_compared_as_resolved(tmp_path):
    for pattern in ("docs/*", f"{tmp_path.resolve()}/docs/*"):
        rule = {"verdict": "deny", "tool": "read", "when": {"path": {"glob": pattern}}, "id": "d"}
        gate = make_gate(tmp_path, rules=[rule])
        assert gate.check("read", {"path": "./src/../docs/a"}).rule == "d"
        assert gate.check("read", {"path": "docs/../a"}).allowed


def test_a_long_rule_gives_its_reason_and_is_held_to_its_examples(tmp_path):
    rule = {"verdict": "deny", "action": "shell(git push *)", "reason": "Open a pull request."}
    gate = make_gate(
        tmp_path, rules=[rule | {"matches": ["git push"], "spares": ["git stash push"]}]
    )
    assert gate.check("sh", {"command": "git push"}).reason == "Open a pull request."
    with pytest.raises(PolicyError, match=r"rules\[0\].*does not match 'git pull'"):
        make_gate(tmp_path, rules=[rule | {"matches": ["git pull"]}])
    with pytest.raises(PolicyError, match="listed under `spares`"):
        make_gate(
            tmp_path,
            rules=[{"verdict": "ask", "tool": "t", "when": {"n": 1}, "spares": [{"n": 1}]}],
        )
