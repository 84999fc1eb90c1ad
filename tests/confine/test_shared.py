"""The sandbox that a session's commands share."""

import gc
import glob
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from agentguard import confine
from agentguard.confine import shared, system
from agentguard.confine.tree import ProcessGroup
from agentguard.core.errors import Blocked
from agentguard.gate import Gate
from tests.confine.world import SYSTEM_PYTHON, running, until

SERVE = f"{SYSTEM_PYTHON} -m http.server 8765 --bind 127.0.0.1"
FETCH = "curl -sS --retry 30 --retry-delay 1 --retry-connrefused http://localhost:8765/page"


@pytest.fixture
def start(request):
    """Opens a session in a world, and returns it with the way to run its commands."""

    def start(world, id=None, **keys):
        session = Gate(world.policy(**keys)).session(id=id)
        request.addfinalizer(partial(shared.end, session, world.backend))
        return session, partial(world.run, session=session, shared=True)

    return start


def linger(world):
    return f"(exec -a {world.marker} sleep 60) &"


def files_named(name):
    return glob.glob(f"{system.sandboxes_folder()}/*/*/{name}")  # Folders may vanish meanwhile.


def test_the_temporary_and_home_folders_last_for_one_session_only(world, start):
    session, run = start(world)
    assert run('echo a > "$TMPDIR/a"; mkdir ~/.cache; echo b > ~/.cache/b').notes == ()
    assert run('cat "$TMPDIR/a" ~/.cache/b').stdout == "a\nb\n"
    listing = 'ls "$TMPDIR/a" ~/.cache'
    assert world.run(listing, session=session).stdout == ""
    with session.gate.session() as other:
        assert world.run(listing, session=other, shared=True).stdout == ""
    assert run(f"ls {system.sandboxes_folder()}").stdout == ""


def test_a_server_answers_the_next_command_and_can_be_ended_by_it(each_user):
    each_user.write({"page": "hello"})

    def scenario():
        with Gate(each_user.policy()).session() as session:
            run = partial(confine.run, session=session, shared=True, text=True, timeout=60)
            first = run(f"{SERVE} & (exec -a {each_user.marker} sleep 60) & echo $!")
            if first.backend == "landlock":
                return first.notes
            # Each request makes the server write to a pipe whose command has ended.
            pages = [run(FETCH).stdout for _ in range(2)]
            assert pages == ["hello"] * 2 and running(each_user.marker)
            assert f"{first.stdout.strip()} (sleep)" in first.notes[0]
            assert run(f"kill {first.stdout}").returncode == 0
            return first.notes

    note = each_user.call(scenario)[-1]
    assert ("were ended" if each_user.backend.name == "landlock" else "Still running") in note
    until(lambda: not running(each_user.marker))


def test_a_shared_command_is_confined_as_any_other(mounts, start, site):
    mounts.write({".env": "secret", "../outside/file": "secret"})
    _, run = start(mounts)
    run(linger(mounts))
    mounts.write({"new/.env": "secret"})
    script = (
        f"cat .env new/.env ../outside/file /proc/*/root{mounts.outside}/file /proc/1/environ;"
        f" curl -s http://127.0.0.1:{site.port}/; ls /proc/{os.getpid()}/cwd /proc/1/fd/*/;"
        " grep -c 'CapPrm:.0*$' /proc/self/status; unshare --user echo nested; ls /proc/self/fd"
    )
    assert run(script).stdout.split() == ["1", "0", "1", "2", "3"]
    assert run("test -w /proc/sys/vm/swappiness").returncode == 1
    assert "agentguard-" in run("cat /proc/1/cmdline").stdout
    assert run("touch /tmp/a; kill -INT 1; kill -9 1; sleep 0.1").returncode == 0
    assert run("ls /tmp/a").returncode == 0


@pytest.mark.parametrize("way", ["stop", "gate stop", "with", "idle", "end"])
def test_all_of_it_ends(world, start, way):
    session, run = start(world, confine={"idle_timeout": 1.5} if way == "idle" else {})
    with session:
        run(f'touch "$TMPDIR/{world.marker}"; {linger(world)}')
        assert files_named(world.marker)
        ways = {"stop": session.stop, "gate stop": session.gate.stop}
        ways["end"] = partial(shared.end, session, world.backend)
        ways.get(way, bool)()
        if way != "with":
            until(lambda: not files_named(world.marker))
        if way == "idle":
            assert "idle for 1.5 seconds" in run("true").notes[0]
    assert not files_named(world.marker) and not running(world.marker)


def test_a_session_that_is_entered_again_is_told_of_its_new_sandbox(world, start):
    session, run = start(world)
    with session:
        run("true")
    with session:
        assert "are empty again" in run("true").notes[0] and run("true").notes == ()


def test_a_running_command_is_not_idle(world, start):
    _, run = start(world, confine={"idle_timeout": 0.2})
    assert run('echo a > "$TMPDIR/a"; sleep 0.6; cat "$TMPDIR/a"').stdout == "a\n"


def test_it_ends_with_a_session_that_is_dropped(world):
    world.run(
        f'touch "$TMPDIR/{world.marker}"', session=Gate(world.policy()).session(), shared=True
    )
    until(lambda: gc.collect() is None or not files_named(world.marker))


def test_a_program_that_opens_no_session_keeps_its_sandbox_from_gate_to_gate(world):
    def run(line, session):
        return world.run(line, session=session, shared=True).stdout

    show = f'cat "$TMPDIR/{world.marker}"'
    run(f'echo a > "$TMPDIR/{world.marker}"', Gate(world.policy()).current_session)
    gc.collect()
    gate, other = Gate(world.policy()), Gate(world.policy(deny=["a"]))
    assert run(show, gate.current_session) == "a\n"
    assert run(show, gate.session()) == ""
    assert run(show, other.current_session) == ""
    other.stop()
    gate.stop()
    until(lambda: not files_named(world.marker))


def test_a_session_with_an_id_is_joined_by_it(world, start):
    session, run = start(world, id=world.marker)
    with session:
        run('echo a > "$TMPDIR/a"')
    assert start(world, id=world.marker)[1]('cat "$TMPDIR/a"').stdout == "a\n"
    with session.gate.session(id=world.marker, user="other") as other:
        assert world.run('cat "$TMPDIR/a"', session=other, shared=True).stdout == ""
        shared.end(other, world.backend)


def test_tenants_do_not_share_one_under_the_same_id(world, request):
    one, other = (Gate(world.policy(), tenant=name).session(id=world.marker) for name in "ab")
    for session in (one, other):
        request.addfinalizer(partial(shared.end, session, world.backend))
    world.run('echo a > "$TMPDIR/a"', session=one, shared=True)
    seen = [world.run('cat "$TMPDIR/a"', session=s, shared=True).stdout for s in (one, other)]
    assert seen == ["a\n", ""]


@pytest.mark.parametrize("start_of_line", ["", "\\0"])
def test_binary_output_is_not_changed_in_silence(world, start, tmp_path, start_of_line):
    with open(tmp_path / "output", "w") as output:
        line = f"printf '{start_of_line} postgres://a:Zq7Lm2Xv9Rt4@db/x'"
        result = start(world)[1](line, stdout=output, capture_output=False)
    assert "Zq7Lm2Xv9Rt4" not in (tmp_path / "output").read_text()
    assert any("binary data" in note for note in result.notes) == bool(start_of_line)


def test_it_ends_when_its_program_is_killed(mounts):
    code = (
        "import os, sys; from agentguard import Policy, confine\n"
        "confine.run(os.environ['LINE'], policy=Policy(workspace='.'), shared=True)\n"
        "print(flush=True); input()"
    )
    env = os.environ | {"LINE": f"touch /tmp/{mounts.marker}; {linger(mounts)}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=mounts.workspace, env=env, **pipes
    ) as p:
        p.stdout.readline()
        assert running(mounts.marker) and files_named(mounts.marker)
        p.kill()
    until(lambda: not running(mounts.marker) and not files_named(mounts.marker))


def test_only_the_sandboxes_own_processes_are_ever_signalled(world, start):
    with subprocess.Popen(["sleep", "60"]) as neighbour:
        session, run = start(world)
        with session:
            run(linger(world))
            with pytest.raises(subprocess.TimeoutExpired):
                run("sleep 60", timeout=0.1)
        alive = neighbour.poll() is None
        neighbour.kill()
    assert alive and not running(world.marker)


def test_a_process_that_has_been_collected_is_not_signalled(monkeypatch):
    process = subprocess.Popen(["true"], start_new_session=True)
    group, sent = ProcessGroup(process), []
    monkeypatch.setattr(os, "killpg", lambda *arguments: sent.append(arguments))
    until(group.has_ended)
    group.kill()  # Its id is still its own, and so is its group's.
    group.kill()
    assert sent == [(process.pid, signal.SIGKILL)]


def test_a_timeout_ends_only_its_own_processes(mounts, start):
    _, run = start(mounts)
    run(linger(mounts))
    with pytest.raises(subprocess.TimeoutExpired):
        run(f"(exec -a late-{mounts.top.name} sleep 60) & wait", timeout=0.5)
    assert running(mounts.marker) and not running(f"late-{mounts.top.name}")


def notes_until(run, words):
    said = []
    until(lambda: said.extend(run("true").notes) or any(words in note for note in said))
    return " ".join(said)


def test_what_a_background_process_plants_is_set_aside(mounts, start):
    mounts.write({".git/HEAD": ""})
    _, run = start(mounts)
    plant = "mkdir -p .git/hooks; echo x > .git/hooks/pre-commit; echo x > .envrc"
    run(f"(until test -e go; do sleep 0.02; done; {plant}; sleep 60) &")
    mounts.write({"go": ""})
    notes_until(run, "`.envrc` is read-only by policy")
    assert not {".envrc", "pre-commit"} & {path.name for path in mounts.workspace.rglob("*")}


def test_background_processes_are_held_to_the_limits(mounts, start):
    _, run = start(mounts, confine={"max_processes": 5})
    run(f"(until test -e go; do sleep 0.02; done; for i in $(seq 9); do {linger(mounts)} done) &")
    mounts.write({"go": ""})
    notes_until(run, "`confine.max_processes` = 5")
    until(lambda: not running(mounts.marker))


def test_a_secret_that_appears_is_kept_from_a_server(mounts, start):
    mounts.write({"page": "", ".env": "old", "../outside/saved": "secret"})
    _, run = start(mounts)
    run(f"{SERVE} 2>/dev/null & {FETCH}")
    (mounts.outside / "saved").rename(mounts.workspace / ".env")
    (mounts.workspace / "new.key").write_text("secret")
    fetch = "curl -s http://localhost:8765/.env http://localhost:8765/new.key"
    until(lambda: "secret" not in run(fetch).stdout)
    assert run(f"git init -q; sleep 0.6; {FETCH}").returncode == 0


def test_a_background_process_keeps_its_proxy(mounts, start, site):
    where = f"127.0.0.1:{site.port}"
    _, run = start(mounts, network={"allow": [where]})
    later = f"curl -s http://{where}/ > got; curl -s http://other.test/"
    run(f"(until test -e go; do sleep 0.02; done; {later}) &")
    assert run(f"curl -s http://{where}/; touch go").stdout == "hello"
    notes_until(run, "`other.test` was refused")
    assert mounts.read("got") == "hello"


def test_the_folder_and_the_exports_of_a_line_are_reported(world, start):
    world.write({"a b/file": ""})
    _, run = start(world)
    line = "set -eux; cd 'a b'; export A='1\n2' BASH_ENV=x; B=1; unset C; (export D=1); exit 3"
    result = run(line, env={"C": "1"})
    assert (result.returncode, result.cwd) == (3, f"{world.workspace}/a b")
    assert result.exported == {"A": "1\n2", "C": None, "OLDPWD": str(world.workspace)}
    assert "env" not in result.stderr.replace("BASH_ENV", "")
    assert run("cd 'a b'; exec true").cwd is None


def test_settings_made_inside_last_and_links_in_home_are_not_followed(world, start):
    world.write({"../home/.gitconfig": "[user]\nname = A", "../outside/file": "kept"})
    _, run = start(world)
    run("git config --global alias.x status")
    assert run("git config alias.x").stdout == "status\n"
    run(f"ln -sf {world.outside}/file ~/.gitconfig")
    world.write({"../home/.gitconfig": "[user]\nname = B"})
    assert run("git config user.name").stdout == "B\n" and world.read("../outside/file") == "kept"


def test_a_folder_that_others_can_enter_is_refused(world, start, monkeypatch):
    monkeypatch.setattr(shared, "sandboxes_folder", lambda: str(world.outside))
    world.outside.chmod(0o777)
    with pytest.raises(Blocked, match="not private"):
        start(world)[1]("true")
