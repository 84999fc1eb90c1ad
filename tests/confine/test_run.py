"""`run` as callers use it: results, limits, stops, and ordinary work."""

import asyncio
import ensurepip
import io
import os
import pty
import shutil
import subprocess
import sys
import sysconfig
import threading
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from agentguard import confine
from agentguard.confine import commands, landlock, selection, supervise
from agentguard.confine.confined import layout_builder
from agentguard.core.calls import ToolSpec
from agentguard.core.errors import Blocked, PolicyError
from agentguard.gate import Gate
from agentguard.policy import Policy
from tests.confine.world import SYSTEM_PYTHON, make_world, running, until

LINGER = "(exec -a $MARKER sleep 60) & touch started; wait"


@pytest.fixture(params=["bubblewrap", "landlock", "unconfined", "portable"])
def supervised(request, monkeypatch):
    """Each way of running, with the one that other systems use."""
    name = request.param if request.param == "bubblewrap" else "landlock"
    with make_world(name, "same", monkeypatch) as world:
        world.arun = confine.arun
        if request.param != name:
            world.run = partial(world.run, function=confine.run_unconfined)
            world.arun = confine.arun_unconfined
        monkeypatch.setattr(supervise, "LINUX", request.param != "portable")
        yield world


def test_results_are_as_subprocess_gives_them(supervised):
    run = supervised.run
    result = run("echo out; echo err >&2; exit 3", text=False)
    assert isinstance(result, subprocess.CompletedProcess)
    assert (result.returncode, result.stdout, result.stderr) == (3, b"out\n", b"err\n")
    assert run(["echo", "$HOME; *", "", "-n"]).stdout == "$HOME; *  -n\n"
    assert run("echo a; echo b >&2", stderr=subprocess.STDOUT).stdout == "a\nb\n"
    assert run(r"printf 'caf\303\251\377'").stdout == "café\ufffd"
    assert run("cat").stdout == ""
    assert run("cat", input="é" * 700_000).stdout == "é" * 700_000
    assert run("true", input="x" * 700_000).returncode == 0
    assert run(["no-such-program"]).returncode == 127
    assert run("if").returncode == 2
    assert run("yes | head -1").stderr == ""
    with pytest.raises(subprocess.CalledProcessError):
        run("false", check=True)


def test_the_environment_is_clean(supervised, monkeypatch):
    for name in ("API_TOKEN", "SSH_AUTH_SOCK", "WANTED", "APP_ONE", "AGENTGUARD_AUDIT_KEY"):
        monkeypatch.setenv(name, "value")
    policy = supervised.policy(confine={"env": ["WANTED", "APP_*", "AG*"]})
    lines = supervised.ok(["env"], policy=policy, env={"GIVEN": "value"}).splitlines()
    assert {n for n in lines if "value" in n} == {"WANTED=value", "APP_ONE=value", "GIVEN=value"}


def test_a_timeout_ends_the_tree_and_keeps_the_output(supervised):
    policy = supervised.policy(confine={"timeout": 1})
    with pytest.raises(subprocess.TimeoutExpired) as caught:
        supervised.run(f"echo so far; {LINGER}", policy=policy, env={"MARKER": supervised.marker})
    assert (caught.value.stdout, caught.value.timeout) == ("so far\n", 1)
    until(lambda: not running(supervised.marker))


def test_a_stop_ends_the_command_and_refuses_the_next(supervised):
    with Gate(supervised.policy()).session() as session:
        stopper = threading.Thread(
            target=lambda: (until(lambda: running(supervised.marker)), session.stop())
        )
        stopper.start()
        with pytest.raises(Blocked, match="stop"):
            supervised.run(LINGER, session=session, env={"MARKER": supervised.marker})
        stopper.join()
        until(lambda: not running(supervised.marker))
        with pytest.raises(Blocked, match="stop"):
            supervised.run("touch again", session=session)
    assert not (supervised.workspace / "again").exists()


def test_cancelling_ends_the_command(supervised):
    async def main():
        options = {"policy": supervised.policy(), "env": {"MARKER": supervised.marker}}
        task = asyncio.create_task(supervised.arun(LINGER, **options))
        assert (await supervised.arun("echo meanwhile", **options)).stdout == b"meanwhile\n"
        await asyncio.to_thread(until, lambda: running(supervised.marker))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    until(lambda: not running(supervised.marker))


def test_output_is_capped(supervised):
    result = supervised.run("yes", policy=supervised.policy(confine={"max_output_mb": 0.5}))
    assert len(result.stdout) == 512 * 1024 and result.returncode != 0
    assert "confine.max_output_mb" in result.stderr


def test_memory_is_capped_across_processes(each_user):
    hog = f"{SYSTEM_PYTHON} -IS -c 'import time; x = b\"x\" * 40_000_000; time.sleep(60)'"
    policy = each_user.policy(confine={"max_memory_mb": 100})
    result = each_user.run(f"{hog} & {hog} & {hog}", policy=policy)
    assert result.returncode != 0 and "confine.max_memory_mb" in result.notes[0]


def test_processes_are_capped(each_user):
    script = "for i in $(seq $N); do (exec -a $MARKER sleep $T) & done; wait"
    run = partial(each_user.run, script, policy=each_user.policy(confine={"max_processes": 10}))
    assert run(env={"N": "6", "T": "0.2", "MARKER": each_user.marker}).returncode == 0
    result = run(env={"N": "20", "T": "60", "MARKER": each_user.marker})
    assert "confine.max_processes" in result.notes[0] and not running(each_user.marker)


def test_a_child_that_keeps_forking_to_a_new_id_is_caught(world):
    hop = (
        "import os, time\nend = time.time() + 5\nopen('started', 'w')\n"
        "while time.time() < end:\n    os.fork() and os._exit(0)\n    os.setsid()"
    )
    script = f'{SYSTEM_PYTHON} -IS -c "$HOP" & until test -e started; do sleep 0.1; done'
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe:
        world.run(script, env={"HOP": hop}, stdout=writer)
        os.close(writer)
        os.set_blocking(reader, False)
        until(lambda: pipe.read(1) == b"", seconds=2)  # nobody holds the other end


def test_no_descriptor_is_inherited_or_leaked(world):
    world.write({"../outside/file": "secret", ".git/HEAD": ""})
    policy = world.policy(network={"allow": ["site.test"]})
    world.ok("true", policy=policy)
    before = set(os.listdir("/proc/self/fd"))
    with open(world.outside / "file") as file:
        os.set_inheritable(file.fileno(), True)
        assert world.ok(["ls", "/proc/self/fd"], policy=policy).split() == ["0", "1", "2", "3"]
    assert set(os.listdir("/proc/self/fd")) <= before


def test_a_command_cannot_type_into_a_terminal(each_user):
    # With no other session on this terminal, the command can make it its own, which TIOCSTI needs.
    code = (
        "import fcntl, os, termios\nos.fork() and os._exit(os.wait()[1] > 0)\nos.setsid()\n"
        "try: fcntl.ioctl(0, termios.TIOCSCTTY, 0)\nexcept OSError: pass\n"
        "fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    )
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "rb"):
        result = each_user.run([SYSTEM_PYTHON, "-IS", "-c", code], stdin=theirs)
    assert "line 6" in result.stderr and "PermissionError" in result.stderr


def test_a_command_has_no_capabilities_and_cannot_get_any(each_user):
    status = dict(line.split(":\t") for line in each_user.ok("cat /proc/self/status").splitlines())
    assert int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1"
    assert "not permitted" in each_user.run("unshare --user true").stderr


def test_the_caller_stays_free(world):
    world.ok("true")
    world.write({"../outside/file": "x"})
    os.chmod(world.outside / "file", 0o600)
    assert subprocess.run(["cat", world.outside / "file"], capture_output=True).stdout == b"x"


def test_the_temporary_folder_is_private_and_goes_away(each_user):
    before = each_user.listing()
    made = each_user.ok("d=$(mktemp -d); mkdir $d/a; touch $d/a/f ~/f; chmod 0 $d/a; echo -n $d")
    assert not os.path.exists(made) and each_user.listing() == before
    assert each_user.run(["ls", made]).returncode != 0


def test_cwd(world):
    world.write({"sub/file": ""})
    assert world.ok("pwd") == f"{world.workspace}\n"
    assert world.ok("ls", cwd="sub") == "file\n"
    with pytest.raises(Blocked, match="cannot start in"):
        world.run("ls", cwd="../outside")
    with pytest.raises(FileNotFoundError):
        world.run("ls", cwd="missing")


WORK = {
    "git": "git init -q . && git config user.name A && git config user.email a@site.test"
    " && git add -A && git commit -qm first && git clone -q . copy && git worktree add -q tree",
    "pytest": f"{sys.executable} -m pytest -q -p no:cacheprovider test_it.py",
    "gcc": "gcc main.c -o main && ./main",
    "node": "node -e \"fs.writeFileSync('out', child_process.execSync('ls'))\"",
    "venv": f"{sys.executable} -m venv .env && .env/bin/python -c 'import pip, ssl'",
    "files": "chmod +x main.c && touch -d 2001-01-01 main.c && ln -s main.c l && mkdir d"
    " && cp -a main.c l d && tar cf t.tar d && rm -r d && tar xf t.tar && test -x d/main.c"
    " && test $(date -r d/main.c +%Y) = 2001 && diff <(echo a) <(echo a) && echo > /dev/stderr",
}


@pytest.mark.parametrize("program", WORK)
def test_ordinary_work(world, program):
    if program in ("git", "gcc", "node") and not shutil.which(program):
        pytest.skip(f"needs {program}")
    world.write(
        {
            "main.c": '#include <stdio.h>\nint main(void) { return puts("hi") < 0; }',
            "test_it.py": "def test_it(tmp_path):\n    (tmp_path / 'f').write_text('x')",
        }
    )
    policy = world.policy(confine={"accept_gaps": world.backend.gaps(proxy=False)[2:]})
    result = world.run(WORK[program], policy=policy, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert (result.returncode, result.notes) == (0, ()), result


def test_pip_installs_through_the_proxy(world, site):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('installed')")
        archive.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
        )
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    site.page = wheel.getvalue()
    # Debian keeps pip's wheel in a folder of its own.
    wheels = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__path__[0], "_bundled")
    pip = next(Path(wheels).glob("pip-*.whl"))
    url = f"http://good.test:{site.port}/tiny-1-py3-none-any.whl"
    script = (
        f"{sys.executable} -m venv --without-pip v && v/bin/python {pip}/pip install -q --no-index"
        f" {url} && v/bin/python -m tiny"
    )
    policy = world.policy(network={"allow": ["good.test", f"127.0.0.1:{site.port}"]})
    assert world.ok(script, policy=policy, resolver=lambda *_: ["127.0.0.1"]) == "installed\n"


def test_variables_run_no_code_before_the_command_is_marked(world):
    """Until then a child would outlive it and, under Landlock, could trace the caller's thread."""
    world.write({"early": "ulimit -Hx"})
    env = {"BASH_ENV": "./early", "BASH_FUNC_kill%%": "() { echo hijacked; }", "A": "a '\n$b"}
    early, later, value = world.ok('ulimit -Hx; echo -n "$A"', env=env).split("\n", 2)
    assert early == later != "unlimited" and value == env["A"]
    assert "AGENTGUARD" not in world.ok(["env"], env=env)


def test_errors_name_the_commands_own_lines(world):
    assert "line 1: no-such-program" in world.run("no-such-program").stderr


def test_on_windows_a_command_line_goes_to_cmd_as_it_is(tmp_path, monkeypatch):
    started = []

    def popen(job, argv, **options):
        started.append((argv, options))
        return subprocess.Popen([sys.executable, "-ISc", ""], start_new_session=True)

    monkeypatch.setattr(supervise.Job, "popen", popen)
    monkeypatch.setattr(supervise, "LINUX", False)
    monkeypatch.setattr(supervise, "WINDOWS", True)
    monkeypatch.setenv("SYSTEMROOT", r"C:\Windows")
    for command in '"a b" c & d', ["a b", "c"]:
        confine.run_unconfined(command, policy=Policy(workspace=tmp_path))
    line = r'"C:\Windows\System32\cmd.exe" /d /s /c ""a b" c & d"'
    assert started == [(line, {}), (["a b", "c"], {})]


def test_a_link_in_place_of_the_temporary_folder_is_not_followed(monkeypatch):
    with make_world("landlock", "same", monkeypatch) as world:
        world.write({"../outside/file": "kept"})
        monkeypatch.setattr(landlock, "temporary_folder", lambda: str(world.workspace))
        world.ok('rm -r "$TMPDIR" && ln -s ../outside "$TMPDIR"')
        assert world.read("../outside/file") == "kept" and not os.listdir(world.workspace)


def test_home_stays_private_where_tmp_is_shared(mounts):
    mounts.write({".env": ""})
    backend, job = (
        mounts.backend,
        commands._Run("", {"policy": mounts.policy()}, confined=True)._job,
    )
    job.command = 'touch "$TMPDIR/a" ~/b && ls -A ~'
    # A real policy would have all of the machine's /tmp searched.
    builder = layout_builder(Gate(mounts.policy()).current_session)
    layout = builder.layout(builder.scanner.scan()[0])
    layout = layout._replace(readable=(*layout.readable, "/tmp"))
    with ExitStack() as stack:
        outcome = supervise.supervise(job, *backend.start(job, layout, None, stack)[:2])
    assert outcome.stdout.split() == [b".gitconfig", b".gitignore", b"a", b"b"]


@pytest.mark.parametrize("folder", ["/", "/proc", "/dev"])
def test_the_whole_machine_is_not_a_readable_folder(world, folder):
    with pytest.raises(Blocked, match="leaves nothing to confine"):
        world.run("true", policy=world.policy(confine={"readable": [folder]}))


def test_a_guarded_call_lends_its_session(world):
    gate = Gate(world.policy(allow=["shell"]))
    gate.register("shell", ToolSpec(runs="command", confined=True))
    seen = gate.call("shell", {"command": "pwd"}, lambda command: confine.run(command).stdout)
    assert seen == f"{world.workspace}\n".encode()


def test_a_disabled_policy_runs_nothing(world):
    with pytest.raises(Blocked, match="disabled"):
        world.run("true", policy=world.policy(enabled=False))


def test_mistakes_are_named(tmp_path):
    policy = Policy(workspace=tmp_path)
    with pytest.raises(TypeError, match="policy= or session="):
        confine.run("true")
    with pytest.raises(TypeError, match="Did you mean `timeout`"):
        confine.run("true", policy=policy, timeuot=1)
    with pytest.raises(ValueError, match="environment"):
        confine.run("true", policy=policy, env={"A": "\0--bind"})
    for table in {"accept_gaps": ["all"]}, {"env": ["A=b"]}, {"env": "*"}, {"max_processes": 0}:
        with pytest.raises(PolicyError, match="confine"):
            Policy(confine=table)


def test_with_no_back_end_nothing_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "backends", list)
    policy = Policy(workspace=tmp_path)
    assert confine.check(policy=policy).rule == "confine.unavailable"
    with pytest.raises(Blocked, match="no back end"):
        confine.run("touch ran", policy=policy)
    assert not list(tmp_path.iterdir())


def test_landlock_takes_over_and_declares_only_the_gaps_that_matter(monkeypatch):
    from agentguard.confine import bubblewrap

    with make_world("landlock-6", "same", monkeypatch) as world:
        monkeypatch.setattr(bubblewrap, "bubblewrap", lambda: bubblewrap.Bubblewrap("/bin/false"))
        policy = Policy(workspace=world.workspace)
        assert confine.check(policy=policy).allowed
        assert world.run("true", policy=policy).backend == "landlock"
        online = Policy(workspace=world.workspace, network={"allow": ["site.test"]})
        assert 'add "proxy_port" to' in confine.check(policy=online).reason
        world.write({"a/.env": ""})
        refusal = confine.check(policy=policy)
        assert refusal.rule == "confine.gap" and "`a/.env`" in refusal.reason
        assert 'add "protected_files" to' in refusal.reason

        monkeypatch.setattr(landlock, "landlock", lambda: landlock.Landlock(0))
        reason = confine.check(policy=policy).reason
        assert "user namespaces" in reason and "Linux 5.13" in reason


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("cat ../outside/file", "`../outside/file` is outside the sandbox"),
        ("echo x > ../new", "`../new` is outside the sandbox"),
        ("touch ../library/x", "`../library/x` is read-only"),
        (f"{SYSTEM_PYTHON} -c 'open(\"../outside/file\")'", "is outside the sandbox"),
        ("curl -sS http://127.0.0.1:$PORT/", "The sandbox has no network"),
        ("cat missing", None),
        ("cat $TMPDIR/missing", "starts empty for each command"),
        ("cat ~/missing", "starts empty for each command"),
        ("./missing", None),
        ("no-such-program", None),
    ],
)
def test_the_model_is_told_what_was_refused(world, site, script, told):
    world.write({"../outside/file": "", "../library/file": ""})
    policy = world.policy(paths={"read_only_roots": [str(world.top / "library")]})
    result = world.run(script, policy=policy, env={"PORT": str(site.port)})
    assert result.returncode != 0
    assert told in result.stderr.splitlines()[-1] if told else result.notes == ()


def test_it_needs_none_of_the_calls_that_some_builds_of_python_lack(world, monkeypatch):
    for name in ("memfd_create", "pidfd_open"):
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.setattr(supervise, "TICK", 30)  # so the end must be noticed by the pidfd
    assert world.ok("echo hello; exec >&- 2>&-; sleep 0.1", timeout=20) == "hello\n"
