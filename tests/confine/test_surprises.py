"""What the sandbox hides must not make a tool destroy or misreport something."""

import os
import shutil
import subprocess

import pytest

from agentguard import Blocked, Gate, Policy, ToolSpec
from agentguard.confine.exposed import scrubber
from tests.confine.world import SYSTEM_PYTHON, make_world

COMMIT = "git commit -q --allow-empty -m a"


def outside(world, script):
    options = {"cwd": world.workspace, "capture_output": True, "text": True, "check": True}
    return subprocess.run(["bash", "-ec", script], **options).stdout


def program(world, name, text):
    world.write({name: f"#!/bin/sh\n{text}\n"})
    (world.workspace / name).chmod(0o755)


def settings(world, more=""):
    world.write({"../home/.gitconfig": f"[user]\nname = A\nemail = a@home.test\n{more}"})


@pytest.fixture
def repository(mounts):
    settings(mounts)
    mounts.write({"a": "1", "pkg/a": "1"})
    outside(mounts, "git init -q; git add -A; git commit -qm one")
    return mounts


def test_pruning_spares_a_live_worktree(repository):
    outside(repository, "git worktree add -q ../live")
    outside(repository, "cd ../live; echo secret > staged; git add staged")
    assert repository.run("git worktree prune; git gc -q --prune=now; cat ../live/*").stdout == ""
    assert outside(repository, "ls .git/worktrees; git -C ../live show :staged") == "live\nsecret\n"


@pytest.mark.parametrize(
    ("setup", "folder"),
    [
        ("git worktree add -q ../linked", "linked"),
        (":", "workspace/pkg"),
        (
            "git clone -q . ../up; git -c protocol.file.allow=always submodule add -q ../up lib",
            "workspace/lib",
        ),
    ],
    ids=["worktree", "package", "submodule"],
)
def test_a_part_of_a_repository_works_as_the_workspace(repository, setup, folder):
    outside(repository, setup)
    policy = repository.policy(workspace=str(repository.top / folder))
    repository.ok("echo 2 > a; git add -A; git commit -qm two", policy=policy)
    changed = outside(repository, f"git -C ../{folder} show --name-status --format= --relative")
    assert changed == "M\ta\n"
    plant = 'git config core.pager x || echo x > "$(git rev-parse --git-path hooks)/pre-commit"'
    assert repository.run(plant, policy=policy).returncode
    assert repository.run(f"echo 3 > {repository.workspace}/a", policy=policy).returncode


def test_denying_the_repository_keeps_a_package_apart(repository):
    keys = {"workspace": str(repository.workspace / "pkg")}
    policy = repository.policy(paths={"deny": [f"{repository.workspace}/.git/"]}, **keys)
    assert repository.run("git log; cat ../a", policy=policy).stdout == ""


@pytest.mark.parametrize("condition", ["gitdir:{}/", "gitdir/i:{}/.GIT", "onbranch:topic"])
def test_a_commit_gets_the_identity_that_it_would_get_outside(repository, condition):
    repository.write(
        {"../home/office": "[user]\nemail = a@work.test\n[http]\nextraHeader = secret"}
    )
    settings(repository, f'[includeIf "{condition.format(repository.workspace)}"]\npath = office')
    said = repository.ok(f"git switch -qc topic; {COMMIT}; git log -1 --format=%ae; cat ~/.git*")
    assert said.startswith("a@work.test\n") and "secret" not in said


def test_a_global_hook_is_run_or_reported(repository):
    program(repository, "../home/hooks/pre-commit", "echo refused >&2; exit 1")
    settings(repository, "[core]\nhooksPath = ~/hooks")
    assert repository.run(COMMIT).stderr == "refused\n"
    outside(repository, "cd ../home; mv hooks/pre-commit check; ln -s ../check hooks/pre-commit")
    assert "skipped the hooks" in repository.run(COMMIT).notes[0]
    assert repository.run("git status").notes == ()


def test_a_hooks_folder_in_the_workspace_is_read_only(repository):
    program(repository, "tools/pre-commit", ":")
    outside(repository, "git config core.hooksPath tools")
    assert repository.run("echo x > tools/post-commit").returncode


def test_a_commit_that_would_have_been_signed_is_reported(repository):
    settings(repository, "[commit]\ngpgSign = true")
    result = repository.run(COMMIT)
    assert result.returncode == 0 and "not signed" in result.notes[0]


def test_git_is_not_given_a_mask_in_silence(repository):
    repository.write({".env": "secret", ".env.test": "secret", ".gitignore": ".env*\n!.env.test"})
    repository.run("git add -A")
    assert ".env" not in outside(repository, "git ls-files")
    assert "git rm --cached" in repository.run("git add -f .env").notes[-1]


@pytest.mark.parametrize("place", [".local/share/mise/installs/python/3", "my/own/python"])
def test_an_environment_is_followed_to_its_interpreter(mounts, place):
    python = mounts.top / "home" / place / "bin/python3"
    python.parent.mkdir(parents=True)
    shutil.copy(os.path.realpath(SYSTEM_PYTHON), python)
    mounts.write({"app/env/pyvenv.cfg": f"home = {python.parent}\n", "../home/my/notes": "secret"})
    outside(mounts, f"mkdir app/env/bin; ln -s {python} app/env/bin/python")
    script = f"app/env/bin/python -c 'print(1)'; cat {mounts.top}/home/my/notes"
    assert mounts.run(script).stdout == "1\n"


def test_a_forged_environment_shows_nothing(mounts):
    program(mounts, "../outside/bin/python3", "secret")
    mounts.ok(
        f"mkdir -p .venv/bin; ln -s {mounts.outside}/bin/python3 .venv/bin/python;"
        f" echo home = {mounts.outside}/bin > .venv/pyvenv.cfg"
    )
    assert mounts.run("cat .venv/bin/python").stdout == ""


def test_a_program_is_followed_through_its_link_or_reported(mounts, monkeypatch):
    program(mounts, "../outside/far", "echo far")
    shutil.copy("/bin/sh", mounts.outside / "shell")
    (folder := mounts.top / "home/.local/bin").mkdir(parents=True)
    (folder / "near").symlink_to(mounts.outside / "shell")
    monkeypatch.setenv("PATH", f"{folder}:{mounts.outside}:{os.environ['PATH']}")
    result = mounts.run("near -c 'echo near'; far; absent")
    assert result.stdout == "near\n"
    assert [note.partition(" at ")[0] for note in result.notes] == ["`far` is installed"]


def test_a_version_manager_finds_its_programs_and_versions(world):
    program(world, "../home/.asdf/installs/tool", "cat ~/.tool-versions")
    mise = '[tools]\nnode = "22"\n[env]\nTOKEN = "secret"'
    world.write({"../home/.tool-versions": "ruby 3\n", "../home/.config/mise/config.toml": mise})
    assert world.ok('"$ASDF_DATA_DIR/installs/tool"') == "node 22\nruby 3\n"


@pytest.mark.parametrize("tracked", [False, True])
def test_a_look_for_a_hidden_file_is_told_whatever_the_exit_code(repository, tracked):
    repository.write({".env": "A=1", "load.sh": "test -f .env && cat .env 2>&-; true"})
    if tracked:
        outside(repository, "git add -A; git commit -qm two")
    result = repository.run("sh load.sh")
    assert result.returncode == 0 and "`.env` is protected" in result.notes[0]
    assert repository.run("ls -A; git status; cat a").notes == ()


def test_a_hidden_folder_that_a_command_names_is_told(mounts):
    mounts.write({".aws/config": "secret"})
    assert "`.aws` is protected" in mounts.run("cat .aws/config 2>&-; true").notes[0]


def test_an_exposed_file_can_be_loaded_and_its_values_are_scrubbed(repository):
    repository.write({".env": 'MODE=test\nDB="pg://u:pass-word@db/x"\n', ".env.live": "A=1"})
    policy = repository.policy(confine={"expose": [".env"]})
    script = '. ./.env; echo $MODE $DB; printf %s "$DB" | base64; cat .env.live; echo >> .env'
    result = repository.run(f"{script}; git add -A", policy=policy)
    assert (
        result.stdout.startswith("test [REDACTED:DB]\n[REDACTED:DB]") and "A=1" not in result.stdout
    )
    assert repository.read(".env").count("\n") == 2
    assert ".env" not in outside(repository, "git ls-files")


@pytest.mark.parametrize(
    ("line", "keys", "allowed"),
    [
        ("set -a; . ./.env; pytest", {}, True),
        ("uv run --env-file .env pytest", {}, True),
        ("cat .env", {}, False),
        ("pytest; cp .env copy", {}, False),
        (". ./.env.live", {}, False),
        (". ./.env", {"deny": ["read(.env)"]}, False),
    ],
)
def test_the_gate_lets_a_confined_program_load_an_exposed_file(tmp_path, line, keys, allowed):
    for name in (".env", ".env.live"):
        (tmp_path / name).write_text("A=1")
    gate = Gate(Policy.preset("coding", workspace=tmp_path, confine={"expose": [".env"]}, **keys))
    for confined in (True, False):
        spec = ToolSpec(runs="command", confined=confined)
        assert gate.check("shell", {"command": line}, spec=spec).allowed == (allowed and confined)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "form", ["%s", "K=%s\r\n", "export K='%s' # c", "K=`%s`", 'K="a\n%s"', '{"k": ["a", "%s"]}']
)
def test_a_value_is_scrubbed_however_its_file_is_saved(tmp_path, form, encoding):
    (tmp_path / "file").write_text(form % "made-up-value", encoding)
    assert scrubber([str(tmp_path / "file")])("a made-up-value").startswith("a [REDACTED:")


def test_an_exposed_file_that_is_too_large_to_scrub_is_refused(mounts):
    mounts.write({".env": "#\n" * 600_000})
    with pytest.raises(Blocked, match="over 1 MB"):
        mounts.run("true", policy=mounts.policy(confine={"expose": [".env"]}))


def test_a_local_policy_cannot_expose_what_the_central_one_hides(mounts):
    mounts.write({".env": "A=1"})
    gate = Gate(mounts.policy(confine={"expose": [".env"]}), central=Policy())
    assert mounts.run("cat .env", session=gate.current_session).stdout == ""


def test_an_environment_whose_interpreter_stays_hidden_is_read_only(mounts):
    program(mounts, "../outside/bin/python3", "a wrapper")
    mounts.write({".venv/pyvenv.cfg": "", ".venv/lib/mine.py": "kept"})
    outside(mounts, f"mkdir .venv/bin; ln -s {mounts.outside}/bin/python3 .venv/bin/python")
    assert "`confine.readable`" in mounts.run("rm -r .venv").stderr
    assert mounts.read(".venv/lib/mine.py") == "kept"


def test_an_ordinary_user_is_told_of_a_look_too(monkeypatch):
    with make_world("bubblewrap", "ordinary", monkeypatch) as world:
        world.write({".env": "A=1"})
        assert "looked for it" in world.run("test -f .env; true").notes[0]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("tracked", [False, True])
def test_npm_gets_the_projects_settings_without_its_tokens(repository, tracked):
    npmrc = "\ufeffregistry=http://site.test/\r\n//site.test/:_authToken=secret\r\n"
    repository.write({".npmrc": npmrc, "package.json": "{}"})
    if tracked:
        outside(repository, "git add -A; git commit -qm two")
    script = "npm config get registry update-notifier; cat .npmrc ~/.npmrc; git status -s .npmrc"
    said = repository.run(script).stdout
    assert said.startswith("registry=http://site.test/\nupdate-notifier=false\n")
    assert "secret" not in said and ".npmrc" not in said
