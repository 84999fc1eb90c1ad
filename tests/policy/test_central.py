import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentguard import Policy, PolicyError
from agentguard.approval import Answer
from tests.support import Person, blocked, echo, make_gate, never

RANK = {"allow": 0, "ask": 1, "deny": 2}
RULES = [
    "read",
    "write",
    "sh",
    "*",
    "other",
    "read(*.txt)",
    "write(docs/**)",
    "shell(make *)",
    "fetch(a.example)",
    "category(messaging)",
    "category(payment)",
]
CALLS = [
    *(
        (tool, {"path": path})
        for tool in ("read", "write")
        for path in ("a.txt", "docs/b", ".env", "../out")
    ),
    *(
        (tool, {"command": line})
        for tool in ("sh", "jail")
        for line in ("ls", "make", "cat ../out")
    ),
    *(
        ("get", {"url": url})
        for url in ("https://a.example", "https://b.example", "http://localhost")
    ),
    *((tool, {"path": ".env"}) for tool in ("mail", "pay", "other")),
]


def some(*values):
    return st.lists(st.sampled_from(values), max_size=3, unique=True)


def table(**keys):
    return st.fixed_dictionaries({}, optional=keys)


VERDICTS = st.sampled_from(list(RANK))
SPEC = table(
    verdict=VERDICTS,
    category=st.sampled_from(["read", "payment"]),
    confined=st.booleans(),
    reads=st.just("path?"),
)
KEYS = {
    "mode": st.sampled_from(["ask", "auto", "plan", "always_ask", "allow_all"]),
    "auto_approve": some("read_only_commands", "workspace_writes", "confined_commands"),
    "allow": some(*RULES),
    "ask": some(*RULES),
    "deny": some(*RULES),
    "enabled": st.booleans(),
    "expires": st.sampled_from(["2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"]),
    "paths": table(
        deny=some("docs/"),
        exceptions=some(".env", "docs/"),
        roots=some("/"),
        unsafe_disable=st.booleans(),
    ),
    "network": table(
        allow=some("a.example", "b.example"),
        deny=some("a.example"),
        unknown=VERDICTS,
        loopback=st.booleans(),
    ),
    "categories": table(shell=VERDICTS, payment=VERDICTS, messaging=VERDICTS, read=VERDICTS),
    "tools": table(other=SPEC, sh=SPEC, mail=SPEC, pay=SPEC),
}


@settings(max_examples=120)
@given(central=table(**KEYS), local=table(observe=st.booleans(), **KEYS))
def test_no_local_policy_loosens_the_central_one(tmp_path_factory, central, local):
    folder = tmp_path_factory.getbasetemp()
    alone = make_gate(folder, **central)
    both = make_gate(folder, central=Policy(**central, workspace=folder), **local)
    for call in CALLS:
        floor, decision = alone.check(*call), both.check(*call)
        assert RANK[decision.verdict] >= RANK[floor.verdict]
        # A local description of a tool can show the central rules more than they saw alone.
        if not local.get("tools"):
            assert decision.layer == (
                "central" if decision.verdict == floor.verdict != "allow" else "local"
            )
        if not floor.allowed:
            with pytest.raises(PermissionError):
                both.call(*call, never)


def test_locked_settings_keep_the_central_value(tmp_path):
    central = Policy(locked=["approval.timeout", "categories.shell"], approval={"timeout": 5})
    local = {
        "approval": {"timeout": 500, "pause_timeout": 9},
        "categories": {"shell": "allow", "x": "deny"},
    }
    policy = make_gate(tmp_path, central=central, **local).policy
    assert (policy.approval.timeout, policy.approval.pause_timeout) == (5, 9)
    assert policy.categories == {"x": "deny"}


def test_what_enforces_outside_a_decision_holds_both_layers(tmp_path):
    central = Policy(deny=["read(hr/)"], paths={"deny": ["keys/"]}, network={"deny": ["a.example"]})
    loose = {"exceptions": ["keys/"], "roots": ["/"], "unsafe_disable": True}
    gate = make_gate(
        tmp_path, central=central, paths=loose, network={"unknown": "allow"}, observe=True
    )
    assert not any(gate.paths.check(path, "read").allowed for path in ("hr/a", "keys/a", "../x"))
    assert gate.hosts.check("https://a.example").verdict == "deny"


def test_a_central_workspace_bounds_the_local_one(tmp_path):
    (tmp_path / "in").mkdir()
    assert make_gate(tmp_path / "in", central=Policy(workspace=tmp_path)).check("crm").allowed
    with pytest.raises(PolicyError, match="central"):
        make_gate(tmp_path, central=Policy(workspace=tmp_path / "in"))


def test_it_comes_from_the_environment_is_protected_and_reloads(tmp_path, monkeypatch):
    file = tmp_path / "central.toml"
    file.write_text("[budgets]\nmail = 1")
    monkeypatch.setenv("AGENTGUARD_CENTRAL_POLICY", str(file))
    person = Person(Answer.ONCE)
    gate = make_gate(tmp_path, approver=person, mode="allow_all", budgets={"mail": 9})
    assert gate.call("mail", {}, echo) == {} and len(person.asked) == 1
    with blocked("budget:mail"):
        gate.call("mail", {}, never)
    assert gate.check("write", {"path": "central.toml"}).verdict == "deny"
    file.write_text("enabled = false")
    gate.reload()
    assert gate.check("crm").rule == "policy.disabled"


def test_central_patterns_start_at_the_central_workspace(tmp_path):
    (tmp_path / "db" / "migrations").mkdir(parents=True)
    central = Policy(workspace=tmp_path, mode="allow_all", deny=["write(db/migrations/**)"])
    gate = make_gate(tmp_path / "db", central=central, mode="allow_all")
    assert gate.check("write", {"path": "migrations/1.sql"}).layer == "central"
    assert gate.check("sh", {"command": "touch migrations/*"}).verdict == "deny"
    assert not gate.paths.check("migrations/1.sql", "write").allowed
    assert gate.call("write", {"path": "a"}, echo) == {"path": f"{gate.paths.root}/a"}


def test_central_rules_judge_what_a_local_description_shows_and_changes(tmp_path):
    central = Policy(mode="allow_all", ask=["shell(git push *)"])
    tools = {"bash": {"runs": "command"}, "sh": {"reads": "command"}}
    gate = make_gate(tmp_path, central=central, mode="allow_all", tools=tools)
    assert gate.check("bash", {"command": "git push"}).verdict == "ask"
    assert gate.check("bash", {"command": "git status"}).allowed
    assert gate.check("sh", {"command": "echo 'a/../;git push;#'"}).verdict == "ask"


def test_a_tool_that_only_the_local_policy_describes_is_never_granted_whole(tmp_path):
    tools = {"bash": {"runs": "command"}}
    gate = make_gate(tmp_path, central=Policy(), approver=Person(Answer.ALWAYS), tools=tools)
    gate.call("bash", {"command": "ls"}, echo)
    assert gate.grants.list() == []


def test_addresses_and_confinement_are_not_opened_locally(tmp_path):
    local = {"network": {"allow": ["10.0.0.0/8"]}, "confine": {"readable": ["/"]}}
    gate = make_gate(tmp_path, central=Policy.preset("coding"), **local)
    assert not gate.hosts.check_address("a.example", "10.0.0.5", 443).allowed
    assert not gate.hosts.check("http://10.0.0.5/").allowed and gate.policy.confine.readable == ()


def test_secrets_of_both_layers_can_be_used(tmp_path):
    secret = {"source": "session", "tools": "crm"}
    gate = make_gate(tmp_path, central=Policy(secrets={"a": secret}), secrets={"b": secret})
    assert gate.check("crm", {"logins": ["{{secret:a}}", "{{secret:b}}"]}).allowed
