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
    ({"amount": {"gte": 100.01}}, {"amount": Decimal("100.01")}, YES),
    ({"amount": {"gt": 99.99}}, {"amount": Decimal("99.99")}, NO),
    ({"amount": {"in": [19.99]}}, {"amount": Decimal("19.990")}, YES),
    ({"amount": {"not": {"gt": 5}}}, {"amount": 1}, YES),
    ({"amount": {"not": {"gt": 5}}}, {"amount": "1"}, UNSURE),
    ({"amount": {"not": {"not": {"gt": 5}}}}, {}, UNSURE),
    ({"env": {"not": "prod"}}, {"env": None}, UNSURE),
    ({"env": {"not": {"exists": True}}}, {}, YES),
    ({"env": {"any": [{"gt": 1}, "prod"]}}, {"env": "prod"}, YES),
    ({"env": {"any": [{"gt": 1}, "prod"]}}, {"env": "dev"}, UNSURE),
    ({"env": {"not": {"eq_attr": "absent"}}}, {"env": "dev"}, UNSURE),
    ({"to": {"email_domain": "a.example"}}, {"to": "x@b.example"}, NO),
    ({"to": {"email_domain": "a.example"}}, {"to": "x@b.example, y@a.example"}, UNSURE),
    ({"to": {"email_domain": "a.example"}}, {"to": "x@mail.a.example"}, UNSURE),
    ({"flags": {"contains": "\u2013force"}}, {"flags": "--force"}, UNSURE),
    ({"name": "O\u2019Brien"}, {"name": "O\u2019Brien"}, YES),
    ({"text": {"regex": r"^(a|a)+$"}}, {"text": ["a" * 60 + "!"] * 1000}, UNSURE),
    ({"text": {"regex": r"^/u/{i}/(?=x)(x)\1{2}$"}}, {"text": "/u/{i}/xxx"}, YES),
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


OURS = {"to": {"not": {"any": [{"email_domain": "example.com"}, {"eq_attr": "email"}]}}}


@pytest.mark.parametrize(
    ("to", "allowed"),
    [
        ("a@example.com", True),
        ("Ann Lee <A@EXAMPLE.com>, b@example.com", True),
        ("customer@example.net", True),
        (["a@example.com", "customer@example.net"], True),
        (["a@example.com", "x@other.example"], False),
        ("x@other.example, a@example.com", False),
        ("x@other.example; a@example.com", False),
        ("x@other.example a@example.com", False),
        ("a@example.com <x@other.example>", False),
        ('"x@other.example" <a@example.com>', False),
        ('"x@other.example"@example.com', False),
        ("x%other.example@example.com", False),
        ("a@example.com\nBcc: x@other.example", False),
        ("a@example.com.other.example", False),
        ("a@notexample.com", False),
        ("a@ex\u0430mple.com", False),
        ("a@example.com, root", False),
        ("(" * 5000, False),
        ("", False),
        (None, False),
        (7, False),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_only_our_domain_or_the_sessions_own_address(tmp_path, to, allowed):
    rules = [{"verdict": "deny", "tool": "t", "when": OURS}]
    gate = make_gate(tmp_path, allow=["t"], rules=rules)
    with gate.session(attrs={"email": "customer@example.net"}):
        assert gate.check("t", {"to": to}).allowed == allowed


@pytest.mark.parametrize(
    ("attrs", "asks", "allows"),
    [({"role": "agent"}, True, True), ({"role": "boss"}, False, False), ({}, True, False)],
)
def test_a_rule_tests_the_sessions_attributes(tmp_path, attrs, asks, allows):
    rules = [
        {"verdict": "ask", "tool": "crm", "session": {"role": "agent"}},
        {"verdict": "allow", "tool": "t", "session": {"role": "agent"}},
        {"verdict": "deny", "action": "read(hr/**)", "session": {"role": "agent"}},
    ]
    gate = make_gate(tmp_path, rules=rules)
    with gate.session(attrs=attrs):
        assert (gate.check("crm").verdict == "ask") == asks
        assert gate.check("t").allowed == allows
        assert gate.check("read", {"path": "hr/a"}).allowed != asks


@pytest.mark.parametrize(
    ("keys", "tool", "arguments"),
    [
        ({"deny": ["shell(git push \u2013force *)"]}, "sh", {"command": "git push --force"}),
        ({"deny": ["shell(ls \u2013la \u2014color)"]}, "sh", {"command": "ls -la --color"}),
        ({"deny": ["shell(git\u00a0log\u200b *)"]}, "sh", {"command": "git log"}),
        ({"deny": ["shell(echo \u201ca b\u201d)"]}, "sh", {"command": "echo 'a b'"}),
        ({"deny": ["shell(echo don\u2019t)"]}, "sh", {"command": "echo don\u2019t"}),
        ({"deny": ["read(pay\u2013roll/**)"]}, "read", {"path": "pay-roll/a"}),
        ({"deny": ["read(pay\u2013roll/**)"]}, "read", {"path": "pay\u2013roll/a"}),
        ({"deny": ["crm\u200b"]}, "crm", {}),
        ({"paths": {"deny": ["\u200bhr/**"]}}, "read", {"path": "hr/a"}),
        ({"paths": {"read_only": ["a\u2011b"]}}, "write", {"path": "a-b"}),
        ({"network": {"deny": ["a\u2013b.example"]}}, "get", {"url": "https://a-b.example"}),
    ],
)
def test_a_pasted_denial_holds(tmp_path, keys, tool, arguments):
    assert make_gate(tmp_path).check(tool, arguments).verdict != "deny"
    assert make_gate(tmp_path, **keys).check(tool, arguments).verdict == "deny"


@pytest.mark.parametrize(
    "keys",
    [
        {"rules": [{"verdict": "deny", "tool": "t", "when": {"a": {word: "x"}}}]}
        for word in ("not_ends_with", "neq", "nin", "ends_not_with")
    ]
    + [{"tools": {"t": {"trusted": True}}}, {"disallow": []}, {"mode": "deny_all"}]
    + [{"mode": "allow_none"}, {"paths": {"unsafe_enable": True}}, {"paths": {"read_write": []}}],
)
def test_no_suggestion_is_the_opposite(tmp_path, keys):
    with pytest.raises(PolicyError) as caught:
        make_gate(tmp_path, **keys)
    opposites = [
        "ends_with",
        "eq",
        "in",
        "untrusted",
        "allow",
        "allow_all",
        "unsafe_disable",
        "read_only",
    ]
    assert not any(f"Did you mean `{word}`" in str(caught.value) for word in opposites)


@pytest.mark.parametrize("text", ["", "# hosts\n", "version = 1\n"])
def test_an_emptied_include_is_an_error(tmp_path, text):
    (tmp_path / "hosts.toml").write_text(text)
    with pytest.raises(PolicyError, match="neither `allow` nor `deny`"):
        make_gate(tmp_path, network={"include": [str(tmp_path / "hosts.toml")]})
