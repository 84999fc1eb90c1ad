"""Deleting what a tool makes again needs no prompt. The commands are decided, never run."""

import pytest

from agentguard import Gate, Policy, ToolSpec

CERTAIN = [
    "rm -rf __pycache__",
    "rm -rf src/__pycache__/ .pytest_cache .mypy_cache",
    "rm -rf */__pycache__",
    "cd src && rm -r __pycache__",
    "rm -rf node_modules",
    "rm -rf node_modules/left-pad",
    "rm -rf node_modules/*",
    "rm -rf venv .venv",
]
LIKELY = [
    "find . -name __pycache__ -type d -exec rm -rf {} +",
    "find . -type d -name __pycache__ -prune -exec rm -r {} \\;",
    "find . -name '*.pyc' -delete",
    "find . -name __pycache__ | xargs rm -rf",
    "rm -rf dist *.egg-info docs/_build",
]
WORK = [
    "rm -rf src",
    "rm -rf __pycache__ src",
    "rm -rf __pycache__; git reset --hard",
    "rm -rf __pycache__/..",
    "rm -rf __pycache__/../src",
    "rm -rf .tox/",
    "rm -rf env",
    "rm -rf build",
    "rm -rf target",
    "rm -rf *",
    "rm -rf $WHAT/__pycache__",
    "rm -rf ../__pycache__",
    "rm -rf .git/refs/heads/node_modules",
    "find . -name '*.pyc' -o -delete",
    "find . -name __pycache__ -prune -o -delete",
    "git clean -fdx __pycache__",
    "find . -name '*.pyc' -o -name '*.py' -delete",
    "find . ! -name '*.pyc' -delete",
    "find . -name '*.py*' -delete",
    "find . -name env -exec rm -rf {} +",
]


@pytest.fixture
def allowed(space):
    made = ["src/__pycache__/b.pyc", "node_modules/left-pad/a.js", "venv/pyvenv.cfg", "env/prod.py"]
    space.write(dict.fromkeys([*made, "build/make.sh", "dist/a.js"], "") | {".gitignore": "dist/"})
    (space / ".tox").symlink_to("src")

    def allowed(line, confined=True, preset="coding", **keys):
        gate = Gate(Policy.preset(preset, workspace=space.root, **keys))
        spec = ToolSpec(runs="line", confined=confined)
        return gate.check("shell", {"line": line}, spec=spec).allowed

    return allowed


@pytest.mark.parametrize("line", CERTAIN)
def test_what_checkpoints_leave_out(allowed, line):
    assert allowed(line) and allowed(line, confined=False)
    assert not allowed(line, mode="ask") and not allowed(line, preset="read_only")


@pytest.mark.parametrize("line", LIKELY)
def test_what_is_likely_rebuildable_needs_a_checkpoint(allowed, line):
    assert allowed(line)
    assert not allowed(line, confined=False) and not allowed(line, undo={"enabled": False})


@pytest.mark.parametrize("line", WORK)
def test_discarding_work_still_asks(allowed, line):
    assert not allowed(line) and not allowed(line, confined=False)
