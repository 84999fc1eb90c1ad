"""Claude Code's permission rules, as the keys of a policy."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from agentguard.adapters.claude_tools import SPECS
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.gate.api import ImplicitGate
from agentguard.policy import Policy

Entry: TypeAlias = tuple[str, Any]
"""A dotted key of the policy that holds a list, and one more item for it."""

_EDITORS = ("Edit", "MultiEdit", "NotebookEdit", "Write")
_READERS = ("Glob", "Grep", "LS", "Read")
_SHELLS = ("Bash", "PowerShell")
_MAIN_ARGUMENT = {"Agent": "subagent_type", "Task": "subagent_type", "Skill": "skill"}
_ACCEPTED_WITH_EDITS = ("cp", "mkdir", "mv", "rm", "rmdir", "sed", "touch")
_QUOTED = r"""'[^']*'|"[^"]*"|\\."""
_WILDCARD = re.compile(r"[*?\[]")


class Importer:
    """Gathers the rules of one or more settings files."""

    def __init__(self) -> None:
        self.keys: dict[str, Any] = {
            "mode": "auto",
            "auto_approve": ["read_only_commands", "confined_commands"],
        }
        """By dotted key."""
        self.notes: list[str] = []
        """What was left out, or means something else now."""
        self._probe = ImplicitGate(Policy(**self.keys, allow=["shell(*)", "write(./**)"]))

    def add(self, settings: object, file: str) -> None:
        """Raises `PolicyError` if `settings` has another shape than Claude's."""
        permissions = _table(settings, "permissions")
        folder = os.path.dirname(os.path.abspath(file))
        # A path that starts with `/` is from the project, or from the user's settings file.
        users = folder == os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")
        top = f"/{folder}" if users else "."
        project = os.path.dirname(folder) if os.path.basename(folder) == ".claude" else folder
        for verdict in ("deny", "ask", "allow"):
            for rule in _texts(permissions, verdict):
                self._carry(f"{verdict} rule {quoted(rule)}", self._rule(verdict, rule, top))
        for path in _texts(permissions, "additionalDirectories"):
            if not path.startswith("~"):
                path = os.path.normpath(os.path.join(project, path))
            self._carry(f"folder {quoted(path)}", iter([("paths.roots", path)]))
        network = _table(_table(settings, "sandbox"), "network")
        for theirs, ours in (("allowedDomains", "allow"), ("deniedDomains", "deny")):
            for host in _texts(network, theirs):
                self._carry(f"host {quoted(host)}", iter([(f"network.{ours}", host)]))
        self._mode(permissions.get("defaultMode", "default"))

    def _carry(self, what: str, found: Iterator[Entry]) -> None:
        try:
            entries = list(found)
            for key, item in entries:
                if re.search(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]", str(item)):
                    raise PolicyError("It holds a line break or a control character.")
                table, _, name = key.rpartition(".")
                keys: dict[str, Any] = {table: {name: [item]}} if table else {name: [item]}
                Policy(**keys)
        except PolicyError as error:
            cause = re.sub(r"^[\w.\[\]]+: ", "", str(error))
            self.notes.append(f"Not carried over: the {what}. {cause}")
            return
        for key, item in entries:
            if item not in (items := self.keys.setdefault(key, [])):
                items.append(item)

    def _mode(self, mode: object) -> None:
        if mode == "acceptEdits":
            self._carry("mode", iter([("auto_approve", "workspace_writes")]))
            self._carry("mode", (("allow", f"shell({name} *)") for name in _ACCEPTED_WITH_EDITS))
        elif mode == "bypassPermissions":
            self.keys["mode"] = "allow_all"
        elif mode == "dontAsk":
            self.keys["approval.prompts"] = False
        elif mode not in ("default", "manual", "plan"):
            self.notes.append(f"Not carried over: the mode {quoted(str(mode))}. It has no equal.")

    def _rule(self, verdict: str, rule: str, top: str) -> Iterator[Entry]:
        if not (parts := re.fullmatch(r"([^()\s]+)(?:\((.*)\))?", rule.strip(), re.DOTALL)):
            raise PolicyError("It is neither `Tool` nor `Tool(...)`.")
        tool, inside = parts[1], re.sub(r"\\([()])", r"\1", parts[2] or "").strip()
        if inside in ("", "*"):
            yield from self._tool(verdict, tool)
        elif tool in _SHELLS and not re.match("(run_in_background|dangerously\\w+):", inside):
            yield from self._command(verdict, tool, inside)
        elif tool in (*_READERS, *_EDITORS):
            yield from _path(verdict, "read" if tool in _READERS else "write", inside, top)
        elif tool == "WebFetch" and inside.startswith("domain:"):
            only = " in WebFetch" if verdict == "allow" else ""
            yield verdict, f"fetch({inside.removeprefix('domain:').strip()}){only}"
        elif verdict != "allow":
            yield "rules", _by_argument(verdict, tool, inside)
        elif not _needs_no_rule(tool):
            raise PolicyError(f"A policy cannot tell the calls of {quoted(tool)} apart like this.")

    def _tool(self, verdict: str, tool: str) -> Iterator[Entry]:
        if verdict == "allow" and tool in _READERS:
            raise PolicyError(
                "The workspace can be read without a rule. List other folders under "
                "`paths.read_only_roots`."
            )
        if tool == "Edit":
            yield from ((verdict, each) for each in _EDITORS)
        elif tool.startswith("mcp__") and tool.count("__") == 1 and not tool.endswith("*"):
            yield verdict, f"{tool}__*"
        elif verdict != "allow" or not _needs_no_rule(tool):
            yield verdict, "Agent" if tool == "Task" else tool

    def _command(self, verdict: str, tool: str, text: str) -> Iterator[Entry]:
        more, whole = text.endswith("*"), text
        text = re.sub(r"(:|\s+)\*$", "", text)
        text = re.sub(r"\s+2>\s*(&1|/dev/null)", "", text)
        bare = re.sub(_QUOTED, "", text)
        if more and bare.endswith((" '", ' "')):  # As in `git commit -m ':*`, which Claude saves.
            text = text[:-1].rstrip()
        elif verdict == "allow" and "*" not in whole and re.search(r"[;&|<>]", bare):
            # A rule for each of its commands would allow more than this one line.
            when = {"command": {"eq": whole}}
            yield "rules", {"verdict": verdict, "tool": tool, "action": "shell(*)", "when": when}
            yield from self._consent_for_effects(tool, text, more)
            return
        # `?` is a wildcard here, and not in Claude's rules.
        words = re.sub(rf"({_QUOTED})|\?", lambda m: m[1] or "\\?", text)
        only = "" if tool == "Bash" else f" in {tool}"
        yield verdict, f"shell({words}{' *' if more else ''}){only}"
        if "*" in text[:-1]:
            self.notes.append(
                f"Narrower now: in the {verdict} rule for {quoted(text)}, a `*` before the end "
                "stands for one word."
            )
        if verdict == "allow":
            yield from self._consent_for_effects(tool, text, more)

    def _consent_for_effects(self, tool: str, text: str, more: bool) -> Iterator[Entry]:
        """Claude's rule allows all that a command does, and `shell(...)` only that it runs."""
        start = text.partition("*")[0].strip()
        yield "allow", f"write(./**) in {tool}"
        if not start:
            return
        actions = {}
        for line in (start, f"{start} x") if more else (start,):
            for finding in self._probe.check(tool, {"command": line}, spec=SPECS[tool]).findings:
                kind, _, name = finding.rule.partition(".")
                if finding.verdict == "deny" and not more:
                    raise PolicyError(f"No rule can allow it. {finding.reason}")
                if finding.verdict == "ask" and finding.rule == "host.unknown":
                    actions["fetch(*)"] = True
                elif finding.verdict == "ask" and kind == "category":
                    actions[f"category({name})"] = True
        for action in actions:
            when = {"command": {"starts_with": start}}
            yield "rules", {"verdict": "allow", "tool": tool, "action": action, "when": when}


def _path(verdict: str, kind: str, pattern: str, top: str) -> Iterator[Entry]:
    if pattern.startswith("/") and not pattern.startswith("//"):
        pattern = top + pattern
    if verdict == "allow" and pattern.startswith(("//", "~")):
        # A file tool stays inside the roots, whatever a rule says.
        root = re.sub(r"/\*\*(/\*)?$", "", pattern).removeprefix("/")
        if not root or _WILDCARD.search(root):
            raise PolicyError(
                "Outside the workspace, only a whole folder or one file can be opened, under "
                "`paths.roots` or `paths.read_only_roots`."
            )
        yield "paths.roots" if kind == "write" else "paths.read_only_roots", root
    if verdict != "allow" or kind == "write":
        yield verdict, f"{kind}({pattern})"


def _by_argument(verdict: str, tool: str, inside: str) -> dict[str, Any]:
    name, colon, value = inside.partition(":")
    if tool in _MAIN_ARGUMENT and (tool == "Skill" or not colon):
        name, value = _MAIN_ARGUMENT[tool], re.sub(r"[: ]\*$", "*", inside)
    elif not (colon and name.isidentifier()):
        raise PolicyError(f"It names no argument of {quoted(tool)}.")
    test = {"eq": value == "true"} if value in ("true", "false") else {"glob": value}
    tool = "Agent" if tool == "Task" else tool
    return {"verdict": verdict, "tool": tool, "when": {name: {**test, "exists": True}}}


def _needs_no_rule(tool: str) -> bool:
    return tool in SPECS and SPECS[tool].verdict == "allow"


def _table(parent: object, key: str) -> Mapping[str, Any]:
    if not isinstance(parent, dict):
        raise PolicyError("it does not hold a JSON object")
    if not isinstance(table := parent.get(key) or {}, dict):
        raise PolicyError(f"`{key}` is not an object")
    return table


def _texts(table: Mapping[str, Any], key: str) -> list[str]:
    items = table.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise PolicyError(f"`{key}` is not a list of texts")
    return items
