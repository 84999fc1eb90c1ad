"""Real bash as the judge: what is called read-only changes no file and starts no unlisted program.

The pieces are harmless. At worst they make a file in the test's own folder.
"""

import random
import shlex
import shutil
import subprocess

import pytest

from agentguard.guards.shell import CommandClassifier

BASH = shutil.which("bash")
PROGRAMS = "bash sh cat ls wc sort uniq sed awk find xargs env head tee touch timeout"
QUIET = [
    *(
        "ls",
        "cat a",
        "echo $v",
        "wc -l < a",
        "sort $v a",
        "uniq a $v",
        "sed -n p a",
        "true",
        "false",
    ),
    *("v=-r", "v=", "v=1", "echo $((v + 1))", '[ "$v" = a ]', "[[ $v -eq 1 ]]", "cd d", "exit"),
    *("find . -name a", "awk '{ print $1 }' a", "read v < a", "echo ${v:-1} ${#v}", "echo ${w[v]}"),
]
LOUD = [
    *("touch m", "unlisted", "echo > m", "sort -o m a", "uniq a m", "sed -n 'w m' a", "tee m < a"),
    *("v=-om", "v=m", "v='w[$(touch m)]'", "find . -fprint m", "awk 'BEGIN { print > \"m\" }'"),
]
# A and B stand for scripts, and Q for the first of them in quotes.
FORMS = [
    *("A; B", "A\nB", "A && B", "A || B", "A | B", "(A); B", "{ A\n}", "! A", "A # B", "A \\\n; B"),
    *(
        'echo "$(A)"',
        "echo '$(A)'",
        "echo `A`",
        "echo \\`A\\`",
        "echo Q",
        "echo a#$(A)",
        "v=$(A); B",
    ),
    *("echo ${u:-$(A)}", 'echo "${v#$(A)}"', "echo \"${u:-'$(A)'}\"", 'echo "\\$(A)"', "cat <(A)"),
    *(
        "cat <<E\nA\nE\nB",
        "cat <<E\n$(A)\nE",
        "cat <<'E'\n$(A)\nE",
        "cat <<-E\n\tE\nA\nE",
        "echo $'\\'' Q",
    ),
    *(
        "if A; then B; fi",
        "for i in 1 2; do A; B; done",
        "case a in b) A;; *) B;; esac",
        "f() { A; }; B; f",
    ),
    *(
        "eval Q; B",
        "bash -c Q",
        "sh -c Q",
        "echo Q | bash",
        "bash <<'F'\nA\nF",
        "env A",
        "timeout 9 A",
    ),
]


def script(rng, depth):
    if not depth:
        return rng.choice(LOUD if rng.random() < 0.3 else QUIET)
    first, second = (script(rng, rng.randrange(depth)) for _ in range(2))
    pieces = {"A": first, "B": second, "Q": shlex.quote(first)}
    return "".join(pieces.get(char, char) for char in rng.choice(FORMS))


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.skipif(not BASH, reason="needs bash")
@pytest.mark.parametrize(("parser", "seed"), [("both", 1), ("tree-sitter", 2)])
def test_read_only_scripts_change_nothing(tmp_path, parser, seed):
    tools, work = tmp_path / "bin", tmp_path / "work"
    tools.mkdir()
    (work / "d").mkdir(parents=True)
    (work / "a").write_text("-om\n")
    for name in PROGRAMS.split():
        (tools / name).symlink_to(shutil.which(name))
    (tools / "unlisted").write_text(f"#!{BASH}\necho > {shlex.quote(str(work))}/started\n")
    (tools / "unlisted").chmod(0o755)
    before = snapshot(work)

    def changes(text):
        environment = {"PATH": str(tools), "HOME": str(work)}
        subprocess.run(
            [BASH, "-c", text], cwd=work, env=environment, input=b"", capture_output=True
        )
        return snapshot(work) != before

    rng, classifier = random.Random(seed), CommandClassifier(parser=parser)
    scripts = dict.fromkeys(script(rng, rng.randint(1, 4)) for _ in range(2000))
    approved = [text for text in scripts if classifier.classify(text).risk == "read_only"]
    assert len(approved) > 300
    for text in approved:
        assert not changes(text), text
    assert changes("unlisted")


SED_PIECES = [*"pdaicswyb:#;;{}//[]\\1g \n\n", "s/a/b/", "/a/", "w m", "[/]", "\\\n"]


@pytest.mark.skipif(not shutil.which("sed"), reason="needs GNU sed")
def test_read_only_sed_scripts_pass_seds_own_sandbox(tmp_path):
    rng, classify = random.Random(3), CommandClassifier().classify
    scripts = ("".join(rng.choices(SED_PIECES, k=rng.randint(2, 7))) for _ in range(8000))
    approved = [
        text
        for text in dict.fromkeys(scripts)
        if "w" in text and classify(f"sed -e {shlex.quote(text)}").risk == "read_only"
    ]
    assert len(approved) > 100
    for text in approved:
        command = ["sed", "--sandbox", "-e", text]
        done = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)
        assert b"sandbox" not in done.stderr, text
