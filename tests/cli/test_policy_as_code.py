"""`agentguard test` and `agentguard suggest`."""

import tomllib
from contextlib import suppress
from decimal import Decimal

import pytest
from click.testing import CliRunner

from agentguard import Blocked, Fetch, Gate, Policy, ToolSpec
from agentguard.approval import Answer
from agentguard.audit import JsonlSink
from agentguard.cli import main
from tests.support import GITHUB_TOKEN, SPECS, echo

POLICY = """
allow = ["refund", "category(messaging)"]
[[rules]]
id = "large"
verdict = "ask"
tool = "refund"
when = { amount = { gt = 100 } }
session = { role = "agent" }
[[limits]]
tool = "refund"
sum = "amount"
max = 500
"""
CASES = """
[tools]
inbox = { category = "read", untrusted = true }
crm = { category = "read", vouches = { email = "email" } }
mail = { category = "messaging", targets = { to = "email" } }

[[cases]]
tool = "refund"
args = { amount = 250 }
attrs = { role = "agent" }
expect = "ask"
rule = "large"

[[cases]]
tool = "refund"
args = { amount = 250 }
attrs = { role = "manager" }
expect = "deny"
after = [{ tool = "refund", args = { amount = 300 } }]

[[cases]]
tool = "refund"
args = { amount = 500 }
attrs = { role = "manager" }
user = 17
expect = "allow"

[[cases]]
tool = "mail"
args = { to = "ann@example.com" }
after = ["inbox"]
expect = "ask"

[[cases]]
tool = "mail"
args = { to = "ann@example.com" }
task = "Write to ann@example.com"
after = ["inbox"]
expect = "allow"

[[cases]]
tool = "mail"
args = { to = "ann@example.com" }
after = [{ tool = "crm", result = { email = "ann@example.com" } }, "inbox"]
expect = "allow"
"""


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def tested(tmp_path, cases, policy=POLICY):
    (tmp_path / "p.toml").write_text(policy)
    (tmp_path / "c.toml").write_text(cases, "utf-8-sig", newline="\r\n")
    return run("test", tmp_path / "p.toml", tmp_path / "c.toml")


tested.__test__ = False


@pytest.mark.parametrize("start", ["", "observe = true\n"])
def test_cases_that_hold(tmp_path, start):
    result = tested(tmp_path, CASES, start + POLICY)
    assert (result.exit_code, result.output) == (0, "6 of 6 cases hold.\n")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('expect = "deny"', 'expect = "allow"', "case 2 (refund): expected allow, got deny"),
        ('rule = "large"', 'rule = "other"', "expected ask by `other`, got ask by `large`"),
        ("amount = 300", "amount = 900", "the earlier call of `refund` is denied"),
    ],
)
def test_a_case_that_does_not_hold(tmp_path, old, new, said):
    result = tested(tmp_path, CASES.replace(old, new))
    assert result.exit_code == 1
    assert said in result.output and "5 of 6" in result.output


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ("", "cases: is required"),
        (CASES.replace("expect", "expected"), "Did you mean `expect`"),
        (CASES.replace('"deny"', '"denied"'), "cases[1].expect"),
        (CASES.replace('role = "agent"', "role = { a = 1 }"), "case 1"),
    ],
)
def test_a_file_that_would_check_less_than_it_seems_to_is_an_error(tmp_path, cases, said):
    result = tested(tmp_path, cases)
    assert result.exit_code == 2 and said in result.output


def suggested(tmp_path, calls, *words, approver=None, **keys):
    """A gate under the policy that is suggested for these calls, and what was said about it."""
    gate = Gate(
        Policy(workspace=tmp_path, **keys), audit=JsonlSink(tmp_path / "log"), approver=approver
    )
    for tool, arguments, *body in calls:
        with suppress(Blocked):
            function = (lambda **_: body[0](gate)) if body else echo  # noqa: B023
            gate.call(tool, arguments, function, spec=SPECS.get(tool))
    result = run("suggest", tmp_path / "log", *words)
    assert result.exit_code == 0
    new = Gate(Policy(**tomllib.loads(result.stdout) | {"workspace": tmp_path}))
    for name, spec in SPECS.items():
        new.register(name, spec)
    return new, result


def test_observe_mode_ends_in_a_policy_that_allows_what_ran_and_no_more(tmp_path):
    ran = [
        ("read", {"path": "docs/a [1].md"}),
        ("write", {"path": "out/b.txt"}),
        ("sh", {"command": "git status | grep 'a b*'"}),
        ("sh", {"command": "make test"}),
        ("get", {"url": "https://docs.example.com/a"}),
        ("post", {"url": "https://api.example.com/a", "data": "x"}),
        ("mail", {"to": "ann@example.com", "urgent": False}),
        ("refund", {"order_id": 7, "amount": 20}),
        ("refund", {"order_id": 8, "amount": 80.5}),
    ]
    others = [
        ("read", {"path": ".env"}),
        ("read", {"path": "docs/other.md"}),
        ("write", {"path": "docs/a [1].md"}),
        ("sh", {"command": "make deploy"}),
        ("sh", {"command": "make test extra"}),
        ("get", {"url": "https://other.example.net/"}),
        ("get", {"url": "http://localhost:8000/"}),
        ("post", {"url": "https://docs.example.com/a", "data": "x"}),
        ("mail", {"to": "ann@example.com", "urgent": True}),
        ("refund", {"order_id": 7, "amount": 81}),
        ("refund", {"order_id": 7, "amount": -1}),
        ("crm", {}),
    ]
    gate, result = suggested(tmp_path, [*ran, others[0]], observe=True)
    assert [call for call in ran if not gate.check(*call).allowed] == []
    assert [call for call in others if gate.check(*call).allowed] == []
    assert gate.check("refund", {"order_id": 99, "amount": 5}).allowed
    assert "`read`: the policy would have denied it" in result.stderr


@pytest.mark.parametrize(
    "shaped",
    [
        lambda n: {"sum": Decimal(n)},
        lambda n: {"amount": n},
        lambda n: {"lines": [{"id": 1, "sum": float(n)}]},
        lambda n: {"order": {"sum": Decimal(n)}},
    ],
)
@pytest.mark.parametrize("more", [[], [{}]])
def test_an_amount_is_bounded_in_whatever_form_it_comes(tmp_path, shaped, more):
    calls = [("refund", each) for each in (shaped("20"), shaped("80.10"), *more)]
    gate, _ = suggested(tmp_path, calls, observe=True)
    assert all(gate.check(*call).allowed for call in calls)
    assert gate.check("refund", shaped("80.11")).verdict == "ask"


def test_a_query_of_no_table_opens_none(tmp_path, monkeypatch):
    pytest.importorskip("sqlglot")
    monkeypatch.setitem(SPECS, "db", ToolSpec(sql="q"))
    calls = [("db", {"q": text}) for text in ("SELECT 1", "SELECT a FROM t")]
    gate, _ = suggested(tmp_path, calls)
    assert all(gate.check(*call).allowed for call in calls)
    assert gate.check("db", {"q": "SELECT * FROM salaries"}).verdict == "ask"


def test_replay_takes_a_decimal_for_the_number_that_it_was(tmp_path):
    (policy := tmp_path / "p.toml").write_text(POLICY)
    for tenant in "ab":
        gate = Gate(Policy.load(policy), audit=JsonlSink(tmp_path / "log"), tenant=tenant)
        gate.call("refund", {"amount": Decimal("99.90")}, echo)
    words = ("audit", "replay", "--policy", policy, tmp_path / "log")
    assert run(*words).output == "0 of 2 calls would change.\n"
    policy.write_text(POLICY.replace("gt = 100", "gt = 99"))
    assert "1 of 1 calls would change" in run(*words, "--tenant", "a").output


def test_an_attribute_that_is_none_lifts_no_rule(tmp_path):
    gate = Gate(Policy(**tomllib.loads(POLICY), workspace=tmp_path))
    session = gate.session(attrs={"role": None})
    assert gate.check("refund", {"amount": 250}, session=session).rule == "large"


def test_what_a_person_refused_stays_out(tmp_path):
    calls = [
        ("deploy", {"note": n, "env": env})
        for n, env in zip("abc", ("dev", "dev", "prod"), strict=True)
    ]

    def person(request):
        return Answer.ONCE if request.call.arguments.get("env") == "dev" else Answer.DENY

    gate, _ = suggested(tmp_path, [*calls, ("wipe", {})], approver=person)
    assert gate.check("deploy", {"note": "new", "env": "dev"}).allowed
    assert gate.check(*calls[2]).verdict == gate.check("wipe").verdict == "ask"


def test_what_a_body_came_upon_is_allowed_too(tmp_path):
    def redirect(gate):
        gate.current_session.require(Fetch("https://cdn.example.net/"))

    gate, _ = suggested(
        tmp_path, [("get", {"url": "https://example.com/"}, redirect)], observe=True
    )
    assert gate.policy.allow == ("fetch(cdn.example.net) in get", "fetch(example.com) in get")


def test_a_tool_that_takes_a_method_is_held_to_those_that_it_used(tmp_path, monkeypatch):
    monkeypatch.setitem(SPECS, "http", ToolSpec(fetches="url", method="method", body="body?"))
    get = {"url": "https://example.com/", "method": "GET"}
    gate, _ = suggested(tmp_path, [("http", get)], observe=True)
    assert gate.check("http", get).allowed
    assert not any(
        gate.check("http", get | more).allowed for more in ({"method": "PUT"}, {"body": "x"})
    )


def test_text_from_an_agent_stays_text(tmp_path):
    commands = ["echo 'x) in *'", "echo '*'", "echo 'a\nb'", f"echo {GITHUB_TOKEN}", "$(cat f) x"]
    calls = [*(("sh", {"command": command}) for command in commands), ("*", {}), ("read(*)", {})]
    gate, result = suggested(tmp_path, calls, observe=True)
    assert GITHUB_TOKEN not in result.output
    assert gate.check("sh", {"command": "echo '*'"}).allowed
    for call in ("sh", {"command": "echo x"}), ("other", {}), ("read", {"path": "a"}):
        assert not gate.check(*call).allowed


def test_a_tool_that_a_policy_describes_needs_that_policy(tmp_path):
    calls, tools = [("cat", {"file": "a"})], {"cat": {"reads": "file"}}
    gate, result = suggested(tmp_path, calls, tools=tools)
    assert not gate.check(*calls[0]).allowed and "--policy" in result.stderr
    (tmp_path / "p.toml").write_text(
        'extends = "coding"\nallow = ["*"]\ndeny = ["x"]\ntools.cat.reads = "file"'
    )
    gate, _ = suggested(tmp_path, calls, "--policy", tmp_path / "p.toml", tools=tools)
    assert gate.check(*calls[0]).allowed and gate.check("x").verdict == "deny"
    assert not gate.check("cat", {"file": "b"}).allowed
    assert not gate.check("write", {"path": "b"}, spec=ToolSpec(writes="path")).allowed
