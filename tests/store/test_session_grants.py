"""What "this session" allowed holds only while the store lists it."""

import json

from agentguard import ToolSpec
from agentguard.approval import Answer
from agentguard.store import MemoryStore, session_grants
from tests.support import Person, echo, make_gate

MAIL = {"to": "ann@example.com"}


def test_a_removal_reaches_sub_sessions_and_no_other_user(tmp_path):
    gate = make_gate(tmp_path, approver=Person(Answer("session", who="maria")))
    bob, eve = (gate.session(id="s", user=user) for user in ("bob", "eve"))
    for session in (bob, eve):
        gate.call("mail", MAIL, echo, session=session)
    helper = gate.session(agent="helper", parent=bob)
    assert gate.check("mail", MAIL, session=helper).allowed
    (grant,) = (each for each in session_grants.listed(gate.store) if each.session.user == "bob")
    assert grant.by == "maria" and session_grants.revoke(gate.store, grant.id)
    assert not session_grants.revoke(gate.store, grant.id)
    allowed = [gate.check("mail", MAIL, session=each).allowed for each in (bob, helper, eve)]
    assert allowed == [False, False, True]


def test_another_program_s_yes_does_not_bring_a_removed_grant_back(tmp_path):
    store = MemoryStore()
    first, second = (
        make_gate(tmp_path, approver=Person(Answer.SESSION), store=store) for _ in "ab"
    )
    first.call("mail", MAIL, echo)
    session_grants.revoke(store, session_grants.listed(store)[0].id)
    second.call("mail", MAIL, echo)
    assert [gate.check("mail", MAIL).allowed for gate in (first, second)] == [False, True]


def test_a_grant_for_targets_is_listed_and_removed(tmp_path):
    gate = make_gate(tmp_path, approver=Person(Answer.SESSION))
    gate.register("send", ToolSpec(category="messaging", targets={"to": "email"}))
    session = gate.session(id="s")
    gate.call("inbox", {}, echo, session=session)
    gate.call("send", MAIL, echo, session=session)
    assert gate.check("send", MAIL, session=session).allowed
    for grant in session_grants.listed(gate.store):
        session_grants.revoke(gate.store, grant.id)
    assert gate.check("send", MAIL, session=session).verdict == "ask"


def test_a_grant_that_was_stored_without_a_listing_still_holds(tmp_path):
    gate = make_gate(tmp_path, approver=Person(Answer.SESSION))
    gate.call("mail", MAIL, echo, session=gate.session(id="s"))
    ((key, text),) = gate.store.items("session").items()
    older = {name: value for name, value in json.loads(text).items() if name != "listed"}
    gate.store.swap("session", key, text, json.dumps(older))
    session_grants.revoke(gate.store, session_grants.listed(gate.store)[0].id)
    assert gate.check("mail", MAIL, session=gate.session(id="s")).allowed
