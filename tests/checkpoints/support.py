"""A workspace with a history, and an independent picture of it."""

import os
import stat
import subprocess
from contextlib import contextmanager

from agentguard.checkpoints import history
from agentguard.checkpoints.scan import Limits
from agentguard.checkpoints.undo import Undo


def picture(root):
    """Each path's type, mode and bytes."""
    found = {}

    def look(path, name):
        mode = os.lstat(path).st_mode
        found[name] = [mode]
        if stat.S_ISDIR(mode):
            for inner in os.listdir(path):
                look(f"{path}/{inner}", f"{name}/{inner}")
        elif stat.S_ISLNK(mode):
            found[name].append(os.readlink(path))
        elif stat.S_ISREG(mode):
            with open(path, "rb") as file:
                found[name].append(file.read())

    look(root, ".")
    return found


class Workspace:
    def __init__(self, root, max_bytes=1 << 30, max_file_bytes=1 << 25):
        root.mkdir(exist_ok=True)
        self.root, self.limits = root.resolve(), Limits(max_bytes, max_file_bytes)

    def __truediv__(self, name):
        return self.root / name

    def opened(self, **options):
        return history.opened(str(self.root), self.limits, **options)

    def write(self, files):
        for name, text in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_text(text)

    def sh(self, line):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.root.parent)}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": "A", f"GIT_{role}_EMAIL": "a@example.com"}
        done = subprocess.run(
            ["bash", "-ec", line], cwd=self.root, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def call(self, paths=None):
        with self.opened() as past:
            checkpoint = past.begin("key", "a call", paths)
        yield checkpoint
        with self.opened() as past:
            past.end(checkpoint)

    def run(self, line):
        with self.call() as checkpoint:
            self.sh(line)
        return checkpoint.id

    def undo(self, to=None, **options):
        with self.opened() as past:
            undo = Undo(past, to, **options)
            if undo.plan:
                self.last_undo, failed = undo.carry_out(undo.plan)
                assert not failed
            return undo.plan

    def picture(self):
        return picture(self.root)
