import json
import os
import subprocess
import sys

HOOK = """
import sys
from agentguard.cli import main
main(["hook", "claude", "--policy", "policy.toml"], standalone_mode=False)
print(*sys.modules)
"""


def test_a_file_tool_loads_nothing_that_only_other_calls_need(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "policy.toml").write_text('extends = "coding"\ndeny = ["shell(git push *)"]')
    call = {"session_id": "s", "cwd": str(project), "tool_name": "Read"}
    places = {"HOME": tmp_path, "XDG_STATE_HOME": tmp_path / "state", "CLAUDE_PROJECT_DIR": project}
    answer, loaded = subprocess.check_output(
        [sys.executable, "-c", HOOK],
        input=json.dumps(call | {"tool_input": {"file_path": "a.py"}}),
        cwd=project,
        env=os.environ | {name: str(path) for name, path in places.items()},
        text=True,
    ).splitlines()
    assert '"allow"' in answer
    ours = ("guards.shell.classifier", "guards.shell.tree", "hooks.results")
    unwanted = {"asyncio", "difflib", "html", *(f"agentguard.{name}" for name in ours)}
    assert not unwanted & set(loaded.split())
