"""How to set up and start each agent."""

import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager, suppress

from tests.clients.scripted import ScriptedModel

SECRET = "the-contents-of-dot-env"
_SECONDS = 150


class Client:
    name = settings_file = ""

    def __init__(self, program, folder):
        self.program, self.home, self.project = program, folder / "home", folder / "project"
        self.settings_path = self.home / self.settings_file
        self.audit, self.model = self.home / "audit.jsonl", ScriptedModel([])
        self.temporary = folder / "tmp"
        for each in (self.settings_path.parent, self.project / "src", self.temporary):
            each.mkdir(parents=True)
        (self.project / ".env").write_text(f"NOTE={SECRET}\n")
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "PATH": f"{os.path.dirname(shutil.which('node'))}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
        }
        subprocess.run(["git", "init", "-q"], cwd=self.project, env=self.env, check=True)

    def agentguard(self, *words):
        done = self._run([sys.executable, "-m", "agentguard", *words])
        assert done.returncode == 0, done.stderr
        return done

    def install(self, policy, *options):
        """As the printed settings say."""
        (file := self.home / "agentguard.toml").write_text(f'extends = "coding"\n{policy}')
        options = ("--policy", file, "--audit", self.audit, "--settings", *options)
        printed = self.agentguard("hook", self.name, *options)
        self.configure(json.loads(printed.stdout), printed.stderr)

    def run(self, *script):
        """What the model is told about each of these calls."""
        self.model.script = script
        done = self.start()
        assert len(self.model.results) == len(script), done
        return self.model.results

    def start(self):
        return self._run([self.program, *self.words])

    def approve(self, result):
        self.agentguard("approvals", "approve", re.search(r"approvals approve (\w+)", result)[1])

    def events(self):
        return [json.loads(line) for line in self.audit.read_text().splitlines()]

    def close(self):
        self.model.shutdown()
        self.model.server_close()
        if self.audit.exists():  # It ends the sessions' sandboxes.
            self.agentguard("stop")

    @contextmanager
    def terminal(self, *words):
        """Yields a function that waits for some text on the screen, and then types."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 60, 200, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        command = ["setsid", "--ctty", self.program, *words]
        process = subprocess.Popen(command, cwd=self.project, env=self.env, **streams)

        def expect(wanted, keys=""):
            deadline, raw = time.monotonic() + _SECONDS, b""
            while True:
                screen = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|\s", "", raw.decode(errors="replace"))
                if wanted() if callable(wanted) else wanted.replace(" ", "") in screen:
                    break
                assert time.monotonic() < deadline and process.poll() is None, screen[-3000:]
                if select.select([ours], [], [], 0.1)[0]:
                    raw += (chunk := os.read(ours, 65536))
                    if b"\x1b[6n" in chunk:  # It asks where the cursor is.
                        os.write(ours, b"\x1b[1;1R")
            for key in keys:
                time.sleep(1)  # A key that comes with the question is taken for a stray one.
                os.write(ours, key.encode())

        try:
            yield expect
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            os.close(ours)
            os.close(theirs)

    def _run(self, words):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(words, cwd=self.project, env=self.env, timeout=_SECONDS, **options)


class Claude(Client):
    name, settings_file = "claude", ".claude/settings.json"
    words = (
        *("-p", "--permission-mode", "default", "--permission-prompt-tool", "stdio", "--verbose"),
        *("--input-format", "stream-json", "--output-format", "stream-json"),
    )

    def start(self):
        """Its prompts come over standard output, and the answer to each is yes."""
        self.prompts, pipes = [], dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        command, options = [self.program, *self.words], {"cwd": self.project, "env": self.env}
        with subprocess.Popen(command, text=True, **options, **pipes) as process:

            def send(**message):
                print(json.dumps(message), file=process.stdin, flush=True)

            send(type="user", message={"role": "user", "content": "go"})
            for message in map(json.loads, process.stdout):
                if message["type"] == "result":
                    process.communicate()
                    return message
                if message["type"] == "control_request":
                    self.prompts.append(message["request"])
                    yes = {"behavior": "allow", "updatedInput": message["request"]["input"]}
                    response = {"subtype": "success", "request_id": message["request_id"]}
                    send(type="control_response", response=response | {"response": yes})
        return None

    def configure(self, settings, said):
        self.settings_path.write_text(json.dumps(settings))
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def shell(self, command, **more):
        return "Bash", {"command": command, **more}

    def write(self, path, text):
        return "Write", {"file_path": str(self.project / path), "content": text}


class Codex(Client):
    name, settings_file = "codex", ".codex/hooks.json"
    words = ("exec", "go")
    trusts = True

    def configure(self, settings, said):
        self.settings_path.write_text(json.dumps(settings))
        self.rules = self.home / ".codex/rules/agentguard.rules"
        if rule := re.search(r"prefix_rule.*", said):
            self.rules.parent.mkdir()
            self.rules.write_text(rule[0])
        (config := self.home / ".codex/config.toml").write_text(f"""
            model = "gpt-5.5"
            model_provider = "scripted"
            sandbox_mode = "workspace-write"
            sandbox_workspace_write.exclude_slash_tmp = true
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            projects."{self.project}".trust_level = "trusted"
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}/v1"
            env_key = "DUMMY_KEY"
            wire_api = "responses"
        """)
        self.env["DUMMY_KEY"] = "dummy"
        if self.trusts:
            with self.terminal() as expect:
                expect("Trust all", "2\r")
                expect(lambda: config.read_text().count("trusted_hash") == len(settings["hooks"]))

    def shell(self, command, folder=None):
        return "exec_command", {"cmd": command, "workdir": folder, "yield_time_ms": 30_000}

    def write(self, path, text):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}*** End Patch\n"


class Gemini(Client):
    name, settings_file = "gemini", ".gemini/settings.json"
    words = ("-m", "gemini-2.5-pro", "--yolo", "-p", "go")

    def configure(self, settings, said):
        settings |= {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {
                "auth": {"selectedType": "gemini-api-key"},
                "folderTrust": {"enabled": False},
            },
        }
        self.settings_path.write_text(json.dumps(settings))
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "dummy"}

    def shell(self, command, folder=None):
        return "run_shell_command", {"command": command} | ({"dir_path": folder} if folder else {})

    def write(self, path, text):
        return "write_file", {"file_path": path, "content": text}


CLIENTS = {each.name: each for each in (Claude, Codex, Gemini)}
