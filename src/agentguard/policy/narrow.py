"""The narrowest rules that would settle a question for next time."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence

from agentguard.core.actions import Run
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.guards.paths import PathSandbox, escape
from agentguard.policy.categories import READING
from agentguard.policy.deciding import Assessment
from agentguard.policy.effects import Effect
from agentguard.policy.rules import parse


def would_allow(found: Assessment, tool: str, box: PathSandbox) -> tuple[str, ...]:
    """Empty unless every question can be waived, and has a rule that is narrow enough."""
    if not all(finding.waivable for finding in found.decision.findings):
        return ()
    # A rule on the tool itself would cover all that another layer has seen it do.
    if any(e.category is None for e in found.asking) and any(e.category for e in found.effects):
        return ()
    rules = [rule for effect in found.asking for rule in _allowing(effect, tool, box)]
    return _usable(rules, Verdict.ALLOW, box) if all(rules) else ()


def would_deny(found: Assessment, tool: str, box: PathSandbox) -> tuple[str, ...]:
    """Only what the question is mainly about: a "never" must not shut off harmless parts."""
    new_hosts = [f"host({_place(effect)})" for effect in found.asking if _is_new_host(effect)]
    main = [effect for effect in found.asking if effect.kind != "read" and _acts(effect)]
    commands = [effect for effect in main if effect.kind == "shell"]
    chosen = commands or main or [effect for effect in found.asking if effect.kind != "shell"]
    rules = new_hosts or [_naming(effect, tool, box, folder=False) for effect in chosen]
    return _usable(rules, Verdict.DENY, box) if all(rules) else ()


def _acts(effect: Effect) -> bool:
    return not isinstance(effect.action, Run) or effect.action.risk not in (None, "read_only")


def _allowing(effect: Effect, tool: str, box: PathSandbox) -> Iterator[str]:
    if _is_new_host(effect):
        yield f"host({_place(effect)})"
        if effect.category in READING:
            return
    yield _naming(effect, tool, box, folder=True)


def _naming(effect: Effect, tool: str, box: PathSandbox, *, folder: bool) -> str:
    """The rule for one effect, or "" if there is no narrow one."""
    if isinstance(effect.action, Run):
        from agentguard.guards.shell.patterns import suggest

        prefix = suggest(effect.action) if effect.action.inferred else None
        return f"shell({prefix})" if prefix else ""
    if effect.kind in ("read", "write"):
        places = {_folder_or_file(path, box) if folder else path for path in effect.paths}
        if len(places) != 1 or (os.path.isdir(place := places.pop()) and not _below(place, box)):
            return ""
        # Absolute, since one store may serve many workspaces.
        return f"{effect.kind}(/{escape(place, os.sep).removeprefix('.')})"
    if effect.kind == "fetch":
        return f"fetch({_place(effect)})" if effect.host else ""
    if effect.kind == "submit":
        return ""
    name = glob.escape(tool)
    return f"category({effect.category}) in {name}" if effect.category else name


def _folder_or_file(path: str, box: PathSandbox) -> str:
    """A file's folder, unless that is the whole workspace or lies outside it."""
    return folder if _below(folder := os.path.dirname(path), box) else path


def _below(path: str, box: PathSandbox) -> bool:
    roots = (box.root, *box.roots)
    return path not in roots and path.startswith(tuple(os.path.join(r, "") for r in roots))


def _is_new_host(effect: Effect) -> bool:
    return bool(effect.host) and any(f.rule == "host.unknown" for f in effect.findings)


def _place(effect: Effect) -> str:
    host = effect.host or ""
    host = f"[{host}]" if ":" in host and "[" not in host else host
    return host if effect.port in (None, 80, 443) else f"{host}:{effect.port}"


def _usable(rules: Sequence[str], verdict: Verdict, box: PathSandbox) -> tuple[str, ...]:
    try:
        return tuple(
            parse(rule, verdict, box, remembered=True).text for rule in dict.fromkeys(rules)
        )
    except PolicyError:
        return ()
