import asyncio

import pytest

from agentguard import Blocked
from agentguard.runner.text import PAGE

# Landlock cannot hide a .env file in the workspace, so this policy cannot be enforced.
UNENFORCEABLE = {"confine": {"backend": "landlock"}}


@pytest.fixture(params=["confined", "unconfined"])
def shell(request, tools_for, project):
    (project / ".env").write_text("A=1")
    tool = tools_for(**({} if request.param == "confined" else UNENFORCEABLE))["shell"]
    if request.param == "confined" and not tools_for.gate.spec("shell").confined:
        pytest.skip("needs bubblewrap")
    return lambda *arguments, **options: asyncio.run(tool(*arguments, **options))


def test_output_exit_code_and_a_clean_environment(shell, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "inherited")
    output = shell('pwd; echo "[$OPENAI_API_KEY]" >&2; exit 3')
    assert output == f"Exit code 3.\n{project}\n[]\n"


def test_time_and_output_are_limited(shell):
    assert shell("echo begun; sleep 60", timeout=1).startswith("Timed out, and ended, after 1 s")
    output = shell("seq 100000")
    assert len(output) < PAGE + 200
    assert "\n1\n2\n" in output and "left out" in output and output.endswith("100000\n")


def test_a_confined_script_cannot_read_what_the_policy_hides(tools_for, project):
    (project / ".env").write_text("hidden words")
    (project / "show.sh").write_text("echo ran; cat .env")
    shell = tools_for(mode="auto", auto_approve=["confined_commands"])["shell"]
    if not tools_for.gate.spec("shell").confined:
        pytest.skip("needs bubblewrap")
    output = asyncio.run(shell("sh show.sh"))
    assert "ran" in output and "hidden words" not in output


@pytest.mark.parametrize("claim", [{}, {"shell": {"confined": True}}])
def test_an_unconfined_command_never_passes_for_a_confined_one(tools_for, project, caplog, claim):
    (project / ".env").write_text("A=1")
    (project / "make.sh").write_text("touch made")
    keys = {"mode": "auto", "auto_approve": ["confined_commands"], "tools": claim}
    shell = tools_for(**keys, **UNENFORCEABLE)["shell"]
    assert "NOT confined" in caplog.text
    with pytest.raises(Blocked):
        asyncio.run(shell("sh make.sh"))
    assert not (project / "made").exists()
