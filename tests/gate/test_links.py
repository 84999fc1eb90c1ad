"""A tool that deletes or moves a link acts on the link, and both ends are judged."""

import os
from pathlib import Path

import pytest

from agentguard import ToolSpec
from agentguard.approval import Answer
from tests.support import Person, blocked, echo, make_gate, never


@pytest.fixture
def ws(tmp_path):
    for folder in ("v2", "links"):
        (tmp_path / folder).mkdir()
    (tmp_path / "v2/data").write_text("precious")
    (tmp_path / "links/folder").symlink_to("../v2")
    (tmp_path / "links/file").symlink_to("../v2/data")
    (tmp_path / "links/dangling").symlink_to("../v2/absent")
    return tmp_path


@pytest.mark.parametrize("name", ["folder", "folder/", "file", "dangling"])
@pytest.mark.parametrize("recursive", [False, True])
def test_deleting_a_link_keeps_its_target(ws, name, recursive):
    gate, spec = make_gate(ws, mode="allow_all"), ToolSpec(writes="path", recursive=recursive)
    gate.call(
        "rm",
        {"path": f"links/{name}"},
        lambda path: gate.paths.remove(path, recursive=True),
        spec=spec,
    )
    assert (ws / "v2/data").read_text() == "precious"
    assert name.rstrip("/") not in os.listdir(ws / "links")


@pytest.mark.parametrize(
    "keys",
    [{"writes": ["a", "b"]}, {"reads": "a", "writes": ["a", "b"]}, {"reads": "a", "writes": "b"}],
)
def test_moving_a_link_moves_the_link(ws, keys):
    arguments = {"a": Path("links/file"), "b": "links/new"}
    gate = make_gate(ws, mode="allow_all")
    gate.call("mv", arguments, lambda a, b: a.rename(b), spec=ToolSpec(**keys))
    assert os.readlink(ws / "links/new") == "../v2/data" and (ws / "v2/data").exists()


def test_a_reader_gets_the_target_and_folders_on_the_way_are_resolved(ws):
    gate = make_gate(ws, mode="allow_all")
    assert gate.call("read", {"path": "links/file"}, echo) == {"path": str(ws / "v2/data")}
    assert gate.call("write", {"path": "links/folder/data"}, echo) == {"path": str(ws / "v2/data")}


@pytest.mark.parametrize("folder", ["links", "v2"])
def test_leave_for_one_end_is_not_enough_and_a_denial_of_one_is(ws, folder):
    def verdict(**keys):
        return make_gate(ws, **keys).check("write", {"path": "links/file"}).verdict

    rule = {"tool": "write", "when": {"path": {"glob": f"{folder}/*"}}}
    assert verdict(allow=[f"write({folder}/**)"]) == "ask"
    assert verdict(rules=[{"verdict": "allow", **rule}]) == "ask"
    assert verdict(mode="allow_all", deny=[f"write({folder}/**)"]) == "deny"
    assert verdict(mode="allow_all", rules=[{"verdict": "deny", **rule}]) == "deny"
    assert verdict(allow=["write(links/**)", "write(v2/**)"]) == "allow"


def test_a_prompt_names_the_target_and_holds_only_for_that(ws):
    def redirect(request):
        assert str(ws / "v2/data") in request.preview
        (ws / "links/file").unlink()
        (ws / "links/file").symlink_to("../v2/other")
        return Answer.ONCE

    with blocked("approval.changed"):
        make_gate(ws, approver=Person(redirect)).call("write", {"path": "links/file"}, never)
