"""What holds for cmd and PowerShell alike."""

import json
import random

import pytest

from agentguard.core.actions import PathAction, Run
from agentguard.core.decision import Verdict
from agentguard.guards.paths import PathSandbox
from agentguard.guards.shell.dialects import shell_for
from agentguard.guards.shell.patterns import CommandPattern
from agentguard.guards.shell.validate import check_examples, check_program
from agentguard.guards.shell.windows.common import PROGRAMS
from tests.guards.shell.windows.cases import classify

DIALECTS = ("cmd", "powershell")
OWN_KEYS = {"twin", "bundles", "attached", "sentences", "takes_value", "downloads"}
OWN_KEYS |= {"positions", "path", "origin", "shows"}


def runs(command, dialect):
    return [action for action in classify(command, dialect).actions if isinstance(action, Run)]


def assert_no_exception(command, dialect):
    assert not classify(command, dialect).reason.startswith("The command cannot be read ("), command


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_data_is_valid_and_its_examples_hold(dialect):
    shell = shell_for(dialect)
    for catalog in [shell.catalog, PROGRAMS] if dialect == "cmd" else [shell.catalog]:
        for name in catalog:
            program = catalog.get(name)
            check_program(name, {k: v for k, v in program.table.items() if k not in OWN_KEYS})
            check_examples(name, program.table, lambda command: classify(command, dialect))
            for position in program.table.get("positions", "").lower().split():
                assert program.flags[position.removesuffix("...")].roles
            assert_no_exception(name, dialect)


@pytest.mark.parametrize(
    ("dialect", "command"),
    [
        *(("cmd", f"type {path}") for path in (".env", ".e*", "*env", "*.env", "?env", "*", "*.*")),
        *(("cmd", f"type {path}") for path in (".env.", ".env::$DATA", '".en<"', r"src\..\.env")),
        ("cmd", "findstr /s KEY *"),
        ("cmd", "more < .env"),
        ("cmd", "for %f in (.e*) do type %f"),
        ("cmd", "for /f %l in (.env) do echo %l"),
        *(("powershell", f"gc {path}") for path in (".e*", "'.e*'", "[.]env", ".en[v]", "a,.env")),
        ("powershell", "gc ('.e' + 'nv')"),
        ("powershell", "gci | gc"),
        ("powershell", "gci -r -fi .env | sls KEY"),
        ("powershell", "gci -r -fi *.pem | sls KEY"),
        ("powershell", "gci | % { gc $_.FullName }"),
        ("powershell", "gci | ? Name -eq .env | gc"),
        ("powershell", "$f = 'a'; 1 | % { $f = '.env' }; gc $f"),
        ("powershell", "[IO.File]::ReadAllText('.env')"),
        ("powershell", "${.\\.env:}"),
        ("powershell", "cp .env a"),
    ],
)
def test_a_secret_meets_the_path_sandbox(workspace, dialect, command):
    assert verdicts(workspace, command, dialect) - {Verdict.ALLOW}


@pytest.mark.parametrize(
    ("dialect", "command"),
    [
        ("cmd", "dir /s /b *"),
        ("cmd", r"type src\*.py"),
        ("cmd", "findstr /s TODO *.py"),
        ("cmd", "del /s /q *.pyc"),
        ("cmd", "if exist .env echo yes"),
        ("powershell", "gci -Force -Recurse"),
        ("powershell", "Test-Path .env"),
        ("powershell", "gci -r -fi *.py | sls TODO"),
        ("powershell", "gci src -r | sls TODO"),
        ("powershell", "gci -r -Include *.py | ? Length -gt 0 | % { gc $_.FullName }"),
        ("powershell", "gci -r -fi *.pyc | ri"),
        ("powershell", "ri * -Include *.tmp"),
    ],
)
def test_ordinary_work_passes_the_path_sandbox(workspace, dialect, command):
    assert verdicts(workspace, command, dialect) == {Verdict.ALLOW}


@pytest.fixture
def workspace(tmp_path):
    for name in (".env", ".git/config", "src/a.py", "deep/er/still/key.pem"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return PathSandbox(tmp_path)


def verdicts(sandbox, command, dialect):
    paths = [a for a in classify(command, dialect).actions if isinstance(a, PathAction)]
    return {found.verdict if (found := sandbox.judge(a)) else Verdict.ALLOW for a in paths}


@pytest.mark.parametrize(
    ("dialect", "command", "discards"),
    [
        ("cmd", "rd /s /q build", True),
        ("cmd", "del /s *.pyc", True),
        ("cmd", "robocopy a b /mir", True),
        ("cmd", "del a.txt", False),
        ("powershell", "ri build -rec", True),
        ("powershell", "gci -r -fi *.pyc | ri", True),
        ("powershell", "git reset --hard", True),
        ("powershell", "ri a.txt", False),
    ],
)
def test_recursive_deletion_discards(dialect, command, discards):
    assert any(run.discards for run in runs(command, dialect)) == discards


@pytest.mark.parametrize(
    ("rule", "dialect", "command", "caught"),
    [
        ("git push --force *", "cmd", "GIT.EXE push origin -f", True),
        ("git push *", "powershell", r"& 'C:\Program Files\Git\cmd\git.exe' push", True),
        ("git push *", "powershell", "saps git -Args push", True),
        ("git push *", "cmd", "start /b git push", True),
        ("git push *", "cmd", "echo git push", False),
        ("del /s *", "cmd", "ERASE/Q/S a", True),
        ("del /s *", "cmd", "del a", False),
        ("Remove-Item *", "powershell", "ls | % { RI $_ }", True),
        ("rm *", "powershell", "Remove-Item a", True),
        ("Remove-Item -Recurse *", "powershell", "del a -r", True),
        ("Remove-Item -Recurse *", "powershell", "del a", False),
        ("Get-Content notes.txt", "powershell", "cat -LiteralPath notes.txt", True),
        ("curl *", "powershell", "iwr example.com", True),
        ("curl *", "powershell", "curl -s example.com", True),
    ],
)
def test_deny_rules_hold_in_any_spelling(rule, dialect, command, caught):
    assert any(CommandPattern(rule).catches(run) for run in runs(command, dialect)) == caught


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_allow_rule_covers_only_its_own_command(dialect):
    def covered(command):
        return all(CommandPattern("pytest *").covers(run) for run in runs(command, dialect))

    assert covered("pytest -q") and covered("PYTEST tests")
    assert not any(map(covered, ["pytest && del a", r".\pytest -q", "pytest | evil"]))


@pytest.mark.parametrize(
    ("dialect", "opening", "closing"),
    [
        ("cmd", "(", ")"),
        ("cmd", "if a==a ", ""),
        ("cmd", "call ", ""),
        ("cmd", "cmd /c ", ""),
        ("powershell", "(", ")"),
        ("powershell", "& {", "}"),
        ("powershell", '"$( ', ' )"'),
        ("powershell", "@{a=", "}"),
        ("powershell", "$a=", ""),
    ],
)
def test_nesting_is_limited(dialect, opening, closing):
    assert classify(f"{opening * 20}dir{closing * 20}", dialect).risk == "read_only"
    assert classify(f"{opening * 500}dir{closing * 500}", dialect).rule == "shell.too_large"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_scraps_of_syntax_raise_nothing(dialect):
    scraps = [*"\"'`^%!$@&|<>(){}[],;=.:#\n\\/*- ", " ", " ", "dir", "if ", "for ", "ri ", "a", "1"]
    scraps += ["foreach ", "$a", "-Path", "::", "@'\n", "\n'@", "cmd /c ", "set ", "cd ", "copy "]
    chance = random.Random(1)
    for _ in range(4000):
        assert_no_exception("".join(chance.choices(scraps, k=chance.randint(1, 10))), dialect)


def test_the_corpora(shared_data):
    def rows(name):
        return map(json.loads, (shared_data / f"{name}.jsonl").read_text("utf-8").splitlines())

    for row in rows("commands"):
        if row["dialect"] in DIALECTS:
            risk = classify(row["command"], row["dialect"]).risk
            label = risk if risk in ("read_only", "destructive") else "not_read_only"
            assert label == row["label"], row["command"]
    for row in [*rows("tldr-windows"), *rows("commands"), *list(rows("one-liners"))[::4]]:
        for dialect in DIALECTS:
            assert_no_exception(row["command"], dialect)
