import pytest

from agentguard.adapters import sessions
from agentguard.adapters.sessions import RunSessions


def test_users_of_one_run_do_not_share_a_session(world):
    gate = world.open()
    kept = RunSessions(gate, lambda user: gate.session(user=user), lambda _: None)
    ann, bob, again = map(kept.get, ("ann", "bob", "ann"))
    assert ann is again and (ann.user, bob.user) == ("ann", "bob")


def test_a_session_that_the_program_chooses_is_followed(world):
    gate = world.open()
    kept = RunSessions(gate, lambda id: gate.session(user="ann", id=id), lambda _: None)
    assert [kept.get(id).id for id in "aba"] == list("aba")


def test_an_object_that_has_gone_lends_its_session_to_no_other(world):
    class Run(list): ...

    gate = world.open()
    kept = RunSessions(gate, lambda _: gate.session(), lambda run: run)
    assert len({kept.get(Run()).id for _ in range(20)}) == 20


def test_the_longest_unused_makes_room(world, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_KEPT", 2)
    gate = world.open()
    kept = RunSessions(gate, lambda _: gate.session(), lambda run: run)
    a, b, _, _, a_later, b_later = map(kept.get, "abacab")
    assert a is a_later and b is not b_later


def test_another_gates_session_is_refused(world):
    other = world.open()
    with pytest.raises(ValueError, match="another gate"):
        RunSessions(world.open(), lambda _: other.session(), lambda _: None).get(None)
