"""Consent is never wider than what the person saw."""

import random
import re

import pytest

from agentguard import Policy, ToolSpec
from agentguard.approval import Answer
from agentguard.gate.diffs import diff
from tests.support import GITHUB_TOKEN, Person, blocked, echo, make_gate, never

MANAGER = {"id": "big", "verdict": "ask", "tool": "mail", "reason": "Needs a manager."}
WRITES = ToolSpec(writes="path")


def test_the_prompt_and_the_event_give_every_rule_that_asked(tmp_path):
    person = Person(Answer.ONCE)
    gate = make_gate(tmp_path, approver=person, rules=[MANAGER], ask=["category(messaging)"])
    gate.call("inbox", {}, echo)
    gate.call("crm", {}, echo)
    gate.call("mail", {}, echo)
    reason, event = person.asked[0].decision.reason, gate.events[-2]
    assert all(words in reason for words in ("Needs a manager.", "category(messaging)", "`inbox`"))
    assert event["reason"] == reason
    assert {"big", "ask:category(messaging)"} < set(event["rules"])


def test_both_layers_say_why_they_ask(tmp_path):
    gate = make_gate(tmp_path, rules=[MANAGER], central=Policy(ask=["category(messaging)"]))
    reason = gate.check("mail").reason
    assert reason.count("Needs a manager.") == reason.count("category(messaging)") == 1


def exact(path):
    return {"tool": "write", "arguments": {"path": path}}


def like(pattern):
    return {"tool": "write", "patterns": {"path": pattern}, "times": 5}


def keeping(*places):
    return lambda r: Answer("once", steps=tuple(r.call.arguments["steps"][n] for n in places))


@pytest.mark.parametrize(
    ("kept", "dropped", "runs", "refused"),
    [
        (like("*.txt"), exact("a.txt"), "b.txt", "a.txt"),
        (like("*"), like("*.cfg"), "b.txt", "a.cfg"),
        (like("*.txt"), like("*"), "b.txt", "a.cfg"),
        (exact("b.txt"), like("*.txt"), "b.txt", "a.txt"),
        (like("a*"), like("*.txt"), "a.md", "a.txt"),
    ],
)
def test_a_dropped_step_is_refused_and_recorded(tmp_path, kept, dropped, runs, refused):
    gate = make_gate(tmp_path, mode="plan", approver=Person(keeping(0)), store=tmp_path / "s.db")
    gate.session(id="s").propose([kept, dropped])
    (recorded,) = gate.events[-1]["arguments"]["dropped"]
    assert recorded.items() >= dropped.items()
    with gate.session(id="s"):
        with blocked("plan.dropped", "left this step out"):
            gate.call("write", {"path": refused}, never)
        assert gate.call("write", {"path": runs}, echo)


@pytest.mark.parametrize(
    ("dropped", "refused"),
    [
        ("make deploy", ['make  "deploy"', "make deploy -s", "make -s deploy"]),
        ("make", ["make", " 'make'"]),
        ("make a && make b", ["make a && make b"]),
    ],
)
def test_a_dropped_command_is_refused_in_any_spelling(tmp_path, dropped, refused):
    gate = make_gate(tmp_path, mode="plan", approver=Person(keeping(0)))
    gate.register("sh", ToolSpec(runs="line"))
    kept = {"tool": "sh", "patterns": {"line": "make *", "timeout": "*"}}
    left_out = {"tool": "sh", "arguments": {"line": dropped, "timeout": 9}}
    gate.current_session.propose([kept, left_out])
    for line in refused:
        assert gate.check("sh", {"line": line, "timeout": 9}).rule == "plan.dropped"
    assert gate.check("sh", {"line": "make test", "timeout": 9}).allowed


def test_a_dropped_read_is_refused_though_a_rule_allows_reads(tmp_path):
    gate = make_gate(tmp_path, mode="plan", approver=Person(keeping(0)), allow=["read(*)"])
    gate.current_session.propose([exact("a"), {"tool": "read", "arguments": {"path": "b"}}])
    assert gate.check("read", {"path": "b"}).rule == "plan.dropped"
    assert gate.check("read", {"path": "c"}).allowed


def test_a_kept_step_that_holds_a_secret_runs(tmp_path):
    gate = make_gate(tmp_path, mode="plan", approver=Person(keeping(0)))
    arguments = {"path": "a", "content": GITHUB_TOKEN}
    gate.current_session.propose([{"tool": "write", "arguments": arguments}, exact("b")])
    assert gate.check("write", arguments).allowed


def test_a_refusal_names_the_argument_that_differs_from_the_step(tmp_path):
    gate = make_gate(tmp_path, mode="plan", approver=Person(Answer.ONCE))
    gate.current_session.propose([{"tool": "write", "arguments": {"path": "a", "content": "x"}}])
    assert "arguments (`content`)" in gate.check("write", {"path": "a", "content": "y"}).reason


def shown(tmp_path, before, **arguments):
    (tmp_path / "f").write_text(before)
    person = Person(Answer.ONCE)
    make_gate(tmp_path, approver=person).call("edit", {"path": "f", **arguments}, echo, spec=WRITES)
    return person.asked[0].preview.split("\n")[3:]


def test_a_changed_secret_is_a_changed_line(tmp_path):
    old, new = (f'a\npassword = "{word}"\n' for word in ("Xk29fj3Lq0Zp", "Bn71dk2Mw8Qa"))
    lines = shown(tmp_path, old, content=new)
    assert [line[0] for line in lines] == ["@", " ", "-", "+"]
    assert lines[2][1:] == lines[3][1:] != old.split("\n")[1]


def test_an_edit_is_shown_at_its_line_with_context(tmp_path):
    before = "".join(f"line {n}.\n" for n in range(1, 100))
    lines = shown(tmp_path, before, old_string="e 50.", new_string="e fifty")
    assert lines[0] == "@@ -47,7 +47,7 @@"
    assert lines[3:7] == [" line 49.", "-line 50.", "+line fifty", " line 51."]


def test_an_edit_with_no_one_place_gives_no_line_number(tmp_path):
    assert shown(tmp_path, "a\na\n", old="a", new="b") == [
        "@@ -?,1 +?,1 @@ place unknown",
        "-a",
        "+b",
    ]
    assert shown(tmp_path, "a\na\n", old="a", new="b", replace_all=True).count("+b") == 2


@pytest.mark.parametrize("arguments", [{"content": "new\n"}, {"old": "old", "new": "new"}])
def test_an_approval_lapses_when_the_file_that_it_showed_changes(tmp_path, arguments):
    (tmp_path / "f").write_text("old\n")

    def meanwhile(request):
        (tmp_path / "f").write_text("old\nand a colleague's work\n")
        return Answer.ONCE

    with blocked("approval.changed", "file"):
        make_gate(tmp_path, approver=meanwhile).call(
            "edit", {"path": "f", **arguments}, never, spec=WRITES
        )


def test_a_diff_turns_the_old_text_into_the_new():
    chance = random.Random(5)
    for _ in range(300):
        words = chance.choice([2, 10, 1000])
        old = [f"w{chance.randrange(words)}" for _ in range(chance.choice([0, 3, 30, 200]))]
        new = list(old)
        for _ in range(chance.randrange(6)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randrange(4)] = chance.choices(
                [*old, "new"], k=chance.randrange(4)
            )
        result, at = [], 0
        for line in diff(*("".join(f"{word}\n" for word in side) for side in (old, new))):
            if header := re.match(r"@@ -(\d+)(,0)?", line):
                start = int(header[1]) - (not header[2])
                result, at = result + old[at:start], start
                continue
            if line[0] != "+":
                assert old[at] == line[1:]
                at += 1
            result += [line[1:]] if line[0] != "-" else []
        assert result + old[at:] == new
