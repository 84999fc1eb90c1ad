"""The agents' bookkeeping tools, and the files that they keep outside the workspace."""

import os

import pytest

from tests.support import GITHUB_TOKEN

CLAUDE, GEMINI = ".claude/projects/-project", ".gemini/tmp/project"
TEMPORARY = f"tmp/claude-{os.getuid()}/-project/one"


@pytest.mark.parametrize(
    ("agent", "tool", "path", "expected"),
    [
        ("claude", "Read", f"{CLAUDE}/one/tool-results/a.txt", "allow"),
        ("claude", "Read", f"{CLAUDE}/resumed/tool-results/a.txt", "allow"),
        ("claude", "Read", f"{TEMPORARY}/tasks/a.output", "allow"),
        ("claude", "Write", f"{TEMPORARY}/scratchpad/a.py", "allow"),
        ("claude", "Write", f"{CLAUDE}/memory/MEMORY.md", "allow"),
        ("claude", "Edit", ".claude/plans/a.md", "allow"),
        ("claude", "Read", ".claude/projects/-other/two/tool-results/a.txt", "ask"),
        ("claude", "Read", ".claude/projects/-other/memory/MEMORY.md", "deny"),
        ("claude", "Read", f"{CLAUDE}/two.jsonl", "deny"),
        ("claude", "Read", f"{CLAUDE}/two/tool-results/../../two.jsonl", "deny"),
        ("claude", "Write", f"{CLAUDE}/one/tool-results/a.txt", "deny"),
        ("claude", "Write", ".claude/plans/../settings.json", "deny"),
        ("claude", "Write", f"{CLAUDE}/memory/.env", "deny"),
        ("gemini", "read_file", f"{GEMINI}/tool-outputs/session-one/a.txt", "allow"),
        ("gemini", "write_file", f"{GEMINI}/one/plans/a.md", "allow"),
        ("gemini", "replace", f"{GEMINI}/memory/MEMORY.md", "allow"),
        ("gemini", "write_file", ".gemini/GEMINI.md", "allow"),
        ("gemini", "write_file", f"{GEMINI}/memory/%2e%2e/a.md", "deny"),
        ("gemini", "read_file", ".gemini/oauth_creds.json", "deny"),
        ("gemini", "write_file", ".gemini/tmp/other/memory/MEMORY.md", "deny"),
    ],
)
def test_own_files_need_no_approval_even_where_other_writes_do(hook, agent, tool, path, expected):
    hook.policy.write_text("")
    given = {"file_path": str(hook.home / path), "content": "x"}
    assert hook(agent, tool, given) == expected, hook.reason


def test_memory_takes_no_secret_by_any_road(hook):
    memory = str(hook.home / CLAUDE / "memory/MEMORY.md")
    for agent, tool, given in [
        ("claude", "Write", {"file_path": memory, "content": GITHUB_TOKEN}),
        ("claude", "Edit", {"file_path": memory, "old_string": "x", "new_string": GITHUB_TOKEN}),
        ("gemini", "write_file", {"file_path": "~/.gemini/GEMINI.md", "content": GITHUB_TOKEN}),
        ("gemini", "save_memory", {"fact": GITHUB_TOKEN}),
        ("codex", "memoriesadd_ad_hoc_note", {"note": GITHUB_TOKEN}),
    ]:
        assert hook(agent, tool, given) == "deny" and "secret.found" in hook.reason
    removal = {"file_path": memory, "old_string": GITHUB_TOKEN, "new_string": ""}
    assert hook("claude", "Edit", removal) == "allow"
    assert hook("claude", "Bash", {"command": f"echo x >> {memory}"}) == "deny"
    assert hook("claude", "Bash", {"command": f"tail {memory}"}) == "allow"


def test_rules_and_links_hold_among_own_files(hook):
    (plans := hook.home / ".claude/plans").mkdir(parents=True)
    (plans / "link.md").symlink_to(hook.home / "notes.md")
    assert hook("claude", "Write", {"file_path": str(plans / "link.md")}) == "deny"
    hook.write_policy('deny = ["write(~/.claude/plans/**)"]')
    assert hook("claude", "Write", {"file_path": str(plans / "a.md")}) == "deny"


def test_a_worktree_shares_the_memory_of_its_main_checkout(hook):
    (entry := hook.home / "main/.git/worktrees/w").mkdir(parents=True)
    (hook.project / ".git").write_text(f"gitdir: {entry}\n")
    name = "".join(c if c.isalnum() else "-" for c in str(hook.home / "main"))
    memory = {"file_path": str(hook.home / ".claude/projects" / name / "memory/MEMORY.md")}
    assert hook("claude", "Read", memory) == "deny"
    (entry / "gitdir").write_text(f"{hook.project}/.git\n")
    assert hook("claude", "Read", memory) == "allow"


@pytest.mark.parametrize(
    ("agent", "tools", "expected"),
    [
        ("claude", "ListAgents ReportFindings ScheduleWakeup Agent", "allow"),
        ("claude", "Skill SendMessage CronCreate", None),
        ("codex", "clocksleep collaborationspawn_agent multi_agent_v1wait_agent", None),
        ("codex", "mcp__x__wait_agent otherwait_agent", "deny"),
        ("gemini", "invoke_agent list_background_processes read_background_output", "allow"),
    ],
)
def test_bookkeeping(hook, agent, tools, expected):
    assert {hook(agent, tool, {}) for tool in tools.split()} == {expected}


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("Artifact", {"file_path": "README.md"}, "ask"),
        ("Artifact", {"file_path": "../.env"}, "deny"),
        ("Artifact", {"action": "upload_asset", "file_paths": ["a.py", "../.env"]}, "deny"),
        ("Artifact", {"action": "list"}, "allow"),
        ("Artifact", {"action": "read_asset", "out_dir": "assets"}, "allow"),
        ("Artifact", {"action": "read_asset", "out_dir": "../.git/hooks"}, "deny"),
        ("Agent", {"prompt": "x", "isolation": "worktree"}, "allow"),
        ("Agent", {"prompt": "x", "isolation": "remote"}, "ask"),
        ("ExitWorktree", {"action": "remove", "discard_changes": True}, "ask"),
    ],
)
def test_claudes_tools_that_reach_further(hook, tool, given, expected):
    assert hook("claude", tool, given, cwd=str(hook.project / "src")) == expected, hook.reason
