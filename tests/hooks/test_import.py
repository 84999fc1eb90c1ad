"""`agentguard import claude`: the hook then decides as Claude's own rules did."""

import json

import pytest
from click.testing import CliRunner

from agentguard.cli import main


@pytest.fixture
def imported(hook):
    def run(encoding="utf-8", folder=hook.project, **permissions):
        file = folder / ".claude/settings.json"
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"permissions": permissions}, ensure_ascii=False), encoding)
        done = CliRunner().invoke(main, ["import", "claude", str(file)])
        assert done.exit_code == 0, done.output
        hook.policy.write_bytes(done.stdout_bytes)
        return done.stderr

    return run


def call(text):
    tool, _, rest = text.partition(" ")
    name = {"Bash": "command", "WebFetch": "url", "Agent": "subagent_type"}.get(tool, "file_path")
    return "claude", tool, {name: rest}


@pytest.mark.parametrize(
    ("verdict", "rule", "covered", "spared"),
    [
        ("allow", "Bash(npm run test:*)", "Bash npm run test -- -u", "Bash npm run build"),
        ("allow", "Bash(npm run test:unit)", "Bash npm run test:unit", "Bash npm run test:unit x"),
        ("allow", "Bash(make *)", "Bash make", "Bash make; python a.py"),
        ("allow", "Bash(pytest*)", "Bash pytest-3 -q", "Bash python -m pytest"),
        ("allow", "Bash(cargo test 2>&1)", "Bash cargo test 2>&1", "Bash cargo run"),
        ("allow", "Bash(./run a?b)", "Bash ./run 'a?b'", "Bash ./run axb"),
        ("allow", r'Bash(node -e "f\(\)")', "Bash node -e 'f()'", "Bash node -e 'g()'"),
        ("allow", "Bash(git commit -m ':*)", "Bash git commit -m 'a b'", "Bash git commit --amend"),
        ("allow", "Bash(make && npm ci > log)", "Bash make && npm ci > log", "Bash make"),
        ("allow", "Bash(make 2>&1 | tail)", "Bash make 2>&1 | tail", "Bash make 2>&1 | tail; ./a"),
        ("allow", "Bash(mkdir:*)", "Bash mkdir -p a/b", "Write a.py"),
        ("allow", "Bash(npm install:*)", "Bash npm install left-pad", "Bash pip install x"),
        ("allow", "Bash(curl:*)", "Bash curl https://a.example/", "WebFetch https://a.example/"),
        ("allow", "Edit(/src/**)", "Write src/é.py", "Write README.md"),
        ("allow", "Edit", "Write a.py", "Bash touch a.py"),
        ("allow", "Edit(~/notes/**)", "Write ~/notes/a.md", "Write ~/a.md"),
        ("allow", "Read(~/.zshrc)", "Read ~/.zshrc", "Write ~/.zshrc"),
        ("allow", "WebFetch(domain:a.example)", "WebFetch https://a.example/", "WebFetch http://b.example"),
        ("allow", "mcp__github", "mcp__github__get_issue", "mcp__github2__get_issue"),
        ("ask", "Bash(git log:*)", "Bash git log -1", "Bash git status"),
        ("deny", "Bash(git push:*)", "Bash git -C src push", "Bash git status"),
        ("deny", "Read(./src/**)", "Bash cat src/a.py", "Read README.md"),
        ("deny", "Agent(Explore)", "Agent Explore", "Agent Plan"),
    ],
)  # fmt: skip
def test_a_rule_covers_what_it_did_and_no_more(hook, imported, verdict, rule, covered, spared):
    assert imported(**{verdict: [rule]}) == ""
    assert hook(*call(covered)) == verdict, hook.reason
    assert hook(*call(spared)) != verdict


def test_modes_and_folders(hook, imported):
    imported("utf-16", defaultMode="acceptEdits", additionalDirectories=["../docs"])
    for text in ("Write a.py", "Write ../docs/a.md", "Bash mkdir a"):
        assert hook(*call(text)) == "allow"
    assert hook(*call("Bash npm test")) == "ask"
    imported("utf-8-sig", defaultMode="bypassPermissions", deny=["Bash(make:*)"])
    assert [hook(*call("Bash npm test")), hook(*call("Bash make"))] == ["allow", "deny"]


def test_a_slash_in_the_users_settings_starts_beside_them(hook, imported):
    imported(folder=hook.home, deny=["Edit(/plans/**)"], allow=["Edit"])
    assert hook(*call("Write ~/.claude/plans/a.md")) == "deny"
    assert hook(*call("Write plans/a.md")) == "allow"


def test_what_is_left_out_is_named_and_the_rest_holds(hook, imported):
    lost = [
        "Bash(a | b:*)",
        "Read(~/x/*.pdf)",
        "Bash(cat .env)",
        "Bash(",
        "Bash(a\x1b)",
        "Edit(\x7f)",
    ]
    said = imported(allow=[*lost, "Bash(make)"], deny=["Bash(git * main)"], defaultMode="auto")
    assert said.count("Not carried over") == len(lost) + 1
    assert "one word" in said and "\x1b" not in said
    assert hook(*call("Bash make")) == "allow"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "line 1"), ("[]", "object"), ('{"permissions": {"deny": "Bash"}}', "`deny`")],
)
def test_another_file_prints_no_policy(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    done = CliRunner().invoke(main, ["import", "claude", str(tmp_path / "a.json")])
    assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr
