"""The narrowest rules that would settle a question for next time."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence

from agentguard.core.actions import Query, Run, Write
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.guards.paths import PathSandbox
from agentguard.guards.paths.patterns import escape
from agentguard.policy.engine.actions import CheckedAction
from agentguard.policy.engine.inputs import Evaluation
from agentguard.policy.engine.rules import method_to_name, parse
from agentguard.policy.schema.categories import READING


def would_allow(evaluation: Evaluation, tool: str, box: PathSandbox) -> tuple[str, ...]:
    """Empty unless every question can be waived, and has a rule that is narrow enough."""
    if not all(finding.waivable for finding in evaluation.decision.findings):
        return ()
    # A rule on the tool itself would cover all that another layer has seen it do.
    if any(e.category is None for e in evaluation.asking) and any(
        e.category for e in evaluation.actions
    ):
        return ()
    # The only waivable question of the flow rule is about a host that is not listed.
    unlisted = any(finding.rule == "flow" for finding in evaluation.decision.findings)
    rules = [rule for each in evaluation.asking for rule in _allowing(each, tool, box, unlisted)]
    return _usable(rules, Verdict.ALLOW, box) if all(rules) else ()


def would_deny(evaluation: Evaluation, tool: str, box: PathSandbox) -> tuple[str, ...]:
    """Only what the question is mainly about: a "never" must not shut off harmless parts."""
    new_hosts = [
        f"host({place_of(checked)})" for checked in evaluation.asking if _is_new_host(checked)
    ]
    main = [checked for checked in evaluation.asking if checked.kind != "read" and _acts(checked)]
    commands = [checked for checked in main if checked.kind == "shell"]
    chosen = (
        commands or main or [checked for checked in evaluation.asking if checked.kind != "shell"]
    )
    rules = new_hosts or [_naming(checked, tool, box, folder=False) for checked in chosen]
    return _usable(rules, Verdict.DENY, box) if all(rules) else ()


def for_hosts(evaluation: Evaluation, tool: str, box: PathSandbox) -> tuple[str, ...]:
    """The rules that would allow the requests which a call is asked about."""
    requests = (checked for checked in evaluation.asking if checked.kind == "fetch")
    rules = (rule for each in requests for rule in _allowing(each, tool, box, unlisted=True))
    return tuple(filter(None, rules))


def _acts(checked: CheckedAction) -> bool:
    return not isinstance(checked.action, Run) or checked.action.risk not in (None, "read_only")


def _allowing(checked: CheckedAction, tool: str, box: PathSandbox, unlisted: bool) -> Iterator[str]:
    if _is_new_host(checked) or (unlisted and checked.host):
        yield f"host({place_of(checked)})"
        if checked.category in READING:
            return
    yield _naming(checked, tool, box, folder=True)


def _naming(checked: CheckedAction, tool: str, box: PathSandbox, *, folder: bool) -> str:
    """The rule for one action, or "" if there is no narrow one."""
    if isinstance(checked.action, Run):
        from agentguard.guards.shell.patterns import suggest  # Slow to load.

        prefix = suggest(checked.action) if checked.action.inferred else None
        return f"shell({prefix})" if prefix else ""
    if checked.kind in ("read", "write"):
        action = checked.action
        tree = folder and isinstance(action, Write) and action.recursive and not action.inferred
        wider = folder and not tree
        places = {_folder_or_file(path, box) if wider else path for path in checked.paths}
        if len(places) != 1 or (os.path.isdir(place := places.pop()) and not _below(place, box)):
            return ""
        # Absolute, since one store may serve many workspaces.
        rule = f"{checked.kind}(/{escape(place, os.sep).removeprefix('.')})"
        return f"{rule} in {glob.escape(tool)}" if tree else rule
    if checked.kind == "fetch":
        subject = f"{method_to_name(checked) if folder else ''} {place_of(checked)}".lstrip()
        return f"fetch({subject})" if checked.host else ""
    if checked.kind == "submit":
        return ""
    name = glob.escape(tool)
    if isinstance(query := checked.action, Query):
        narrow = query.name and query.category != "database_delete"
        return (
            f"sql({glob.escape(checked.target)}) in {name}"
            if narrow or query.verb == "transaction"
            else ""
        )
    return f"category({checked.category}) in {name}" if checked.category else name


def _folder_or_file(path: str, box: PathSandbox) -> str:
    """A file's folder, unless that is the whole workspace or lies outside it."""
    return folder if _below(folder := os.path.dirname(path), box) else path


def _below(path: str, box: PathSandbox) -> bool:
    roots = (box.root, *box.roots)
    return path not in roots and path.startswith(tuple(os.path.join(r, "") for r in roots))


def _is_new_host(checked: CheckedAction) -> bool:
    return bool(checked.host) and any(f.rule == "host.unknown" for f in checked.findings)


def place_of(checked: CheckedAction) -> str:
    host = checked.host or ""
    host = f"[{host}]" if ":" in host and "[" not in host else host
    return host if checked.port in (None, 80, 443) else f"{host}:{checked.port}"


def _usable(rules: Sequence[str], verdict: Verdict, box: PathSandbox) -> tuple[str, ...]:
    try:
        return tuple(
            parse(rule, verdict, box, remembered=True).text for rule in dict.fromkeys(rules)
        )
    except PolicyError:
        return ()
