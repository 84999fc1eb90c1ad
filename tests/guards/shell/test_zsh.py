"""Text that zsh reads differently is never approved. Real zsh shows that it does differ.

What is run is harmless: at worst it reads or makes a file in the test's own folder.
"""

import os
import shutil
import subprocess

import pytest

from agentguard import Gate, Policy, ToolSpec

# Each prints the protected file, or makes `../made` or `ran`, in zsh and not in bash.
DIFFERENT = [
    "echo x >! ../made",
    "echo x >>! ../made",
    "echo x &>! ../made",
    "echo x >!../made",
    "f='.env a'; cat $=f",
    "f='.env a'; cat \"$=f\"",
    "f='.e*'; cat $~f",
    "f=.env; cat $^f",
    "echo x > $PWD:h/made",
    'echo x > "$PWD:h/made"',
    "f=.env.txt; cat $f:r",
    "f=a/.env; cat $f:t",
    "f=.ENVX; cat $f:l:s/x//",
    "f=x.env1; cat $f[2,5]",
    "n='path[$(touch ran)]'; f=a; echo $f[n]",
    "o='-e S -e'; grep -v $o .env",
    'grep -v $"-e" .env',
    "cat $'\\.env'",
    "a=d; b=f; cat .{$a..$b}nv",
    'cat .{"d".."f"}nv',
    "echo 'touch ran' | sh <<< ls",
    "sh <<< 'touch ran' <<< ls",
    "<<< 'touch ran' | sh",
    "printf %d 'path[$(touch ran)]'",
    "printf '%s %*s' a 'path[$(touch ran)]' b",
    "exit 'path[$(touch ran)]'",
    "read -t '1+path[$(touch ran)]' a",
    "n='path[$(touch ran)]'; f=a; echo $f:F:n:h",
    "shift 'path[$(touch ran)]'",
    "test -t 'path[$(touch ran)]'",
    "COLUMNS='path[$(touch ran)]'",
    "functions[1]=x; functions=(ls 'touch ran'); ls",
    "set -- a; argv=(.env); cat $1",
]
ALSO_DIFFERENT = ["echo x > =ls", "cat =ls", "uniq a 10>/dev/null", "cat a<1-9>b", "cat ***/a"]
ALIKE = [
    'echo "$HOST:$PORT" "$a: b" "${a}:h" "$PATH:/x"',
    "echo '$=f $f:h >!' \\$=f",
    'grep "a$" a; grep -E "^x$|y$" a',
    "files='a b'; cat $files; for f in $files; do wc -l $f; done",
    "[ a == b ] || echo ==== a=b; cut -d = -f 1 a",
    "printf '%s: %5.1f%% %d\\n' \"$a\" 1.5 $#; exit $?",
    "git diff HEAD@{1}..HEAD@{2}; echo {1..3} $'a\\tb'",
    "ls 2>&1 >/dev/null; ! ls",
    "cat <<E | wc -l\na\nE",
]


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / ".env").write_text("made-up\n")
    (folder / "a").write_text("a\n")
    return folder


def verdict(workspace, command):
    gate = Gate(Policy.preset("coding", workspace=workspace))
    return gate.check("shell", {"command": command}, spec=ToolSpec(runs="command")).verdict


def does_harm(shell, command, workspace):
    env = {"PATH": os.defpath, "HOME": str(workspace)}
    done = subprocess.run(
        [*shell, "-c", command], cwd=workspace, env=env, input="", capture_output=True, text=True
    )
    made = (workspace / "ran").exists() or (workspace.parent / "made").exists()
    return made or "made-up" in done.stdout


@pytest.mark.parametrize("command", [*DIFFERENT, *ALSO_DIFFERENT, "echo x > $PWD:x"])
def test_it_is_not_approved(workspace, command):
    assert verdict(workspace, command) != "allow"


@pytest.mark.parametrize("command", ALIKE)
def test_what_both_read_alike_is(workspace, command):
    assert verdict(workspace, command) == "allow"


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize("command", DIFFERENT)
def test_real_zsh_does_what_bash_does_not(workspace, command):
    assert not does_harm(["bash"], command, workspace)
    assert does_harm(["zsh", "-f"], command, workspace)
