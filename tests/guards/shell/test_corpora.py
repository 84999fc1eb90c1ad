"""The classifier on real commands. They are only ever strings."""

import json
from collections import Counter
from itertools import groupby

import pytest

from agentguard.guards.shell import CommandClassifier
from agentguard.guards.shell.bash import by_bashlex
from agentguard.guards.shell.bash.token_coverage import TokenCoverage
from agentguard.guards.shell.bash.tokens import Lexer, literal_command

classify = CommandClassifier().classify


def load(folder, name):
    with open(folder / f"{name}.jsonl", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def words(command):
    """Each word as its runs of quoted and of bare text."""
    assert not command.redirects
    assert not command.assignments
    return [
        (word.source, quoted, "".join(part.text for part in parts))
        for word in command.words
        for quoted, parts in groupby(word.parts, lambda part: part.quoted)
    ]


def test_labelled_bash_commands(shared_data):
    for case in load(shared_data, "commands"):
        if case["dialect"] == "bash":
            risk = classify(case["command"]).risk
            label = risk if risk in ("read_only", "destructive") else "not_read_only"
            assert label == case["label"], case


@pytest.mark.parametrize(
    ("name", "share"), [("coding-agent", 0.5), ("agent-scripts", 0.4), ("one-liners", 0.4)]
)
def test_share_approved_with_no_failure(shared_data, name, share):
    found = [classify(case["command"]) for case in load(shared_data, name)]
    assert Counter(f.risk for f in found)["read_only"] >= share * len(found)
    assert not [f.reason for f in found if f.reason.startswith("The command cannot be read (")]


@pytest.mark.parametrize("name", ["coding-agent", "agent-scripts", "one-liners", "tldr-unix"])
def test_the_shortcut_reads_as_bashlex_does(shared_data, name):
    compared = 0
    for case in load(shared_data, name)[:: 5 if name == "tldr-unix" else 1]:
        if single := literal_command(case["command"]):
            lexer = Lexer(case["command"], 0, lambda inner: None)
            lexer.scan()
            coverage = TokenCoverage(lexer.text, lexer.tokens)
            assert words(by_bashlex.read(coverage)) == words(single), lexer.text
            coverage.close()
            compared += 1
    assert compared > 100
