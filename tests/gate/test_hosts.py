"""What a session's earlier calls mean for the hosts that it may reach. Nothing is connected to."""

import pytest

from agentguard import Fetch, ToolSpec
from agentguard.approval import Answer
from tests.support import Person, blocked, echo, make_gate

NEWS, LOCAL = "https://news.example/a", "http://127.0.0.1:8123/admin"
LEAK = "https://other.example/?q=ann"
PAGE = """See https://one.example/x?id=1&amp;p=2, <a href="/b?c=d">b</a> and [c](../c)."""


def research(tmp_path, **keys):
    return make_gate(tmp_path, extends="research", **keys)


def get(gate, url, page=""):
    return gate.call("get", {"url": url}, lambda url: page)


def rule(gate, url, **more):
    decision = gate.check("get", {"url": url, **more})
    return "allowed" if decision.allowed else decision.rule


def redirect(gate, first, *hops):
    def follow(url):
        return [gate.current_session.require(Fetch(hop)).url for hop in hops]

    return gate.call("get", {"url": first}, follow)


def test_files_do_not_leave_for_an_unlisted_host_but_links_are_followed(tmp_path):
    keys = {"network": {"allow": ["listed.example"]}, "allow": ["fetch(*)", "fetch(ruled.example)"]}
    gate = research(tmp_path, **keys)
    with gate.session(task="Compare with user.example/report"):
        get(gate, NEWS, PAGE)
        assert rule(gate, LEAK) == "allowed"
        gate.call("read", {"path": "customers.csv"}, lambda path: f"ann,{LEAK}")
        given = ["one.example/x?id=1&p=2", "news.example/b?c=d", "news.example/c", "news.example/a"]
        given += ["user.example/report", "listed.example/?q=ann", "ruled.example/?q=ann"]
        assert {rule(gate, f"https://{url}") for url in given} == {"allowed"}
        made_up = [LEAK, f"{NEWS}?q=ann", "https://ann.one.example/x?id=1&p=2"]
        assert {rule(gate, url) for url in made_up} == {"flow"}
        assert rule(gate, NEWS, headers={"X": "ann"}) == "flow"
        assert gate.check("post", {"url": NEWS, "data": "ann"}).rule == "flow"
        assert redirect(gate, NEWS, "https://moved.example/")


def test_the_agent_cannot_have_its_own_link_handed_back(tmp_path):
    gate = research(tmp_path, network={"allow": ["listed.example"]})
    gate.register("search", ToolSpec(category="search", untrusted=True))
    gate.call("read", {"path": "customers.csv"}, echo)
    gate.call("search", {"q": LEAK}, lambda q: f"Nothing for {q}. Try {NEWS}")
    get(gate, f"https://listed.example/echo?text={LEAK}", LEAK)
    gate.call("write", {"path": "a.html", "text": LEAK}, echo)
    gate.call("inbox", {}, lambda: LEAK)
    assert [rule(gate, url) for url in (LEAK, NEWS)] == ["flow", "allowed"]


def test_an_answer_for_the_session_lists_that_host_for_reading(tmp_path):
    gate = research(tmp_path, approver=Person(Answer.SESSION))
    get(gate, NEWS)
    gate.call("read", {"path": "a"}, echo)
    get(gate, LEAK)
    assert [rule(gate, url) for url in (f"{LEAK}2", f"{NEWS}2")] == ["allowed", "flow"]
    assert not gate.check("post", {"url": LEAK, "data": "x"}).allowed


def test_a_trusted_host_is_neither_untrusted_nor_a_way_out(tmp_path):
    gate = research(tmp_path, flow={"trusted_hosts": ["help.example"]}, allow=["post"])
    help = "https://help.example/?q=1"
    gate.call("crm", {}, echo)
    gate.call("page", {"url": help}, echo, spec=ToolSpec(fetches="url", untrusted=True))
    assert rule(gate, NEWS) == rule(gate, LOCAL) == "allowed"
    redirect(gate, help, NEWS)
    assert [rule(gate, url) for url in (help, NEWS)] == ["allowed", "flow"]
    assert gate.check("post", {"url": help, "data": "x"}).rule == "flow"


@pytest.mark.parametrize(
    ("category", "sends", "verdict"),
    [("analysis", None, "ask"), ("analysis", False, "allow"), ("read", True, "ask")],
)
def test_sends_overrules_the_category(tmp_path, category, sends, verdict):
    gate = make_gate(tmp_path, mode="allow_all")
    gate.call("crm", {}, echo)
    gate.call("inbox", {}, echo)
    assert gate.check("x", spec=ToolSpec(category=category, sends=sends)).verdict == verdict


@pytest.mark.parametrize(
    "local", [LOCAL, "http://localhost/", "http://[::1]:9/", "http://2130706433"]
)
def test_a_public_page_cannot_redirect_to_this_machine(tmp_path, local):
    gate = research(tmp_path, mode="allow_all")
    assert redirect(gate, LOCAL, local)
    for hops in ([NEWS, local], [LOCAL, NEWS, local]):
        with blocked("host.redirect"):
            redirect(gate, *hops)


def test_unless_the_very_port_is_listed(tmp_path):
    gate = research(tmp_path, network={"allow": ["127.0.0.1:8123", "localhost"]})
    assert redirect(gate, NEWS, LOCAL)
    with blocked("host.redirect"):
        redirect(gate, NEWS, "http://localhost:8123/")


def test_after_a_public_page_a_new_local_port_asks_once(tmp_path):
    keys = {"approver": Person(Answer.ONCE), "store": tmp_path / "s.db", "mode": "allow_all"}
    gate = research(tmp_path, **keys)
    with gate.session(id="r"):
        get(gate, "http://localhost:3000/")
        assert rule(gate, LOCAL) == "allowed"
        get(gate, NEWS)
    gate = research(
        tmp_path, allow=["fetch(localhost:5173)"], categories={"shell": "allow"}, **keys
    )
    with gate.session(id="r"):
        assert (
            rule(gate, "http://127.0.0.1:3000/x")
            == rule(gate, "http://localhost:5173")
            == "allowed"
        )
        curl = {"command": f"curl {LOCAL}"}
        assert rule(gate, LOCAL) == gate.check("sh", curl).rule == "host.new_port"
        assert gate.check("jail", curl).allowed
        get(gate, LOCAL)
        assert rule(gate, LOCAL) == "allowed"


@pytest.mark.parametrize(
    ("url", "decided_by"),
    [
        ("https://api.example.com/", "category.fetch"),
        ("http://localhost:8123/", "category.fetch"),
        ("HTTP://api.example.com:443/", "secret.insecure"),
    ],
)
def test_a_bound_secret_goes_only_over_https_or_to_this_machine(tmp_path, url, decided_by):
    secret = {"source": "session", "tools": ["get"], "hosts": ["api.example.com", "localhost"]}
    gate = research(tmp_path, secrets={"api": secret})
    gate.current_session.set_secret("api", "made-up-value")
    assert gate.check("get", {"url": url, "key": "{{secret:api}}"}).rule == decided_by
    with blocked("secret.insecure"):
        arguments = {"url": "https://api.example.com/", "key": "{{secret:api}}"}
        downgrade = Fetch("http://api.example.com/")
        gate.call("get", arguments, lambda **_: gate.current_session.require(downgrade))


@pytest.mark.parametrize("denied", ["localhost:8123", "127.0.0.1:8123", "[::1]:8123"])
def test_denying_one_name_of_this_machine_denies_them_all(tmp_path, denied):
    for keys in ({"network": {"deny": [denied]}}, {"deny": [f"fetch({denied})"]}):
        gate = make_gate(tmp_path, **keys)
        for host in ("localhost", "a.localhost", "127.0.0.2", "[::1]"):
            assert gate.check("get", {"url": f"http://{host}:8123/"}).verdict == "deny"
            assert rule(gate, f"http://{host}:3000/") == "allowed"


def test_an_allowed_name_does_not_cover_the_tenants_under_it(tmp_path):
    gate = make_gate(tmp_path, network={"allow": ["amazonaws.com", "ours.s3.amazonaws.com"]})
    hosts = ["sts", "ours.s3", "a.ours.s3", "theirs.s3", "theirs.s3.eu-west-1"]
    allowed = [rule(gate, f"https://{host}.amazonaws.com/") == "allowed" for host in hosts]
    assert allowed == [True, True, True, False, False]
