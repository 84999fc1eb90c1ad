"""`shell(...)` rules against parsed commands."""

import pytest

from agentguard import PolicyError, Run
from agentguard.guards.shell import CommandClassifier
from agentguard.guards.shell.patterns import CommandPattern, suggest


def runs(command):
    return [a for a in CommandClassifier().classify(command).actions if isinstance(a, Run)]


@pytest.mark.parametrize(
    ("pattern", "command", "covered"),
    [
        ("pytest *", "pytest", True),
        ("pytest *", "timeout 5 env LANG=C sh -c 'pytest -x'", True),
        ("timeout 5 pytest *", "timeout 5 pytest -x", True),
        ("uv run pytest *", "uv run pytest -x", True),
        ("PYTHONPATH=. pytest *", "PYTHONPATH=. pytest", True),
        ("pytest", "pytest -x", False),
        ("pytest *", "pytest; rm a", False),
        ("pytest *", "sudo pytest", False),
        ("pytest *", "./pytest", False),
        ("python *", "$PYTHON a.py", False),
        ("pytest *", "PYTHONPATH=. pytest", False),
        ("pytest *", "pytest() { rm a; }; pytest", False),
        ("timeout *", "timeout 5 rm a", False),
        ("git *", "git rebase --exec 'rm a'", False),
        ("python tests/*", "python tests/../a.py", False),
    ],
)
def test_covers(pattern, command, covered):
    needed = [run for run in runs(command) if run.risk != "read_only"]
    assert needed
    assert all(map(CommandPattern(pattern).covers, needed)) is covered


def test_a_prefix_written_with_a_colon_is_refused():
    with pytest.raises(PolicyError, match=r"`shell\(git push \*\)`"):
        CommandPattern("git push:*")
    assert all(map(CommandPattern("npm run test:?*").covers, runs("npm run test:unit")))


@pytest.mark.parametrize(
    ("pattern", "command", "caught"),
    [
        ("git push --force *", "sudo /usr/bin/git -C a push origin -uf", True),
        ("git push --force *", "git push origin +main", True),
        ("git push --force *", "git push $flags", None),
        ("git push --force *", "git -c alias.p='push -f' p", None),
        ("git push --force *", "git push origin", False),
        ("git push *", 'git commit -m push "$a"', False),
        ("rm -rf *", "echo a | xargs rm --force -R", True),
        ("rm -rf *", "echo 'rm -rf a'", False),
        ("tool destroy *", "tool --region a destroy", True),
        ("npm install *", "npm i a", True),
        ("pip install *", "python3 -m pip install a", True),
        ("xargs *", "ls | xargs wc", True),
        ("rm *", "$a b", None),
    ],
)
def test_catches(pattern, command, caught):
    answers = [CommandPattern(pattern).catches(run) for run in runs(command)]
    assert (True if True in answers else None if None in answers else False) is caught


@pytest.mark.parametrize("text", ["", "a; b", "a | b", "a > b", "a $(b)", "a 'b"])
def test_a_pattern_is_one_command(text):
    with pytest.raises(PolicyError):
        CommandPattern(text)


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("git commit -m a", "git commit *"),
        ("pytest -x a", "pytest *"),
        ("python -m pytest -x", "python -m pytest *"),
        ("python a.py 1", "python a.py *"),
        ("uv run pytest -x", "uv run pytest *"),
        ("npm run build", "npm run build *"),
        ("git reset --hard", "git reset --hard"),
        ("python -c 1", None),
        ("python", None),
        ("sudo make", None),
        ("uv run python", None),
    ],
)
def test_suggest(command, pattern):
    assert {suggest(run) for run in runs(command)} == {pattern}
