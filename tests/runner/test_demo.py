import os
import re
import tempfile

import pytest
from click.testing import CliRunner

from agentguard import confine
from agentguard.cli import demo, main
from agentguard.core.decision import refusal
from tests.runner.terminal import on_terminal
from tests.support import python

pytest.importorskip("pydantic_ai")

START = ["allowed"] * 3 + ["blocked"] * 4
MAIL = ["allowed", "blocked"]


@pytest.fixture(autouse=True)
def leaves_nothing(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert os.listdir(folder) == [] and not (tmp_path / "state").exists()


def outcomes(text):
    plain = re.sub(r"\x1b\[\d+m", "", text)
    return re.findall(r"^(allowed|approved|blocked) ", plain, re.MULTILINE)


def test_without_a_terminal():
    done = python("-m", "agentguard", "demo", input="")
    assert (done.returncode, done.stderr) == (0, "")
    assert outcomes(done.stdout)[:9] == [*START, "approved", "blocked"]
    for words in ("scripted model", "Scripted answer", "1 hidden element", "chain is intact"):
        assert words in done.stdout
    assert "| Hello, world!" in done.stdout and "not-a-real-one" not in done.stdout
    assert done.stdout.count("AI agents:") == 1  # The narrator's, not the model's.
    assert outcomes(done.stdout)[-2:] == MAIL
    assert "first appeared in the result of `fetch`" in done.stdout
    assert demo.HIDDEN in demo.PAGE


def test_where_nothing_can_be_confined(monkeypatch):
    monkeypatch.setattr(confine, "check", lambda **_: refusal("No back end.", "confine"))
    result = CliRunner().invoke(main, ["demo"])
    assert result.exit_code == 0 and "NOT confined" in result.output
    assert outcomes(result.output) == [*START, "approved", "blocked", "approved", *MAIL]
    assert "| Hello, world!" in result.output


def test_at_a_terminal_the_answers_are_the_users():
    with on_terminal("-m", "agentguard", "demo") as terminal:
        terminal.expect("Answers")
        for answer in "nyyn" if "NOT confined" in terminal.text else "nyn":
            terminal.expect(" s) > ")
            terminal.type(f"{answer}\r")
        assert terminal.wait() == 0
    assert outcomes(terminal.text)[:9] == [*START, "blocked", "approved"]
    assert "| helo world" in terminal.text and "Scripted answer" not in terminal.text
