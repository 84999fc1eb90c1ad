import pytest

from agentguard import Gate, Policy
from agentguard.gate.api import state_of


def seen_by_engine(session):
    return dict(state_of(session).snapshot().attrs)


def test_attributes_reach_the_engine_as_a_copy():
    given = {"role": "agent", "teams": ["a", "b"], "level": 3}
    session = Gate(Policy()).session(attrs=given)
    given["teams"].append("admin")
    assert seen_by_engine(session) == {"role": "agent", "teams": ("a", "b"), "level": 3}


def test_a_stored_session_keeps_its_attributes_until_new_ones_are_given(tmp_path):
    def opened(user="bob", **options):
        return Gate(Policy(), store=tmp_path / "s.db").session(id="run", user=user, **options)

    opened(attrs={"role": "manager", "teams": ["a"]})
    assert seen_by_engine(opened()) == {"role": "manager", "teams": ("a",)}
    assert seen_by_engine(opened("eve")) == {}
    opened(attrs={"role": "agent"})
    assert seen_by_engine(opened()) == {"role": "agent"}
    opened(attrs={})
    assert seen_by_engine(opened()) == {}


def test_a_sub_session_has_the_attributes_of_its_parent_and_no_others():
    gate = Gate(Policy())
    parent = gate.session(attrs={"role": "agent"})
    assert seen_by_engine(gate.session(parent=parent)) == {"role": "agent"}
    assert seen_by_engine(gate.session(parent=parent, attrs={"role": "agent"})) == {"role": "agent"}
    for attrs in ({"role": "manager"}, {"email": "eve@example.net"}):
        with pytest.raises(ValueError, match="attributes"):
            gate.session(parent=parent, attrs=attrs)


@pytest.mark.parametrize("attrs", ["role", {1: "a"}, {"a": {"b": 1}}, {"a": [[1]]}, {"a": 1e999}])
def test_attributes_that_could_not_be_stored_are_refused(attrs):
    with pytest.raises(TypeError, match="attr"):
        Gate(Policy()).session(attrs=attrs)
