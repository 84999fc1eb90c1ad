"""The rules in an agent's own settings that forbid a command, or ask about it.

The agent holds them against the rewritten command, which they no longer match. So the hook applies
them in its place. They can only tighten the policy, and a file that the agent could not read
either is passed over.
"""

from __future__ import annotations

import ast
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from agentguard.core.actions import Action, PathAction, Read, Run, Write
from agentguard.core.calls import Context
from agentguard.core.decision import Finding, Verdict
from agentguard.core.text import quoted
from agentguard.guards.paths.patterns import PathPatterns
from agentguard.hooks.protocol import Payload, agent_named

_VERDICTS = {
    **dict.fromkeys(("deny", "forbidden"), Verdict.DENY),
    **dict.fromkeys(("ask", "ask_user", "prompt"), Verdict.ASK),
    "allow": Verdict.ALLOW,
}
_UNREADABLE = (OSError, ValueError, SyntaxError, LookupError, TypeError, AttributeError, re.error)
_JSON_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class _Rule(NamedTuple):
    verdict: Verdict
    text: str
    kind: type[Action]
    matches: Callable[[str], object]
    """Takes a command's text, or an absolute path."""
    priority: int = 0


class OwnRules:
    """A guard for one call of an agent's shell tool."""

    def __init__(self, name: str, payload: Payload, workspace: str) -> None:
        self._name, self._workspace = name, workspace
        self._project = Path(
            os.environ.get(agent_named(name).PROJECT_VARIABLE or "") or payload.cwd
        )

    @cached_property
    def _rules(self) -> list[tuple[_Rule, Path]]:
        found = []
        for file, read in _SOURCES[self._name](self._project):
            with suppress(*_UNREADABLE):
                for rule in read(file, self._project):
                    found.append((rule, file))
        return sorted(found, key=lambda pair: (-pair[0].priority, pair[0].verdict != "deny"))

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        if isinstance(action, Run) and action.confined:
            layers = (action.words, *(each.words for each in getattr(action, "wrappers", ())))
            texts = [action.command, *(" ".join(filter(None, words)) for words in layers)]
        elif isinstance(action, PathAction) and action.inferred and not action.unknown:
            texts = [os.path.normpath(Path(self._workspace, os.path.expanduser(action.path)))]
        else:
            return None
        for rule, file in self._rules:
            if isinstance(action, rule.kind) and any(map(rule.matches, texts)):
                reason = f"This falls under the rule {quoted(rule.text)} in {quoted(str(file))}."
                return Finding(rule.verdict, reason, f"{self._name}.own_rule")
        return None


_Source = tuple[Path, Callable[[Path, Path], Iterable[_Rule]]]


def _claude_files(project: Path) -> Iterator[_Source]:
    managed = Path("/etc/claude-code")
    for file in (
        managed / "managed-settings.json",
        *managed.glob("managed-settings.d/*.json"),
        _home("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json",
        project / ".claude/settings.json",
        project / ".claude/settings.local.json",
    ):
        yield file, _claude_rules


def _claude_rules(file: Path, project: Path) -> Iterator[_Rule]:
    permissions = json.loads(file.read_bytes())["permissions"]
    top = "." if file.is_relative_to(project) else f"/{file.parent}"
    for verdict in (Verdict.DENY, Verdict.ASK):
        for text in permissions.get(verdict, ()):
            with suppress(*_UNREADABLE):
                tool, inside = re.findall(r"^(Bash|Read|Edit)\((.+)\)$", text, re.DOTALL)[0]
                inside = re.sub(r"\\([()])", r"\1", inside)
                if tool == "Bash":
                    yield _Rule(verdict, text, Run, _wildcards(inside).fullmatch)
                else:
                    patterns = PathPatterns([re.sub("^/(?!/)", f"{top}/", inside)], project)
                    yield _Rule(verdict, text, Read if tool == "Read" else Write, patterns.matches)


def _wildcards(text: str) -> re.Pattern[str]:
    """Claude's `*` stands for any text. After a last space or colon, that may be missing too."""
    head = re.sub(r"[ :]\*$", "", text)
    body = ".*".join(map(re.escape, head.split("*")))
    return re.compile(body + (r"(\s.*)?" if head != text else ""), re.DOTALL)


def _codex_files(project: Path) -> Iterator[_Source]:
    projects = (folder / ".codex" for folder in (project, *project.parents))
    for folder in dict.fromkeys((Path("/etc/codex"), _home("CODEX_HOME", "~/.codex"), *projects)):
        yield from ((file, _codex_rules) for file in folder.glob("rules/*.rules"))


def _codex_rules(file: Path, project: Path) -> Iterator[_Rule]:
    # Starlark is a subset of Python. The file is only parsed, so computed rules are not seen.
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "prefix_rule":
            with suppress(*_UNREADABLE):
                given = dict(zip(("pattern", "decision"), node.args, strict=False))
                given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
                words, decision = (ast.literal_eval(given[k]) for k in ("pattern", "decision"))
                if decision != "allow":
                    yield _prefix(_VERDICTS[decision], [_listed(word) for word in words])


def _gemini_files(project: Path) -> Iterator[_Source]:
    home = _home("GEMINI_CLI_HOME", "~") / ".gemini"
    for folder in (Path("/etc/gemini-cli"), home):
        yield from ((file, _gemini_policy) for file in folder.glob("policies/*.toml"))
    for folder in (Path("/etc/gemini-cli"), home, project / ".gemini"):
        yield folder / "settings.json", _gemini_exclusions


def _gemini_exclusions(file: Path, project: Path) -> Iterator[_Rule]:
    text = _JSON_COMMENT.sub(lambda found: found[1] or "", file.read_text("utf-8-sig"))
    for entry in json.loads(text)["tools"]["exclude"]:
        if found := re.fullmatch(r"(?:run_shell_command|ShellTool)\((.+)\)", entry):
            yield _prefix(Verdict.DENY, [[found[1]]])._replace(priority=1000)


def _gemini_policy(file: Path, project: Path) -> Iterator[_Rule]:
    for rule in tomllib.loads(file.read_text("utf-8-sig"))["rule"]:
        with suppress(*_UNREADABLE):
            verdict, priority = _VERDICTS[rule["decision"]], int(rule.get("priority", 0))
            priority += 2000 * file.is_relative_to("/etc")  # An administrator's rules come first.
            if "commandPrefix" in rule:
                found = _prefix(verdict, [_listed(rule["commandPrefix"])])
                yield found._replace(priority=priority)
            else:
                pattern = rule["commandRegex"]
                yield _Rule(verdict, pattern, Run, re.compile(pattern).match, priority)


def _prefix(verdict: Verdict, words: list[list[str]]) -> _Rule:
    """Each of the first words is one of some choices."""
    body = " ".join(f"(?:{'|'.join(map(re.escape, choices))})" for choices in words)
    return _Rule(verdict, " ".join(map("|".join, words)), Run, re.compile(rf"{body}(\s|$)").match)


def _listed(value: Any) -> list[str]:
    return value if isinstance(value, list) else [value]


def _home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


_SOURCES = {"claude": _claude_files, "codex": _codex_files, "gemini": _gemini_files}
