"""Who may use the panel, and what it makes of bad orders."""

import logging

import pytest

from agentguard import Gate, Policy
from agentguard.approval import StoreApprover
from agentguard.browser.panel import Panel
from agentguard.browser.scoped_store import ScopedStore
from agentguard.core.errors import StoreError
from agentguard.store import grants
from tests.browser.panel.client import poll, search, send
from tests.support import blocked, echo, eventually


def test_only_its_own_page_with_its_token_is_served(gate, panel, ask, subtests):
    call = ask("mail", to="ann")
    order = {"id": call.id, "choice": "once"}
    token = panel.url.partition("#")[2]
    for status, headers in [
        (401, {"Authorization": None}),
        (401, {"Authorization": "Bearer "}),
        (401, {"Authorization": f"Bearer {token[:-1]}é"}),
        (401, {"Authorization": None, "Cookie": f"token={token}"}),
        (403, {"Host": f"rebound.example:{panel.port}"}),
        (403, {"Host": "127.0.0.1"}),
        (403, {"Origin": "null"}),
        (403, {"Origin": f"http://127.0.0.1:{panel.port + 1}"}),
        (403, {"Origin": f"https://127.0.0.1:{panel.port}"}),
    ]:
        with subtests.test(headers=list(headers)):
            assert send(panel, "/api/answer", order, **headers).status == status
            assert send(panel, "/api/poll", **headers).status == status
    assert send(panel, f"/api/poll?token={token}", Authorization=None).status == 401
    assert len(gate.approvals.pending()) == 1

    own = {"Host": f"localhost:{panel.port}", "Origin": f"http://localhost:{panel.port}"}
    assert send(panel, "/api/answer", order, **own).status == 200
    assert call.result(30) == {"to": "ann"}
    assert send(panel, "/api/answer", order).status == 409


def test_the_token_is_in_no_response_log_or_file(gate, panel, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    token = panel.url.partition("#")[2]
    send(panel, "/api/stop", {})
    responses = [send(panel, path) for path in ("/", "/main.js", "/api/poll", "/../server.py")]
    assert [response.status for response in responses] == [200, 200, 200, 404]
    for response in responses:
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "Set-Cookie" not in response.headers
        assert token not in f"{response.headers}{response.data}"
    assert token not in f"{caplog.text}{capfd.readouterr()}{gate.events}"
    assert not any(token.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_bad_order_is_explained_and_the_request_still_waits(gate, panel, ask, subtests):
    call = ask("mail", to="ann")
    for status, text, body in [
        (400, "JSON", b"\xff{"),
        (400, "object", b"[]"),
        (400, "choice", {"id": call.id, "choice": "yes"}),
        (400, "rule", {"id": call.id, "choice": "once", "rule": "*"}),
        (400, "note", {"id": call.id, "choice": "deny", "note": "x" * 2001}),
        (409, "no longer waits", {"id": call.id[:8], "choice": "once"}),
        (409, "only with a refusal", {"id": call.id, "choice": "once", "note": "no files"}),
        (409, "own steps", {"id": call.id, "choice": "once", "keep": [0]}),
    ]:
        with subtests.test(text):
            response = send(panel, "/api/answer", body)
            assert (response.status, text in response.data) == (status, True), response.data
    assert send(panel, "/api/answer", b"", **{"Content-Length": "70000"}).status == 413
    assert send(panel, "/api/answer", b"", **{"Content-Length": "-1"}).status == 411
    assert send(panel, "/api/audit?before=x").status == 400
    assert len(gate.approvals.pending()) == 1


def test_an_answer_that_is_not_offered_is_refused(gate, panel, ask):
    gate.reload(gate.policy.model_copy(update={"mode": "always_ask"}))
    call = ask("mail", to="ann")
    assert send(panel, "/api/answer", {"id": call.id, "choice": "always"}).status == 409
    assert send(panel, "/api/answer", {"id": call.id, "choice": "deny"}).status == 200
    with blocked("approval.denied"):
        call.result(30)


def test_a_learned_host_replaces_its_opposite_and_cannot_lift_the_policy(gate, panel):
    for verdict in ("deny", "allow"):
        order = {"host": " HTTPS://Wiki.Example.org/ ", "verdict": verdict, "user": "ann"}
        assert send(panel, "/api/learn", order).status == 200
    for host, text in [("a.evil.example.com", "no effect"), ("com", "suffix"), ("a) in (b", "")]:
        response = send(panel, "/api/learn", {"host": host, "verdict": "allow"})
        assert (response.status, text in response.data) == (409, True), response.data
    (grant,) = gate.grants.list()
    assert (grant.rule, grant.verdict, grant.user) == ("host(wiki.example.org)", "allow", "ann")
    assert [event["outcome"] for event in gate.events] == ["added", "added", "revoked"]


def test_only_a_denial_that_covers_all_of_an_entry_refuses_it(gate, panel):
    for rule in ("host(example.org:8443)", "fetch(example.net)", "host(93.184.216.0/28)"):
        gate.grants.add(rule, "deny")
    for host, user, status in [
        ("wiki.example.org", "", 200),
        ("wiki.example.org:8443", "", 409),
        ("*.a.example.net", "", 409),
        ("a.example.net", "ann", 200),
        ("93.184.216.0/30", "", 409),
        ("93.184.216.0/24", "", 200),
    ]:
        response = send(panel, "/api/learn", {"host": host, "verdict": "allow", "user": user})
        assert response.status == status, (host, response.data)


def test_roles_are_the_panel_s_and_not_the_page_s(gate, panel, ask):
    rules = [{"verdict": "ask", "tool": "mail", "approvers": ["manager"]}]
    gate.reload(Policy(workspace=gate.paths.root, rules=rules))
    order = {"id": ask("mail", to="ann").id, "choice": "once"}
    assert send(panel, "/api/answer", order | {"roles": ["manager"]}).status == 400
    assert "has no such role" in send(panel, "/api/answer", order).data
    assert gate.events[-1]["outcome"] == "rejected" and len(gate.approvals.pending()) == 1


def test_a_tenant_s_panel_reaches_no_other(gate, feed):
    acme, beta = (Gate(gate.policy, store=gate.store, audit=feed, tenant=n) for n in ("a", "b"))
    grant = beta.grants.add("mail")
    for each in (gate, acme, beta):
        each.record("decision")
    gate.stop(everywhere=True)
    with Panel(acme, audit_log=feed, notify=False) as panel:
        assert poll(panel)["state"]["grants"] == []
        assert [event["tenant"] for event in search(panel)["events"]] == ["a"]
        assert send(panel, "/api/forget", {"id": grant, "tenant": "b"}).status == 409
        assert "every tenant" in send(panel, "/api/resume", {"target": "all"}).data
    assert beta.grants.list() and acme.current_session.stopped


def test_giving_up_a_failed_stop_lets_the_panel_s_own_gate_run(gate, panel, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(gate.store, "swap", fail)
        assert send(panel, "/api/stop", {}).status == 503
    assert "the disk is full" in poll(panel)["seen"]["failed_stop"] and gate.current_session.stopped
    send(panel, "/api/give-up", {})
    assert not poll(panel)["seen"]["failed_stop"] and not gate.current_session.stopped


def test_an_entry_that_cannot_be_read_is_listed_and_can_be_removed(gate, panel):
    gate.grants.add("host(example.org)")
    id = grants.put(gate.store, "host(no such host)", "deny", None, None, None)
    eventually(lambda: len(poll(panel)["state"]["grants"]) == 2)
    assert send(panel, "/api/forget", {"id": id}).status == 200


def test_an_answer_is_audited_under_the_session_that_asked(gate, panel, ask):
    session = gate.session(agent="clerk", user="ann")
    send(panel, "/api/answer", {"id": ask("mail", session, to="bob").id, "choice": "deny"})
    (event,) = (event for event in gate.events if event["kind"] == "answer")
    assert (event["session"], event["agent"], event["user"]) == (session.id, "clerk", "ann")


def test_a_workbench_s_panel_has_its_requests_and_the_whole_log(gate, feed, start):
    gate.record("decision", tool="earlier")
    own = Gate(gate.policy, store=ScopedStore(gate.store, "workbench:a"), approver=StoreApprover())
    with Panel(own, audit_log=feed, notify=False) as panel:
        call = start(own.call, "mail", {"to": "ann"}, echo)
        assert send(panel, "/api/answer", {"id": call.id, "choice": "session"}).status == 200
        assert call.result(30) == {"to": "ann"}
        assert "Went ahead" in send(panel, f"/api/outcomes?keys={call.id}@").data
        eventually(lambda: poll(panel)["state"]["session_grants"])
        assert [event["tool"] for event in search(panel)["events"]] == ["earlier"]


def test_an_entry_leaves_when_it_expires(gate, panel):
    gate.grants.add("mail", seconds=0.5)
    gate.grants.add("host(example.org)")
    eventually(lambda: [g["text"] for g in poll(panel)["state"]["grants"]] == ["example.org"])


def test_a_failing_store_is_shown_until_it_recovers(gate, panel, monkeypatch):
    def fail(*_):
        raise StoreError("the disk has gone")

    with monkeypatch.context() as patch:
        for method in ("revision", "get"):
            patch.setattr(gate.store, method, fail)
        assert "the disk has gone" in eventually(lambda: poll(panel)["state"]["problem"])
        assert send(panel, "/api/stop", {}).status == 503
    eventually(lambda: not poll(panel)["state"]["problem"])


def test_it_listens_on_loopback_and_only_inside_with(gate):
    panel = Panel(gate, notify=False)
    with panel:
        port, url = panel.port, panel.url
        assert panel._server.socket.getsockname() == ("127.0.0.1", port)
        listener = panel._server.socket
        with pytest.raises(OSError), Panel(gate, port=port):
            pass
    assert listener.fileno() == -1
    with pytest.raises(RuntimeError, match="not running"):
        _ = panel.url
    with panel:
        assert panel.url.partition("#")[2] != url.partition("#")[2]
