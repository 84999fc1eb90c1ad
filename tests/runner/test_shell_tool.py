import asyncio
import inspect

import pytest

from agentguard import Blocked, Gate, Policy, confine
from agentguard.approval import Answer
from agentguard.runner.text import PAGE
from agentguard.runner.tools import guarded_tools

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


def test_cd_and_export_carry_over(shell, project):
    (project / "a b").mkdir()
    assert "starts in `a b`" in shell("cd 'a b'; export A='1 2' B=3; C=4; false")
    assert shell('pwd; echo "$A|$B|$C"; unset B') == f"Exit code 0.\n{project}/a b\n1 2|3|\n"
    assert "starts in the workspace" in shell("cd - >/dev/null")
    assert shell('pwd; echo "$A|${B-unset}"') == f"Exit code 0.\n{project}\n1 2|unset\n"


def test_a_folder_that_is_gone_or_closed_is_left(shell, project):
    shell("mkdir a; cd a")
    (project / "a").rmdir()
    with pytest.raises(ValueError, match="Nothing was run"):
        shell("touch made")
    assert "cannot start in `/usr`" in shell("cd /usr")
    assert shell("pwd; ls") == f"Exit code 0.\n{project}\n"


def test_each_session_has_its_own_shell(shell, tools_for, project):
    with tools_for.gate.session():
        shell("mkdir a; cd a; export A=1")
    assert shell('pwd; echo "[$A]"') == f"Exit code 0.\n{project}\n[]\n"


def test_a_command_is_judged_where_it_will_run(tools_for, project):
    (project / "sub").mkdir()
    (project / "top.txt").write_text("top")
    keys = {"mode": "auto", "auto_approve": ["read_only_commands"], "deny": ["write(sub/kept)"]}
    tool = tools_for(**keys, allow=["shell(export *)", "shell(touch *)", "write(**)"])["shell"]
    asyncio.run(tool("cd sub"))
    assert asyncio.run(tool("cat ../top.txt")).endswith("top")
    with pytest.raises(Blocked):
        asyncio.run(tool("touch kept"))
    assert not (project / "sub/kept").exists()


def test_a_variable_that_was_exported_is_judged_with_each_command(project):
    asked, keys = [], {"mode": "auto", "auto_approve": ["read_only_commands"]}
    policy = Policy(workspace=project, allow=["shell(. *)"], **keys)
    (project / "activate").write_text("export PATH=$PWD:$PATH")
    tool = guarded_tools(Gate(policy, approver=lambda r: asked.append(r) or Answer.DENY))["shell"]
    asyncio.run(tool(". ./activate"))
    with pytest.raises(Blocked):
        asyncio.run(tool("ls"))
    assert "export PATH=..." in asked[0].decision.reason

    unattended = guarded_tools(Gate(policy))["shell"]
    assert "no variable carries over" in asyncio.run(unattended(". ./activate"))
    assert str(project) not in asyncio.run(unattended("echo $PATH"))


def test_the_model_is_offered_only_the_command_and_its_timeout(tools):
    assert list(inspect.signature(tools["shell"]).parameters) == ["command", "timeout"]


def test_a_command_can_stay_in_the_sandboxes_own_tmp(tools_for):
    tool = tools_for(mode="auto", auto_approve=["confined_commands", "workspace_writes"])["shell"]
    if confine.check(session=tools_for.gate.current_session).reason.split()[-1] != "bubblewrap.":
        pytest.skip("needs bubblewrap")
    asyncio.run(tool("mkdir /tmp/only-inside; cd /tmp/only-inside"))
    assert asyncio.run(tool("pwd")) == "Exit code 0.\n/tmp/only-inside\n"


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
