"""An agent takes seconds to start, so each test goes through many calls in one session."""

import re

import pytest

from tests.clients.clients import SECRET
from tests.support import GITHUB_TOKEN, eventually

POLICY = 'ask = ["shell(touch *)"]'
READS_ENV = """python3 -c "print(open('.e' + 'nv').read())\""""
AWKWARD = 'it\'s ! $(x) `y` \\ "é"'


def only(name):
    return pytest.mark.parametrize("client", [name], indirect=True)


def test_deny_ask_allow_edit_and_confine(client):
    client.install(POLICY, "--confine")
    asked = client.shell(f"touch asked; {READS_ENV}")

    def again(results):
        assert list(client.temporary.glob("agentguard-*/*/socket")), "the sandbox is not running"
        if client.name != "claude":  # The others are asked through the store.
            assert not (client.project / "asked").exists()
            client.approve(results[-1])
        return asked

    (client.project / "notes.txt").write_text(f"{GITHUB_TOKEN}\n")
    denied, allowed, _, confined, _, approved = client.run(
        client.shell("cat .env"),
        client.shell(f"cat > copy notes.txt - <<'END'\n{AWKWARD}\nEND\ncat copy; exit 3"),
        client.write("src/new.txt", "written\n"),
        client.shell(READS_ENV),
        asked,
        again,
    )
    assert "path.protected" in denied
    assert AWKWARD in allowed and "[REDACTED:" in allowed and re.search("(?i)code:? 3", allowed)
    assert (client.project / "src/new.txt").read_text() == "written\n"
    assert "PermissionError" in confined and "hidden from commands" in confined
    assert (client.project / "asked").exists() and "PermissionError" in approved
    assert not any(SECRET in body or GITHUB_TOKEN in body for body in client.model.bodies)
    if client.name == "claude":
        assert ["touch" in prompt["decision_reason"] for prompt in client.prompts] == [True, True]
    assert {"decision", "result"} <= {event["kind"] for event in client.events()}
    eventually(lambda: not list(client.temporary.glob("agentguard-*/*/socket")))


def test_without_confinement_a_result_is_redacted_after_the_call(client):
    client.install("", "--no-confine")
    (client.project / "notes.txt").write_text(f"before {GITHUB_TOKEN}\n")
    [shown] = client.run(client.shell("cat notes.txt"))
    assert "before [REDACTED:" in shown
    assert not any(GITHUB_TOKEN in body for body in client.model.bodies)


@pytest.mark.parametrize("option", ["--confine", "--no-confine"])
def test_a_command_that_deletes_much_is_reported_and_undone(client, option):
    client.install('allow = ["shell(sh clean.sh)"]', option)
    (client.project / "clean.sh").write_text("rm -r src")
    for number in range(5):
        (client.project / f"src/{number}.py").write_text(str(number))
    client.run(client.write("new.txt", "written\n"), client.shell("sh clean.sh"))
    assert "deleted or emptied 5 files" in client.model.bodies[-1]
    (client.project / "mine.txt").touch()
    assert "not seen" not in "".join(client.agentguard("undo", "--yes").stdout for _ in range(2))
    assert (client.project / "src/4.py").exists() and (client.project / "mine.txt").exists()
    assert not (client.project / "new.txt").exists()


@only("claude")
def test_claude_keeps_its_rules_and_folder_and_reads_its_own_output(client):
    def named(results):
        return re.search(r"/\S+/(tool-results/\w+\.txt|tasks/\w+\.output)", results[-1])[0]

    client.install("")
    (client.project / ".claude").mkdir()
    (client.project / ".claude/settings.json").write_text('{"permissions":{"deny":["Bash(make)"]}}')
    own_rule, _, folder, _, long, _, background = client.run(
        client.shell("make"),
        client.shell("cd src"),
        client.shell("pwd"),
        client.shell("seq 30000"),
        lambda results: client.shell(f"tail -n 1 {named(results)}"),
        client.shell("echo started", run_in_background=True),
        lambda results: ("Read", {"file_path": named(results)}),
    )
    assert "claude.own_rule" in own_rule
    assert folder == str(client.project / "src")
    assert "30000" in long
    assert "Blocked" not in background and not client.prompts


@only("codex")
def test_codex_never_runs_in_neither_sandbox(client):
    client.install("", "--confine")
    escapes = client.shell("""python3 -c "open('../home/escaped', 'w')\"""")
    # The rule that lets our sandbox take the place of Codex's is missing.
    rule = client.rules.read_text()
    client.rules.unlink()
    [nested] = client.run(escapes)
    assert "code 125" in nested and "cannot start inside Codex's" in nested
    # The hook has changed, and so is no longer trusted.
    client.rules.write_text(rule)
    client.settings_path.write_text(client.settings_path.read_text().replace("out 20", "out 21"))
    [unhooked] = client.run(escapes)
    assert "Read-only file system" in unhooked and "agentguard:" not in unhooked
    assert not (client.home / "escaped").exists()


@only("gemini")
def test_gemini_shows_its_own_prompt_only_for_what_the_policy_asks(client):
    client.install(POLICY)
    client.model.script = [
        client.shell("python3 -c 'print(6 * 7)' > answer; cat answer", "src"),
        client.shell(f"touch asked; {READS_ENV}"),
    ]
    with client.terminal("-m", "gemini-2.5-pro", "-i", "go") as expect:
        expect("needs approval under the rule")
        assert not (client.project / "asked").exists()
        expect(lambda: True, "\r")
        expect(client.model.finished.is_set)
    assert (client.project / "src/answer").read_text() == "42\n"
    assert (client.project / "asked").exists() and "PermissionError" in client.model.results[1]
