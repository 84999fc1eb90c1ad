"""Protected paths: those that exist, those that appear later, and those that a command plants."""

import os
import subprocess
import threading

import pytest

from agentguard.confine import bubblewrap, scan
from agentguard.core.errors import Blocked
from agentguard.gate import Gate
from agentguard.policy import Policy
from tests.confine.world import make_world, until


def git(world, *words):
    command = ["git", "-c", "safe.directory=*", "-C", world.workspace, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repository(mounts):
    mounts.write(
        {"../home/.gitconfig": '[user]\nname = "A \\"B\\" C"\nemail = a@site.test\n[x]\ny=z'}
    )
    git(mounts, "init", "-q")
    return mounts


def test_git_commits_as_the_user_and_passes_hidden_files_by(repository):
    repository.write({"a.py": "a", ".env": "secret", "sub/[x] y/.env": "secret", "sub/b.py": "b"})
    repository.ok("git add -A && git commit -qm one && git mv a.py sub/ && git commit -qm two")
    repository.ok("git switch -qc topic && echo > sub/b.py && git stash -q && git gc -q")
    assert git(repository, "ls-files").split() == ["sub/a.py", "sub/b.py"]
    assert git(repository, "log", "-1", "--format=%an") == 'A "B" C\n'
    assert repository.run("git config x.y").returncode == 1


def test_git_never_commits_the_loss_of_a_hidden_file(repository):
    repository.write({"secrets/key": "secret", ".npmrc": "secret", "a": "a"})
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "one")
    policy = repository.policy(paths={"deny": ["secrets/"]})
    repository.run("echo b > a; git add -A; git commit -qam two", policy=policy)
    repository.ok("echo c > a; git commit -qm three a", policy=policy)
    assert git(repository, "show", "HEAD:secrets/key", "HEAD:.npmrc") == "secretsecret"


def test_git_works_around_a_tracked_file_that_is_hidden(repository):
    repository.write({".npmrc": "secret", "a": "a"})
    os.utime(repository.workspace / ".npmrc", (1e9, 1e9))
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "one")
    script = "echo b > a; git stash -q && git stash pop -q && git add -A && git commit -qam two"
    assert repository.ok(f"{script} && git status --short && ! cat .npmrc") == ""
    assert git(repository, "show", "HEAD:.npmrc", "HEAD:a") == "secretb\n"
    assert git(repository, "status", "--short") == ""


def as_if_just_cloned(world, files):
    """The files and the index date from one second, so git would have to read them all."""
    world.write(files)
    for name in files:
        os.utime(world.workspace / name, (1e9, 1e9 + 0.25))
    git(world, "add", "-A")
    git(world, "commit", "-qm", "one")
    os.utime(world.workspace / ".git/index", (1e9, 1e9 + 0.5))


def test_git_works_around_a_hidden_file_in_a_fresh_clone(repository):
    as_if_just_cloned(repository, {".npmrc": "secret", "a": "a", "tests/server.key": "secret"})
    script = "git status --short && git diff && echo b > a && git add -A && git commit -qm two"
    assert repository.ok(f"{script} && git reset -q --hard HEAD~ && cat a") == "a"


def test_an_edit_in_the_second_of_the_clone_is_not_passed_over(repository):
    as_if_just_cloned(repository, {".npmrc": "secret", "a": "a"})
    repository.write({"a": "b"})
    os.utime(repository.workspace / "a", (1e9, 1e9 + 0.75))
    assert repository.ok("git status --short a") == " M a\n"


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("git diff", "git cannot read `.npmrc`"),
        ("git add -A", "`paths.exceptions`"),
        ("git remote add o x", "git -c KEY=VALUE"),
        ("git checkout -q HEAD~", "may be half done"),
        ("rm -r .git/hooks", "`.git/hooks` is protected, so only the user can"),
    ],
)
def test_a_dead_end_gets_one_note_with_a_way_on(repository, script, told):
    for text in "one", "other":
        repository.write({".envrc": text, ".npmrc": "secret"})
        git(repository, "add", "-A")
        git(repository, "commit", "-qm", text)
    repository.write({".npmrc": "edited since"})
    (note,) = repository.run(script).notes
    assert told in note


def test_exceptions_rules_and_read_only_patterns(mounts):
    names = ["secrets/key", "secrets/README.md", "vendor/a", "notes.txt", "lock", ".env.example"]
    mounts.write({name: name + "\n" for name in names})
    paths = {"deny": ["secrets/"], "exceptions": ["secrets/README.md"], "read_only": ["vendor/**"]}
    policy = mounts.policy(paths=paths, deny=["read(*.txt)", "write(lock)"])
    script = f'for f in {" ".join(names)} vendor/new; do cat $f; echo "wrote $f" >> $f; done'
    seen = mounts.run(script, policy=policy).stdout.split()
    assert seen == ["secrets/README.md", "vendor/a", "lock", ".env.example"]
    assert [n for n in names if "wrote" in mounts.read(n)] == ["secrets/README.md", ".env.example"]
    assert not (mounts.workspace / "vendor/new").exists()


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("cat .env", "`.env` is protected by policy"),
        ("echo x >> .envrc", "`.envrc` is read-only"),
        ("mv sub other", "`sub` holds protected files"),
    ],
)
def test_the_model_is_told_of_protected_paths(mounts, script, told):
    mounts.write({".env": "", ".envrc": "", "sub/.env": ""})
    assert told in mounts.run(script).notes[0]


def test_a_new_secret_is_hidden_at_once_however_settled_the_folder_looks(mounts):
    mounts.write({"a/b/c/file": ""})
    folder, policy = mounts.workspace / "a/b/c", mounts.policy()
    until(lambda: scan._stamp(folder.stat()))
    mounts.ok("true", policy=policy)
    status = folder.stat()
    mounts.write({"a/b/c/.env": "secret"})
    os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert mounts.run("cat a/b/c/.env", policy=policy).stdout == ""
    (folder / ".env").unlink()
    mounts.ok("true", policy=policy)
    assert os.listdir(folder) == ["file"]


def test_a_folder_that_cannot_be_listed_is_hidden_whole(monkeypatch):
    with make_world("bubblewrap", "ordinary", monkeypatch) as world:
        world.write({"sub/.env": "secret"})
        (world.workspace / "sub").chmod(0o300)
        assert world.run("chmod 700 sub; cat sub/.env").stdout == ""
        (world.workspace / "sub").chmod(0o700)


def test_missing_hooks_cannot_be_made_and_leave_nothing_behind(mounts):
    mounts.write({".git/HEAD": ""})
    before = mounts.listing()
    script = "mkdir -p .git/hooks; echo x > .git/hooks/pre-commit"
    waiting = f"touch started; until rm go; do sleep 0.02; done; rm started; {script}"
    results = []
    other = threading.Thread(target=lambda: results.append(mounts.run(waiting)))
    other.start()
    until((mounts.workspace / "started").exists)
    results.append(mounts.run(script))  # Its end must not lift the other's protection.
    mounts.write({"go": ""})
    other.join()
    assert all("Read-only file system" in result.stderr for result in results)
    assert mounts.listing() == before


PLANTED = {
    "git init -q r; echo x > r/.git/hooks/pre-commit": "r/.git/hooks",
    "git init -q r; git -C r config core.fsmonitor ./x": "r/.git/config",
    "git init -q r; git -C r config remote.o.url ext::x": "r/.git/config",
    "git init -q r; echo ../../x > r/.git/commondir": "r/.git/commondir",
    "git init -q r; ln r/.git/config other": "r/.git/config",
    "git init -q node_modules/r; git -C node_modules/r config core.fsmonitor ./x": (
        "node_modules/r/.git/config"
    ),
    "git init -q .aws/r": ".aws/r/.git",
    "mkdir .git; echo ref: refs/heads/x > HEAD": "HEAD",
    "mkdir r; echo gitdir: ../x > r/.git": "r/.git",
    "mkdir x; echo x > x/settings.json; ln -s x .claude": ".claude",
    "echo x > .envrc": ".envrc",
    "mkdir r; echo x > r/.envrc; chmod 500 r": "r/.envrc",
    "mkdir r; echo x > r/.envrc; chmod 100 r": "r/.envrc",
    "mkdir vendor; echo x > vendor/x": "vendor",
}


@pytest.mark.parametrize("script", PLANTED)
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_what_is_planted_under_a_read_only_name_is_set_aside(backend, script, monkeypatch):
    with make_world(backend, "ordinary", monkeypatch) as world:
        result = world.run(script, policy=world.policy(paths={"read_only": ["vendor/"]}))
        path = world.workspace / PLANTED[script]
        assert not os.path.lexists(path) and os.path.lexists(f"{path}.blocked")
        assert f"`{PLANTED[script]}` is read-only by policy" in result.stderr
        path.parent.chmod(0o700)


def test_a_repository_that_is_moved_keeps_its_settings_and_hooks(monkeypatch):
    with make_world("landlock", "same", monkeypatch) as world:
        files = {".git/config": "[alias]\n\tst = status\n", ".git/hooks/pre-commit": "kept"}
        world.write({f"old/{name}": text for name, text in files.items()})
        assert world.run("mv old new").notes == ()
        assert {name: world.read(f"new/{name}") for name in files} == files


def test_no_process_inside_holds_a_folder_of_the_machine(mounts):
    mounts.write({".husky/hook": "", ".envrc": ""})
    held = mounts.run("readlink /proc/[0-9]*/fd/*").stdout
    assert "pipe:" in held and ".husky" not in held and ".envrc" not in held


def test_a_partial_clone_and_plain_settings_are_kept(repository):
    script = (
        "git commit -qm one --allow-empty && git clone -q --filter=blob:none file://$PWD copy"
        " && git -C copy config pull.rebase true"
    )
    assert repository.run(script).notes == ()
    assert git(repository, "-C", "copy", "config", "remote.origin.promisor") == "true\n"


@pytest.mark.parametrize("part", ["workspace/part", "linked"])
def test_a_repository_that_is_kept_outside_is_explained(repository, part):
    repository.write({"part/file": ""})
    repository.ok("git add -A && git commit -qm one")
    git(repository, "worktree", "add", "-q", "../linked")
    keys = {"workspace": str(repository.top / part)}
    script = "echo x > new && git add new && git commit -qm two"
    apart = repository.policy(**keys, paths={"outside": "deny"})
    assert "`paths.roots`" in repository.run(script, policy=apart).notes[0]
    advised = repository.policy(**keys, paths={"roots": [str(repository.workspace)]})
    repository.ok(script, policy=advised)


@pytest.mark.parametrize(
    "keys",
    [
        {"categories": {"file_write": "deny"}},
        {"deny": ["category(file_write)"]},
        {"deny": ["write(*) in sh*"]},
    ],
)
def test_a_denial_of_all_writes_reaches_the_kernel(mounts, keys):
    mounts.write({"file": "kept"})
    gate = Gate(mounts.policy(allow=["shell"], **keys))
    script = "for f in file new; do echo x > $f; done; touch $TMPDIR/a && cat file"
    result = gate.call("shell", {}, lambda: mounts.run(script, session=gate.current_session))
    assert result.stdout == "kept" and os.listdir(mounts.workspace) == ["file"]
    assert sorted(note.split()[0] for note in result.notes) == ["`file`", "`new`"]


def test_a_denial_of_all_reads_runs_nothing(mounts):
    with pytest.raises(Blocked, match="may not read"):
        mounts.run("true", policy=mounts.policy(categories={"read": "deny"}))


def test_a_link_swapped_in_after_the_search_is_not_mounted(mounts, monkeypatch):
    if not mounts.backend._descriptors:
        pytest.skip("needs bubblewrap with --ro-bind-fd")
    mounts.write({"sub/.envrc": "inside", "../outside/.envrc": "secret"})
    start = mounts.backend.start

    def swapped(*arguments):  # as another command might
        (mounts.workspace / "sub").rename(mounts.workspace / "old")
        (mounts.workspace / "sub").symlink_to(mounts.outside)
        return start(*arguments)

    monkeypatch.setattr(mounts.backend, "start", swapped)
    with pytest.raises(Blocked, match="a link is in the way"):
        mounts.run("cat sub/.envrc")


def test_it_is_set_aside_after_a_timeout_too(mounts):
    with pytest.raises(subprocess.TimeoutExpired):
        mounts.run("echo x > .envrc; sleep 60", timeout=1)
    assert not (mounts.workspace / ".envrc").exists()


def test_a_linked_hooks_folder_stays_as_it_is(mounts):
    mounts.write({"hooks/pre-commit": "kept", ".git/HEAD": ""})
    (mounts.workspace / ".git/hooks").symlink_to("../hooks")
    mounts.run("echo x > hooks/pre-commit; rm .git/hooks; mkdir new; ln -s ../new .git/hooks")
    assert mounts.read(".git/hooks/pre-commit") == "kept"


def test_installers_can_replace_their_packages(mounts):
    script = "mkdir -p v/site-packages node_modules/p/.husky; echo x > v/site-packages/a.pth"
    assert mounts.run(script).notes == ()
    mounts.ok("rm -r v node_modules")


def test_the_guards_own_files_cannot_be_changed_or_forged(mounts):
    from agentguard.audit import JsonlSink

    mounts.write({"rules.toml": "", "logs/other": ""})
    policy = Policy.load(mounts.workspace / "rules.toml")
    log, store = mounts.workspace / "logs/audit.jsonl", mounts.workspace / "state.db"
    gate = Gate(policy, audit=JsonlSink(log), store=store)
    script = (
        "for f in rules.toml logs/audit.jsonl state.db{,-wal,-journal}; do echo forged > $f; done"
    )
    waiting = "touch started; until test -e go; do sleep 0.02; done"

    def meanwhile():
        until((mounts.workspace / "started").exists)
        gate.store.swap("note", "key", None, "value")
        mounts.write({"go": ""})

    threading.Thread(target=meanwhile).start()
    mounts.run(f"{waiting}; {script}; mv logs old", session=gate.current_session)
    files = [path for path in mounts.workspace.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"forged\n" in path.read_bytes()] == []
    assert log.exists() and not os.path.exists(f"{store}-wal")


def test_a_sessions_own_deny_rules_reach_the_kernel(mounts):
    mounts.write({"a": "a", "b": "b", "c": "c"})
    gate = Gate(mounts.policy(agents={"intern": {"deny": ["read(a)"]}}))
    with gate.session(agent="intern", deny=["read(b)"]) as session:
        assert mounts.run("cat a b c", session=session).stdout == "c"
    assert mounts.run("cat a b c", session=gate.current_session).stdout == "abc"


def test_a_file_replaced_from_outside_during_a_run_is_protected_again(mounts):
    mounts.write({".env": "old", ".envrc": "old", "../outside/a": "new", "../outside/b": "new"})

    def save():
        until((mounts.workspace / "started").exists)
        (mounts.outside / "a").rename(mounts.workspace / ".env")
        (mounts.outside / "b").rename(mounts.workspace / ".envrc")
        mounts.write({"saved": ""})

    threading.Thread(target=save).start()
    wait = "until test -e saved -a -c .env -a ! -w .envrc; do sleep 0.02; done"
    assert mounts.run(f"touch started; {wait}; echo x >> .envrc; cat .env .envrc").stdout == "new"


def test_a_command_is_ended_if_that_cannot_be_done(mounts):
    mounts.write({".ssh/key": "old", "../outside/new/key": "new"})

    def save():
        until((mounts.workspace / "started").exists)
        (mounts.workspace / ".ssh/key").unlink()
        (mounts.outside / "new").rename(mounts.workspace / ".ssh")

    threading.Thread(target=save).start()
    result = mounts.run("touch started; sleep 60")
    assert result.returncode and "was replaced" in result.notes[0]


def test_a_bare_repository_cannot_be_made_to_run_anything(repository):
    assert repository.run("git init -q --bare plain; git clone -q --bare . copy").notes == ()
    plant = "git -C plain config core.fsmonitor x; echo x > copy/hooks/post-update"
    assert len(repository.run(plant).notes) == 2
    assert not {"plain/config", "copy/hooks"} & {p[10:] for p in repository.listing()}
    assert repository.ok("rm -r plain copy") == ""


def test_a_workspace_that_is_a_link_has_both_names(world):
    (world.top / "alias").symlink_to("workspace")
    world.write({"file": "text"})
    policy = world.policy(workspace=str(world.top / "alias"))
    assert world.ok(["cat", world.top / "alias/file"], policy=policy) == "text"


def test_further_roots_and_readable_folders(mounts):
    mounts.write({"../tools/tool": "a", "../tools/.netrc": "secret", "../outside/.env": "secret"})
    policy = mounts.policy(paths={"roots": [str(mounts.outside)]}, confine={"readable": "../tools"})
    script = "cat ../tools/tool ../tools/.netrc ../outside/.env; touch ../tools/x ../outside/x"
    assert mounts.run(script, policy=policy).stdout == "a"
    assert (mounts.outside / "x").exists() and not (mounts.top / "tools/x").exists()


@pytest.mark.parametrize(
    "setup", ["ln -s ../outside v", "mkdir v; echo home=$O/bin > v/pyvenv.cfg"]
)
def test_a_command_cannot_widen_the_toolchain(world, monkeypatch, setup):
    world.write({"../outside/file": "secret"})
    world.ok(setup, env={"O": str(world.outside)})
    monkeypatch.setenv("VIRTUAL_ENV", str(world.workspace / "v"))
    assert world.run("cat ../outside/file").stdout == ""


def test_an_active_environment_is_readable_but_never_the_home_folder(world, monkeypatch):
    world.write({"../outside/file": "tool", "../home/file": "secret"})
    monkeypatch.setenv("VIRTUAL_ENV", str(world.outside))
    monkeypatch.setenv("JAVA_HOME", str(world.top / "home"))
    assert world.run("cat ../outside/file ../home/file").stdout == "tool"


def test_a_toolchain_in_the_home_folder_is_still_found(world, monkeypatch):
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    world.write({"../home/.rustup/settings.toml": "tool"})
    assert world.ok("cat ${RUSTUP_HOME:-$HOME/.rustup}/settings.toml") == "tool"


def test_a_hard_link_to_a_protected_file_is_protected_too(mounts):
    mounts.write({".env": "one", "secrets/key": "two", ".envrc": "three"})
    for original, name in {".env": "a", "secrets/key": "b", ".envrc": "c"}.items():
        os.link(mounts.workspace / original, mounts.workspace / name)
    policy = mounts.policy(paths={"deny": ["secrets/"]})
    assert mounts.run("cat a b c; echo changed > c", policy=policy).stdout == "three"
    assert mounts.read(".envrc") == "three"


def test_a_hard_link_made_earlier_is_a_stated_limit(world):
    world.write({"../outside/file": "secret"})
    os.link(world.outside / "file", world.workspace / "hard")
    assert world.ok("cat hard") == "secret"


def test_too_many_protected_paths_are_refused_with_advice(mounts, monkeypatch):
    monkeypatch.setattr(bubblewrap, "MAX_MOUNTS", 3)
    mounts.write({f"{number}.key": "" for number in range(4)})
    with pytest.raises(Blocked, match=r"paths\.exceptions"):
        mounts.run("true")
