"""Each agent's built-in tools, and the answers in its terms."""

import pytest

from tests.support import GITHUB_TOKEN

POLICY = """
deny = ["shell(git push *)"]
paths = { deny = ["secrets/"], read_only = ["vendor/"] }
network = { allow = ["python.org"], deny = ["bad.example"] }
"""
ASKS = "approval.pending"


def patch(*lines):
    return {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


@pytest.fixture(autouse=True)
def policy(hook):
    hook.write_policy(POLICY)
    (hook.project / "secrets").mkdir()
    (hook.project / "secrets" / "Plan.md").write_text("x")


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("Bash", {"command": "git status", "description": "Status"}, "allow"),
        ("Bash", {"command": "npm test"}, "ask"),
        ("Bash", {"command": "cat .env"}, "deny"),
        ("Bash", {"command": "ls && git push origin"}, "deny"),
        ("Bash", {"command": ["ls"]}, "deny"),
        ("Bash", {"command": "ls", "dangerouslyDisableSandbox": True}, None),
        ("Monitor", {"command": "tail -f .env"}, "deny"),
        ("Read", {"file_path": "src/a.py"}, "allow"),
        ("Read", {"file_path": "~/notes.txt"}, "deny"),
        ("Read", {}, "deny"),
        ("Write", {"file_path": "vendor/a.py", "content": ""}, "deny"),
        ("Write", {"file_path": ".claude/settings.json", "content": "{}"}, "deny"),
        ("Glob", {"pattern": "**/*.py"}, "allow"),
        ("Glob", {"pattern": "../**/*"}, "deny"),
        ("Grep", {"pattern": "x", "path": "secrets"}, "deny"),
        ("WebFetch", {"url": "https://docs.python.org/", "prompt": ""}, "allow"),
        ("WebFetch", {"url": "https://new.example/", "prompt": ""}, "ask"),
        ("TodoWrite", {"todos": []}, "allow"),
        ("ExitPlanMode", {"plan": "x"}, None),
        ("mcp__db__query", {"sql": "select 1"}, "ask"),
        ("NewTool", {}, "ask"),
    ],
)
def test_claude(hook, tool, given, expected):
    assert hook("claude", tool, given) == expected, hook.reason
    assert hook.reason or expected in ("allow", None)


def test_claude_is_handed_the_path_that_was_checked(hook):
    (hook.project / "link").symlink_to("src/a.py")
    assert hook("claude", "Read", {"file_path": "link", "limit": 5}) == "allow"
    updated = hook.output["hookSpecificOutput"]["updatedInput"]
    assert updated == {"file_path": str(hook.project / "src/a.py"), "limit": 5}


def test_claudes_own_plan_mode_is_not_lifted(hook):
    assert hook("claude", "Write", {"file_path": "b.py"}, permission_mode="plan") is None
    assert hook("claude", "Write", {"file_path": ".env"}, permission_mode="plan") == "deny"


@pytest.mark.parametrize("mode", ["bypassPermissions", "dontAsk"])
def test_claude_is_not_left_to_ask_in_a_mode_without_prompts(hook, mode):
    assert hook("claude", "Bash", {"command": "npm test"}, permission_mode=mode) == "deny"


def test_no_secret_reaches_the_agent(hook, monkeypatch):
    monkeypatch.setenv("KEY", "a value to keep")
    hook.write_policy('[secrets.key]\nsource = "env:KEY"\ntools = ["TodoWrite"]')
    assert hook("claude", "TodoWrite", {"todos": ["{{secret:key}}"]}) == "allow"
    assert "to keep" not in str(hook.output)
    assert hook("claude", "Read", {"file_path": f"/{GITHUB_TOKEN}"}) == "deny"
    assert GITHUB_TOKEN not in hook.reason


@pytest.mark.parametrize(
    ("tool", "given", "refusal"),
    [
        ("Bash", {"command": "git status"}, None),
        ("Bash", {"command": ["bash", "-lc", "cat .env"]}, ".env"),
        ("Bash", {"command": "cat Plan.md", "workdir": "secrets"}, "secrets"),
        ("Bash", {"command": "npm test"}, ASKS),
        ("apply_patch", patch("*** Add File: b.py", "+*** Delete File: .env"), None),
        ("apply_patch", patch("*** Update File: src/a.py", "*** Move to: src/b.py"), None),
        ("apply_patch", patch("*** Delete File: README.md\r"), None),
        ("apply_patch", patch("*** Add File: b.py", "+x", "*** Add File: .env"), ".env"),
        ("apply_patch", patch("*** Update File: vendor/a.py", "@@", "+x"), "vendor"),
        ("apply_patch", patch("*** Delete File: ../other/a.py"), "outside"),
        ("apply_patch", patch("*** Update File: .env", "*** Move to: b.txt"), ".env"),
        ("apply_patch", patch("*** Update File: a", "*** Move to: .git/hooks/x"), ".git"),
        ("apply_patch", patch("\u2003 *** Add File: .codex/hooks.json\u00a0 "), "hooks.json"),
        ("apply_patch", patch(), "names no file"),
        ("apply_patch", {"command": 5}, "names no file"),
        ("view_image", {"path": "secrets/a.png"}, "secrets"),
        ("update_plan", {"plan": []}, None),
        ("write_stdin", {"chars": "ls\n"}, ASKS),
        ("mcp__db__query", {}, ASKS),
    ],
)
def test_codex(hook, tool, given, refusal):
    assert hook("codex", tool, given) == (refusal and "deny"), hook.reason
    assert refusal in hook.reason if refusal else hook.output == {}


@pytest.mark.parametrize(("start", "expected"), [("", None), ("cd vendor && ", "deny")])
def test_a_patch_inside_a_codex_command_is_read_too(hook, start, expected):
    hook.write_policy(f'allow = ["shell(apply_patch *)"]\n{POLICY}')
    command = f"{start}apply_patch <<'EOF'\n{patch('*** Add File: b.py', '+x')['command']}\nEOF"
    assert hook("codex", "Bash", {"command": command}) == expected, hook.reason


@pytest.mark.parametrize(
    ("tool", "given", "refusal"),
    [
        ("run_shell_command", {"command": "ls", "dir_path": "src"}, None),
        ("run_shell_command", {"command": "cat ../.env", "dir_path": "src"}, ".env"),
        ("run_shell_command", {"command": "ls", "dir_path": "/"}, "outside"),
        ("run_shell_command", {"command": "npm test"}, ASKS),
        ("read_file", {"file_path": "README.md"}, None),
        ("read_file", {"file_path": "%2Eenv"}, ".env"),
        ("read_file", {}, "missing"),
        ("write_file", {"file_path": ".gemini/settings.json", "content": ""}, "settings.json"),
        ("replace", {"file_path": "vendor/a.py"}, "vendor"),
        ("list_directory", {"dir_path": "secrets"}, "secrets"),
        ("glob", {"pattern": "**/*.py"}, None),
        ("glob", {"pattern": "../*"}, "outside"),
        ("grep_search", {"pattern": "x", "include_pattern": "*.py"}, None),
        ("grep_search", {"pattern": "x", "include_pattern": ".env"}, ".env"),
        ("grep_search", {"pattern": "x"}, "would also read"),
        ("read_many_files", {"include": ["**/*.py", "README.md", "src"]}, None),
        ("read_many_files", {"include": ["*"]}, "Blocked (path."),
        ("read_many_files", {"include": ["**/p*.{txt,MD}"]}, "Plan.md"),
        ("read_many_files", {"include": ["s*/"]}, "Plan.md"),
        ("read_many_files", {"include": ["@(x|.e)nv"]}, "Blocked (path."),
        ("read_many_files", {"include": ["../*/nothing"]}, "outside"),
        ("read_many_files", {"include": ["{a,b}" * 20]}, "patterns"),
        ("read_many_files", {}, "include"),
        ("web_fetch", {"prompt": "Sum up https://python.org/a, briefly"}, None),
        ("web_fetch", {"prompt": "https://python.org/ and https://bad.example/"}, "bad.example"),
        ("web_fetch", {"prompt": "https://python.org/\ufeffhttps://bad.example/"}, "bad.example"),
        ("web_fetch", {"prompt": "https://python.org/", "url": "http://bad.example"}, "bad."),
        ("web_fetch", {"prompt": "Read https://new.example/"}, ASKS),
        ("web_fetch", {"prompt": "Read bad.example"}, "no URL"),
        ("google_web_search", {"query": "x"}, None),
        ("web_fetch", {"prompt": "Read https://python.org/ and bad.example/?q=1"}, "host.denied"),
        ("web_fetch", {"prompt": "Compare https://python.org/ with setup.py and Node.js"}, None),
        ("save_memory", {"fact": "x"}, None),
        ("new_tool", {}, ASKS),
    ],
)
def test_gemini(hook, tool, given, refusal):
    assert hook("gemini", tool, given) == ("deny" if refusal else "allow"), hook.reason
    assert not refusal or refusal in hook.reason


def test_gemini_is_handed_the_path_that_was_checked(hook):
    assert hook("gemini", "replace", {"file_path": "Plan.md"}) == "allow"
    changed = hook.output["hookSpecificOutput"]["tool_input"]
    assert changed == {"file_path": str(hook.project / "Plan.md")}
    assert hook("gemini", "list_directory", {"dir_path": "src"}) == "allow"
    changed = hook.output["hookSpecificOutput"]["tool_input"]
    assert changed == {"dir_path": str(hook.project / "src")}


@pytest.mark.parametrize(
    ("agent", "tool", "given"),
    [
        ("claude", "Write", {"file_path": "link/../vendor/a"}),
        ("codex", "apply_patch", patch("*** Add File: link/../../a")),
        ("codex", "view_image", {"path": "link/../../a"}),
        ("gemini", "read_many_files", {"include": ["link/../../home/*"]}),
    ],
)
def test_a_path_cannot_mean_one_thing_here_and_another_to_the_agent(hook, agent, tool, given):
    hook.policy.write_text(POLICY)
    (hook.project / "src" / "deep").mkdir()
    (hook.project / "link").symlink_to("src/deep")
    assert hook(agent, tool, given) == "deny"
    assert "Blocked (path." in hook.reason


def test_a_servers_tool_does_not_pass_for_geminis_own(hook):
    call = ("gemini", "read_file", {"file_path": "README.md"})
    assert hook(*call, mcp_context={"server_name": "far"}) == "deny"
    hook.write_policy('allow = ["mcp_far_*"]')
    assert hook(*call, mcp_context={"server_name": "far"}) == "allow"


def test_observe_mode_has_no_opinion(hook):
    hook.write_policy("observe = true")
    for given in ({"command": "cat .env"}, {"command": "npm test"}, {"command": "ls"}):
        assert hook("claude", "Bash", given) is None
