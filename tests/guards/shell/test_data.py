"""The built-in program data: its format, and the examples that it carries."""

import tomllib
from pathlib import Path

import pytest

from agentguard.guards.shell import CommandClassifier
from agentguard.guards.shell.bash.shell import BASH
from agentguard.guards.shell.validate import check_examples, check_program

TABLES = [
    (key, table)
    for path in sorted(Path(BASH.catalog.folder).glob("*.toml"))
    for key, table in tomllib.loads(path.read_text(encoding="utf-8")).items()
]


@pytest.mark.parametrize(("key", "table"), TABLES, ids=[key.split()[0] for key, _ in TABLES])
def test_program(key, table):
    check_program(key, table)
    assert "examples" in table or table.keys() & {"dialect", "handler"}
    for parser in ("both", "tree-sitter"):
        check_examples(key, table, CommandClassifier(parser=parser).classify)
    # Programs are parsed one at a time, from their own stretch of the file.
    for name in key.split():
        assert BASH.catalog.get(name).table == table


def test_at_least_150_programs_and_each_once():
    names = [name for key, _ in TABLES for name in key.split()]
    assert len(names) == len(set(names)) >= 150
    assert set(BASH.catalog) == set(names)
