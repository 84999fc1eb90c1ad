"""The whole process of `agentguard hook`, against a bare Python that defines one pydantic model.

Usage: python benchmarks/hook.py [ROUNDS]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import interleave, report

BARE = "import pydantic\nclass Model(pydantic.BaseModel):\n    name: str"
POLICY = """
extends = "coding"
allow = ["shell(pytest *)", "write(docs/**)"]
ask = ["shell(git commit *)"]
deny = ["shell(git push --force *)"]
paths.deny = ["secrets/"]
network.allow = ["python.org"]
"""
PATCH = "*** Begin Patch\n*** Add File: a.py\n+x = 1\n*** End Patch"
PIPELINE = 'for f in $(git ls-files); do ./count.sh "$f"; done | sort -n > counts.txt'
LOGGED, CONFINED = ("--audit", "audit.jsonl"), ("--confine",)

# Name: target, agent, tool, input, the decision that it must get, further options.
CASES = {
    "file tool, allowed": (1.75, "claude", "Read", {"file_path": "a.py"}, "allow", ()),
    "file tool, denied": (1.75, "claude", "Read", {"file_path": ".env"}, "deny", ()),
    "patch": (1.75, "codex", "apply_patch", {"command": PATCH}, "", ()),
    "plain command, allowed": (1.75, "claude", "Bash", {"command": "git status"}, "allow", ()),
    "plain command, asked": (1.75, "claude", "Bash", {"command": "npm test"}, "ask", ()),
    "file tool, audited": (1.75, "claude", "Read", {"file_path": "a.py"}, "allow", LOGGED),
    "plain command, audited": (1.75, "claude", "Bash", {"command": "ls"}, "allow", LOGGED),
    "plain command, confined": (1.75, "claude", "Bash", {"command": "make"}, "allow", CONFINED),
    "compound command": (2.75, "claude", "Bash", {"command": PIPELINE}, "ask", ()),
    "URL": (2.75, "gemini", "web_fetch", {"prompt": "Read https://python.org/"}, "allow", ()),
    "compound command, left in the store": (
        *(2.75, "codex", "Bash", {"command": PIPELINE}, "deny", LOGGED),
    ),
}


def children_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(folder: Path, rounds: int) -> None:
    (folder / "policy.toml").write_text(POLICY)
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment |= {
        "PYTHONPYCACHEPREFIX": str(folder.parent / "cache"),
        "CLAUDE_PROJECT_DIR": str(folder),
    }
    environment |= {"HOME": str(folder.parent), "XDG_STATE_HOME": str(folder.parent / "state")}

    def run(*words: str, text: str = "", expect: str = "") -> None:
        done = subprocess.run(
            [sys.executable, "-P", *words],
            input=text,
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        assert f'"{expect}"' in done.stdout if expect else not done.stdout, done.stdout

    contenders = {"bare": partial(run, "-c", BARE)}
    for name, (_, agent, tool, given, expect, more) in CASES.items():
        payload = {"session_id": "s", "cwd": str(folder), "tool_name": tool, "tool_input": given}
        words = ("-m", "agentguard", "hook", agent, "--policy", "policy.toml", *more)
        contenders[name] = partial(run, *words, text=json.dumps(payload), expect=expect)
    ended = payload | {"hook_event_name": "PostToolUse", "tool_response": POLICY}
    words = ("-m", "agentguard", "hook", "claude", "--policy", "policy.toml")
    contenders["after a call"] = partial(run, *words, text=json.dumps(ended))
    times = interleave(contenders, rounds=rounds, clock=children_time)
    report("bare Python with one pydantic model, ms", times["bare"] * 1000)
    for name, (target, *_) in {**CASES, "after a call": (1.75,)}.items():
        report(f"{name} ({times[name] * 1000:.0f} ms)", times[name] / times["bare"], at_most=target)
    if sys.platform == "linux":
        confined_start(folder, environment, contenders["bare"], rounds)


def confined_start(folder: Path, environment: dict[str, str], bare, rounds: int) -> None:
    """By the clock, since the command is run by a process that is no child of this one."""
    start = partial(subprocess.run, cwd=folder, env=environment, capture_output=True, check=True)
    hook = [sys.executable, "-m", "agentguard", "hook", "claude", "--policy", "policy.toml"]
    call = {"session_id": "c", "cwd": str(folder), "tool_name": "Bash"}
    call["tool_input"] = {"command": "true"}
    output = json.loads(start([*hook, *CONFINED], input=json.dumps(call).encode()).stdout)
    command = partial(start, output["hookSpecificOutput"]["updatedInput"]["command"], shell=True)
    try:
        times = interleave({"bare": bare, "true": command}, rounds=rounds, clock=time.perf_counter)
    finally:
        start(hook, input=json.dumps(call | {"hook_event_name": "SessionEnd"}).encode())
    report(f"a rewritten `true` ({times['true'] * 1000:.0f} ms)", times["true"] / times["bare"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (project := Path(temporary, "project")).mkdir()
        main(project, int(sys.argv[1]) if sys.argv[1:] else 15)
