"""An agent may replace a call's arguments with those that the hook returns, so none is left out."""

import pytest

PATCH = "*** Begin Patch\n*** Add File: new.py\n+x\n*** End Patch"
EDIT = {"file_path": "src/a.py", "old_string": "x", "new_string": "y"}
CALLS = [
    ("gemini", "write_file", {"file_path": "new.py", "content": "x"}),
    ("gemini", "write_file", {"file_path": "100%25.md", "content": ""}),
    ("gemini", "replace", {**EDIT, "instruction": "Rename it.", "allow_multiple": False}),
    ("gemini", "read_file", {"file_path": "src/a.py", "start_line": 2, "end_line": 3}),
    ("gemini", "run_shell_command", {"command": "ls", "dir_path": "src", "description": "List."}),
    ("gemini", "list_directory", {"dir_path": "src", "ignore": ["*.pyc"]}),
    ("gemini", "glob", {"pattern": "*.py", "dir_path": "src", "case_sensitive": True}),
    ("gemini", "grep_search", {"pattern": "x", "dir_path": "src", "include_pattern": "*.py"}),
    ("claude", "Write", {"file_path": "new.py", "content": "x"}),
    ("claude", "Edit", {**EDIT, "replace_all": False}),
    ("claude", "Read", {"file_path": "src/a.py", "offset": 2, "limit": 1}),
    ("claude", "Bash", {"command": "ls", "description": "List.", "timeout": 5000}),
    ("claude", "Grep", {"pattern": "x", "path": "src", "glob": "*.py", "-i": True}),
    ("codex", "Bash", {"command": "ls", "workdir": "src"}),
    ("codex", "apply_patch", {"command": PATCH}),
]


@pytest.mark.parametrize(("agent", "tool", "given"), CALLS)
def test_only_the_path_changes(hook, agent, tool, given):
    assert hook(agent, tool, given) == (None if agent == "codex" else "allow"), hook.reason
    output = hook.output.get("hookSpecificOutput", {})
    used = output.get("tool_input", output.get("updatedInput", given))
    paths = given.keys() & {"file_path", "dir_path", "path"}
    assert used == given | {name: str(hook.project / given[name]) for name in paths}
