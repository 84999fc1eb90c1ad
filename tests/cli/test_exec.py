import json
import os
import signal
import subprocess
import sys

import pytest

from tests.confine.sites import serve
from tests.confine.world import make_world, running, until


@pytest.fixture(params=["bubblewrap", "landlock"])
def world(request, monkeypatch):
    with make_world(request.param, "same", monkeypatch) as world:
        yield world


def start(world, *words, more="", **options):
    policy = world.top / "policy.toml"
    policy.write_text(
        f'workspace = "workspace"\n[confine]\nbackend = "{world.backend.name}"\n{more}'
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "agentguard", "exec", "--policy", policy, *words]
    return subprocess.Popen(command, text=True, **{"cwd": world.workspace, **pipes, **options})


def test_streams_and_the_exit_code_pass_through(world):
    world.write({"../outside/file": "secret"})
    process = start(world, "--", "sh", "-c", "pwd; cat; cat ../outside/file; exit 7")
    out, err = process.communicate("typed")
    assert (process.returncode, out) == (7, f"{world.workspace}\ntyped") and "cat:" in err


def test_starting_elsewhere_is_said(world):
    out, err = start(world, "pwd", cwd=world.outside).communicate()
    assert out == f"{world.workspace}\n" and "so the command starts in" in err


def test_only_a_person_is_reminded_of_the_sandbox_after_a_failure(world):
    assert start(world, "false").communicate() == ("", "")
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen:
        with open(theirs, "wb") as terminal:
            start(world, "false", stderr=terminal).communicate()
        assert b"ran confined" in screen.read(1000)


def test_signals_reach_the_command(world):
    script = "trap 'echo got' USR1; echo ready; while :; do sleep 0.05; done"
    with start(world, "sh", "-c", script) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "got\n"
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM


def test_a_timeout_is_124(world):
    process = start(world, "--timeout", "0.1", "sleep", "60")
    assert "Timed out" in process.communicate()[1] and process.returncode == 124


def test_a_refusal_is_125_and_names_the_gap(monkeypatch):
    with make_world("landlock", "same", monkeypatch) as world:
        world.write({".env": ""})
        process = start(world, "echo", "ran")
        out, err = process.communicate()
        assert (process.returncode, out) == (125, "") and '"protected_files"' in err


def test_connections_are_audited(monkeypatch):
    with make_world("bubblewrap", "same", monkeypatch) as world, serve() as site:
        log, where = world.top / "audit.jsonl", f"127.0.0.1:{site.port}"
        more = f'[network]\nallow = ["{where}"]'
        process = start(world, "--audit", log, "curl", "-s", f"http://{where}/", more=more)
        assert process.communicate() == ("hello", "")
        assert json.loads(log.read_text().splitlines()[-1])["actions"][0]["type"] == "fetch"


def test_bubblewrap_does_not_outlive_a_killed_parent(monkeypatch):
    with make_world("bubblewrap", "same", monkeypatch) as world:
        with start(world, "bash", "-c", f"echo; exec -a {world.marker} sleep 60") as process:
            process.stdout.readline()
            process.kill()
        until(lambda: not running(world.marker))


def test_a_session_lasts_from_one_process_to_the_next_and_then_ends(monkeypatch):
    with make_world("bubblewrap", "same", monkeypatch) as world:
        session, token = ("--session", world.marker), "ghp_" + "aB3dE6gH9" * 4
        world.write({"sub/token": token})
        line = f"cd sub; cp token /tmp; (exec -a late-{world.marker} sleep 60) & exit 3"
        try:
            first = start(world, *session, "--cwd-file", world.top / "cwd", "-c", line)
            assert "Still running" in first.communicate()[1] and first.returncode == 3
            assert (world.top / "cwd").read_text() == f"{world.workspace}/sub"
            out, _ = start(world, *session, "-c", "cat - /tmp/token").communicate("typed ")
            assert out.startswith("typed [REDACTED") and running(f"late-{world.marker}")
            with start(world, *session, "-c", "echo; exec -a $0-cut-short sleep 60") as killed:
                killed.stdout.readline()
                killed.kill()
            until(lambda: not running("bash-cut-short"))
        finally:
            start(world, *session, "--end").communicate()
        until(lambda: not running(world.marker))
