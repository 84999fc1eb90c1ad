"""The decision order, a row for each step and for each thing that must not get past it."""

import os

import pytest

from agentguard import Finding, Policy, ToolSpec
from tests.support import make_gate

AUTO = {"extends": "coding"}
ALL = {"mode": "allow_all"}
DOCS = "https://docs.good.example/"


def sh(command):
    return "sh", {"command": command}


def jail(command):
    return "jail", {"command": command}


def read(path):
    return "read", {"path": path}


def write(path):
    return "write", {"path": path}


def get(url):
    return "get", {"url": url}


CASES = [
    # By category.
    ({}, read("a.txt"), "allow", "category.read"),
    ({}, write("a.txt"), "ask", "category.file_write"),
    ({}, sh("ls"), "ask", "category.shell"),
    ({}, ("mystery", {}), "ask", "tool.undeclared"),
    ({}, ("mail", {}), "ask", "category.messaging"),
    ({}, ("pay", {}), "deny", "category.payment"),
    ({}, get(DOCS), "ask", "host.unknown"),
    ({"network": {"allow": ["good.example"]}}, get(DOCS), "allow", "category.fetch"),
    (
        {"network": {"allow": ["good.example"]}},
        ("post", {"url": DOCS, "data": "x"}),
        "ask",
        "category.network_write",
    ),
    ({"categories": {"read": "ask"}}, read("a.txt"), "ask", "category.read"),
    ({"categories": {"payment": "ask"}}, ("pay", {}), "ask", "category.payment"),
    # Nothing overrides a boundary.
    (ALL | {"allow": ["read(.env)", "read"]}, read(".env"), "deny", "path.protected"),
    (ALL | {"allow": ["read(//**)"]}, read("../x"), "deny", "path.outside"),
    (ALL | {"allow": ["category(payment)", "pay"]}, ("pay", {}), "deny", "category.payment"),
    (ALL | {"allow": ["sh"], "deny": ["s*"]}, sh("ls"), "deny", "deny:s*"),
    (ALL | {"network": {"deny": ["good.example"]}}, get(DOCS), "deny", "host.denied"),
    (
        {"allow": ["fetch(good.example)"], "network": {"unknown": "deny"}},
        get(DOCS),
        "deny",
        "host.unknown",
    ),
    (
        ALL | {"deny": ["fetch(good.example)"]},
        sh(f"curl {DOCS}"),
        "deny",
        "deny:fetch(good.example)",
    ),
    (ALL | {"tools": {"read": {"verdict": "deny"}}}, read("a.txt"), "deny", "tool.deny"),
    (ALL | {"enabled": False}, read("a.txt"), "deny", "policy.disabled"),
    (ALL | {"expires": "2020-01-01T00:00:00Z"}, read("a.txt"), "deny", "policy.expired"),
    (ALL, sh("cat .env"), "deny", "path.protected"),
    (ALL, sh("rm -rf /"), "deny", None),
    (ALL | {"deny": ["write(docs/**)"]}, sh("rm -r docs"), "deny", None),
    (ALL | {"deny": ["read(docs/)"]}, read("link/a.md"), "deny", "deny:read(docs/)"),
    (
        ALL | {"agents": {"*": {"deny": ["write(docs/*.md)"]}}},
        sh("mv docs old"),
        "deny",
        "deny:write(docs/*.md)",
    ),
    (ALL | {"deny": ["read(docs/**)"]}, sh("grep -r x docs"), "deny", "deny:read(docs/**)"),
    (ALL | {"paths": {"deny": ["docs/**"]}}, sh("grep -r x docs"), "deny", None),
    (ALL | {"tools": {"p*": {"category": "read"}}}, ("pay", {}), "deny", "category.payment"),
    (
        {"network": {"unknown": "allow"}, "tools": {"post": {"body": "no?"}}},
        ("post", {"url": DOCS, "data": "x"}),
        "ask",
        None,
    ),
    (ALL | {"deny": ["shell(git push*)"]}, sh("git push origin main"), "deny", None),
    # Questions that nothing silences.
    (ALL | {"ask": ["write(*.md)"]}, sh("rm -r docs"), "ask", "ask:write(*.md)"),
    (ALL | {"ask": ["write(*.md)"]}, sh("rm -r src"), "allow", None),
    ({"mode": "always_ask", "allow": ["read"]}, read("a.txt"), "ask", "mode.always_ask"),
    (ALL | {"ask": ["read(*.txt)"], "allow": ["read"]}, read("a.txt"), "ask", "ask:read(*.txt)"),
    (ALL | {"tools": {"read": {"verdict": "ask"}}}, read("a.txt"), "ask", "tool.ask"),
    (
        ALL | {"deny": ["shell(git push *)"]},
        sh("git $VERB origin"),
        "ask",
        "deny:shell(git push *)",
    ),
    # Allow rules.
    ({"allow": ["write(docs/**)"]}, write("docs/new.md"), "allow", "allow:write(docs/**)"),
    ({"allow": ["write(docs/**)"]}, write("docs/../a.txt"), "ask", "category.file_write"),
    ({"allow": ["write(docs/**)"]}, write("docs/out/x"), "ask", "category.file_write"),
    ({"allow": ["myst*"]}, ("mystery", {}), "allow", "allow:myst*"),
    ({"allow": ["shell(pytest *)"]}, sh("pytest"), "allow", "allow:shell(pytest *)"),
    ({"allow": ["shell(pytest *)"]}, sh("pytest; make"), "ask", "category.shell"),
    ({"allow": ["shell(pytest *)"]}, sh("./pytest"), "ask", "category.shell"),
    ({"allow": ["shell(pytest *)"]}, sh("sudo pytest"), "ask", None),
    ({"allow": ["shell(cat *)"]}, sh("cat a.txt > out"), "ask", "category.file_write"),
    ({"allow": ["shell(cat *)"]}, sh("cat ../x"), "ask", "path.outside"),
    ({"allow": ["shell(cat *)", "read(../x)"]}, sh("cat ../x"), "allow", None),
    ({"allow": ["shell(cat *)", "read(*.txt)"]}, sh("cat ../x.txt"), "ask", "path.outside"),
    (
        ALL | {"deny": ["shell(git push --force *)"]},
        sh("sudo /usr/bin/git push origin --force"),
        "deny",
        "deny:shell(git push --force *)",
    ),
    ({"allow": ["fetch(good.example)"]}, ("post", {"url": DOCS, "data": "x"}), "allow", None),
    ({"allow": ["write(*) in other"]}, write("a.txt"), "ask", "category.file_write"),
    (ALL, get(DOCS), "allow", "mode.allow_all"),
    # Sensitive categories must be named.
    (ALL | {"allow": ["mail", "category(*)"]}, ("mail", {}), "ask", "category.messaging"),
    ({"tools": {"mail": {"verdict": "allow"}}}, ("mail", {}), "ask", "category.messaging"),
    ({"allow": ["category(messaging)"]}, ("mail", {}), "allow", None),
    ({"categories": {"messaging": "allow"}}, ("mail", {}), "allow", None),
    ({"allow": ["shell(pip *)"]}, sh("pip install six"), "ask", "category.software_install"),
    # A tool set to allow, and auto_approve, come after waivable findings.
    ({"tools": {"get": {"verdict": "allow"}}}, get(DOCS), "ask", "host.unknown"),
    ({"tools": {"write": {"verdict": "allow"}}}, write("a.txt"), "allow", "tool.allow"),
    ({"tools": {"sh": {"verdict": "allow"}}}, sh("echo 'open"), "ask", None),
    (AUTO, sh("ls -la | wc -l"), "allow", "auto.read_only_commands"),
    (AUTO, sh("echo hi > out.txt"), "allow", "auto.workspace_writes"),
    (AUTO, sh("cat ../x"), "ask", "path.outside"),
    (AUTO, sh('cat "$FILE"'), "ask", "path.unknown"),
    (AUTO | {"paths": {"outside": "deny"}}, sh("cat ../x"), "deny", "path.outside"),
    (AUTO, sh("python x.py"), "ask", "category.shell"),
    (AUTO, write("a.txt"), "allow", "auto.workspace_writes"),
    (AUTO | {"paths": {"unsafe_disable": True}}, write("../x"), "ask", "category.file_write"),
    (AUTO | {"mode": "ask"}, write("a.txt"), "ask", "category.file_write"),
    (AUTO, ("write", {"path": "a.txt", "text": "key = [REDACTED:secret]"}), "ask", "secret.marker"),
    # Confinement.
    (AUTO, jail("python x.py"), "allow", "auto.confined_commands"),
    (AUTO, jail('python x.py > "$OUT"'), "allow", "auto.confined_commands"),
    (AUTO, jail("python x.py > /tmp/out"), "allow", "auto.confined_commands"),
    (AUTO | {"deny": ["read(docs/)"]}, jail('cat "$FILE"'), "allow", None),
    (AUTO, jail("cat /usr/include/stdio.h"), "allow", None),
    (AUTO, jail("sort a.txt > /tmp/a && mv /tmp/a a.txt"), "allow", None),
    (AUTO, jail("mv docs /tmp/backup"), "ask", "confine.lost"),
    (AUTO, jail("mv -t /tmp docs"), "ask", "confine.lost"),
    (AUTO, jail("mv a.txt $TMPDIR/"), "ask", "confine.lost"),
    (AUTO, jail('mv a.txt "$(mktemp -d)"'), "ask", "confine.lost"),
    (AUTO, jail('mv -t "$D" a.txt'), "ask", "confine.lost"),
    (AUTO, jail('mv "$F" docs/'), "allow", None),
    (AUTO, jail('mv /tmp/a "$F"'), "allow", None),
    (AUTO, jail('mv a.txt b.txt; python x.py > "$OUT" 2> /tmp/log'), "allow", None),
    (AUTO, jail("curl -d a=1 http://localhost:3000/"), "allow", None),
    (AUTO, sh("curl -d a=1 http://localhost:3000/"), "ask", None),
    (AUTO, jail("git checkout docs"), "ask", "category.shell"),
    (AUTO, jail("git checkout main"), "allow", None),
    (AUTO, jail("cat .env"), "deny", "path.protected"),
    (AUTO, jail("git reset --hard"), "ask", "category.shell"),
    (AUTO, jail("git checkout -- a.txt"), "ask", "category.shell"),
    (AUTO, jail("rm -r docs"), "ask", "category.shell"),
    (AUTO, jail("pip install six"), "ask", "category.software_install"),
    (AUTO, jail("$PROGRAM"), "ask", None),
    (
        AUTO | {"ask": ["shell(git commit *)"]},
        jail("git commit -m x"),
        "ask",
        "ask:shell(git commit *)",
    ),
    ({"mode": "auto", "auto_approve": ["read_only_commands"]}, jail("python x.py"), "ask", None),
    # Presets.
    ({"extends": "research"}, get(DOCS), "allow", "category.fetch"),
    ({"extends": "research"}, sh("ls"), "deny", "category.shell"),
    ({"extends": "research"}, write("a.txt"), "allow", "auto.workspace_writes"),
    ({"extends": "read_only"}, sh("ls"), "allow", "auto.read_only_commands"),
    ({"extends": "read_only"}, write("a.txt"), "deny", "category.file_write"),
    # A read-only integration.
    (ALL | {"integrations": {"i": {"tools": "*", "read_only": True}}}, sh("ls"), "allow", None),
    (
        ALL | {"integrations": {"i": {"tools": "*", "read_only": True}}},
        sh("ls > x"),
        "deny",
        "integration.read_only",
    ),
    (
        ALL | {"integrations": {"i": {"tools": "gh_*", "read_only": True}}},
        ("gh_merge", {}),
        "deny",
        "integration.read_only",
    ),
    (
        ALL | {"integrations": {"i": {"tools": "gh_*", "read_only": True, "readers": "gh_get*"}}},
        ("gh_get", {}),
        "allow",
        None,
    ),
    # Arguments that are not what they were declared to be.
    (ALL, read(5), "deny", "argument.invalid"),
    (ALL, read(None), "deny", "argument.invalid"),
    (ALL, read(b"a.txt"), "deny", "argument.invalid"),
    (ALL, read(["a.txt", {"path": ".env"}]), "deny", "argument.invalid"),
    (ALL, ("read", {}), "deny", "argument.invalid"),
    (ALL, sh(["rm", "-rf", "/"]), "deny", "argument.invalid"),
    (ALL, read(["a.txt", ".env"]), "deny", "path.protected"),
]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("order") / "work"
    (root / "docs").mkdir(parents=True)
    (root / "src").mkdir()
    for name in ("a.txt", ".env", "docs/a.md"):
        (root / name).write_text("x")
    os.symlink("docs", root / "link")
    os.symlink("../src", root / "docs" / "out")
    return root


@pytest.mark.parametrize(("keys", "call", "verdict", "rule"), CASES)
def test_verdict(workspace, keys, call, verdict, rule):
    gate = make_gate(workspace, **keys)
    decision = gate.check(*call)
    assert (decision.verdict, decision.rule) == (verdict, rule or decision.rule), decision.reason
    assert decision.rule != "guard.error"
    assert gate.events == []


@pytest.mark.parametrize(
    ("finding", "verdict"),
    [
        (Finding("ask", "hm", "own", waivable=True), "allow"),
        (Finding("ask", "hm", "own"), "ask"),
        (Finding("deny", "no", "own", waivable=True), "deny"),
    ],
)
def test_only_a_waivable_ask_gives_way_to_a_rule(workspace, finding, verdict):
    class Own:
        def judge(self, action, context):
            return finding

    gate = make_gate(workspace, guards=[Own()], allow=["read", "sh"])
    assert gate.check(*read("a.txt")).verdict == gate.check(*sh("ls")).verdict == verdict


def test_a_guard_sees_checked_and_inferred_actions_through_a_read_only_view(workspace):
    seen = []

    class Own:
        def judge(self, action, context):
            seen.append(
                (type(action).__name__, getattr(action, "path", None), context.session.agent)
            )
            with pytest.raises(TypeError):
                context.call.arguments["path"] = ".env"

    gate = make_gate(workspace, guards=[Own()])
    with gate.session(agent="helper"):
        assert gate.check(*read("link/a.md")).allowed
        gate.check(*sh("ls > out"))
    assert seen[0] == ("Read", str(workspace.resolve() / "docs" / "a.md"), "helper")
    assert "Write" in [kind for kind, _, _ in seen]


def test_the_policy_adds_to_a_spec_but_cannot_hide_an_argument_or_lift_a_denial(workspace):
    gate = make_gate(workspace, tools={"copy": {"reads": "other", "verdict": "allow"}})
    gate.register("copy", ToolSpec(reads="source"))
    assert gate.check("copy", {"source": ".env", "other": "a.txt"}).verdict == "deny"
    assert gate.check("copy", {"source": "a.txt", "other": ".env"}).verdict == "deny"
    gate.register("copy", ToolSpec(verdict="deny"))
    assert gate.check("copy", {"other": "a.txt"}).rule == "tool.deny"


def test_a_preset_takes_changes(workspace):
    policy = Policy.preset("research", workspace=workspace, network={"deny": ["bad.example"]})
    assert (policy.mode, policy.network.unknown, policy.network.deny) == (
        "auto",
        "allow",
        ("bad.example",),
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (sh("ls --frobnicate"), "the flag `--frobnicate`"),
        (sh("npm install left-pad"), "category(software_install)"),
        (sh("curl https://new.example/"), "`new.example` is not on the allow list"),
        (sh("make && rm -r docs"), "discards work"),
        (("refund", {"amount": 250}), "amount gt 100"),
    ],
)
def test_the_reason_is_the_most_telling_one(workspace, call, words):
    rule = {"verdict": "deny", "tool": "refund", "when": {"amount": {"gt": 100}}}
    assert words in make_gate(workspace, rules=[rule], **AUTO).check(*call).reason
