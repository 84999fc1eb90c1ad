"""The flow rule: untrusted content, private data and a way out never meet without a person."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from os.path import isdir
from typing import Any

from agentguard.core.actions import Fetch, Run
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Finding, Verdict
from agentguard.core.values import texts
from agentguard.guards.domains.addresses import reach_of
from agentguard.policy.engine import targets
from agentguard.policy.engine.actions import CheckedAction, describe
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.inputs import DecisionInput, SessionSnapshot, Target
from agentguard.policy.engine.rules import RuleSet
from agentguard.policy.schema.categories import LOCAL

# Arguments that fetching tools commonly have, and do not send to the site.
_NOT_SENT = frozenset({"format", "prompt", "site", "tab"})
_NAVIGATING = ("browser_control", "fetch")


def marks_of(
    compiled: CompiledPolicy,
    spec: ToolSpec,
    call: DecisionInput,
    actions: list[CheckedAction],
    session: SessionSnapshot,
) -> frozenset[str]:
    """What the session has done once this call runs: see `Evaluation.marks`."""
    marks = set()
    for checked in actions:
        if checked.kind in ("fetch", "submit"):
            marks.add("page")
            if not _is_trusted(compiled, checked):
                marks.add("untrusted")
                if not checked.host or reach_of(checked.host) == "public":
                    marks.add("public")
        elif checked.kind == "read" or _is_script(checked):
            marks.add("files")
            if compiled.has_private_paths and _is_private(compiled, checked):
                marks.add("private")
            # Not for what a body comes upon: a search would cost a query for each file.
            for path in checked.paths if call.action is None else ():
                marks |= session.file_marks(path)
    if spec.untrusted and not ("page" in marks and spec.fetches and not spec.runs):
        marks.add("untrusted")
    if spec.untrusted and spec.category == "search":
        marks.add("public")
    if spec.private:
        marks.add("private")
    return frozenset(marks)


class Flow:
    """Whether one call may send, in a session that has taken in untrusted content."""

    def __init__(
        self,
        compiled: CompiledPolicy,
        spec: ToolSpec,
        call: DecisionInput,
        arguments: Mapping[str, Any],
        actions: list[CheckedAction],
        session: SessionSnapshot,
        found: Sequence[Target],
        marks: frozenset[str],
    ) -> None:
        self._compiled, self._spec, self._call = compiled, spec, call
        self._arguments, self._actions, self._session = arguments, actions, session
        self._targets, self._marks = found, marks

    def objection(self, checked: CheckedAction, sets: tuple[RuleSet, ...]) -> Finding | None:
        session = self._session
        if not self._can_send(checked):
            return None
        # Targets say where the tool sends. They say nothing of where a command does.
        if checked.kind != "shell" and self._goes_where_told:
            return None
        start = (
            f"{describe(checked)} could send data out, "
            f"after {session.untrusted} took in untrusted content and"
        )
        if private := session.private or ("private" in self._marks and "this call"):
            vouched = [target for target in targets.unnamed(self._targets) if target.voucher]
            reason = f"{start} {private} read private data. {targets.described(vouched, session)}"
            return Finding(Verdict.ASK, reason.rstrip(), "flow")
        files = session.files or ("files" in self._marks and "this call")
        if files and self._is_unlisted(checked, sets) and not self._follows_link(checked):
            reason = (
                f"{start} {files} read files. The host is not listed, and this is not just a link "
                "that you or a page gave."
            )
            # Waivable, since an answer that is remembered lists the host. No mode lifts it.
            return Finding(Verdict.ASK, reason, "flow", waivable=True)
        return None

    def _can_send(self, checked: CheckedAction) -> bool:
        spec = self._spec
        if isinstance(checked.action, Run):
            # A confined command's only way out is the proxy, where each connection is judged.
            return checked.action.risk not in (None, "read_only", "writes") and not checked.confined
        if checked.kind in ("fetch", "submit"):
            reads = checked.category in ("fetch", "search")
            return not (reads and _is_trusted(self._compiled, checked))
        if spec.sends is not None:
            return spec.sends
        if checked.category is None:
            return bool(spec.untrusted) or not spec.private
        return checked.category not in LOCAL

    @cached_property
    def _goes_where_told(self) -> bool:
        vouched_too = self._compiled.policy.flow.trust_vouched
        return targets.gives_any(self._targets) and all(
            target.named or (vouched_too and target.voucher) for target in self._targets
        )

    def _is_unlisted(self, checked: CheckedAction, sets: tuple[RuleSet, ...]) -> bool:
        """Whether a request gets through only because unknown hosts are allowed."""
        if checked.kind not in ("fetch", "submit") or not self._compiled.allows_unknown_hosts:
            return False
        if checked.host is None:
            return True
        return (
            reach_of(checked.host) == "public"
            and not _is_trusted(self._compiled, checked)
            and not is_listed(self._compiled, self._call.tool, checked, sets)
        )

    def _follows_link(self, checked: CheckedAction) -> bool:
        """Whether a request holds nothing that the agent made up."""
        action, spec, call = checked.action, self._spec, self._call
        if not isinstance(action, Fetch) or checked.category != "fetch" or not checked.host:
            return False
        if spec.runs or action.inferred:
            return False
        if call.running and (spec.fetches or spec.category in _NAVIGATING):
            return True  # A redirect or a click, so the page has chosen it.
        own = {name.split(".")[0].removesuffix("?") for name in spec.names("fetches")}
        others = (
            value
            for name, value in self._arguments.items()
            if name not in _NOT_SENT and name not in call.defaulted and name != spec.method
            for value in texts(value)
            if name not in own or value not in self._urls
        )
        known = {part for name in spec.names("fetches") for part in name.rstrip("?").split(".")}
        if not call.running and any(text and text not in known for text in others):
            return False
        session, url = self._session, action.url
        return bool(
            session.trust("links", url)
            or session.trust("approved", targets.identity("url", url))
            or targets.is_named("url", url, session)
        )

    @cached_property
    def _urls(self) -> set[str]:
        return {c.action.url for c in self._actions if isinstance(c.action, Fetch)}


def is_listed(
    compiled: CompiledPolicy, tool: str, checked: CheckedAction, sets: tuple[RuleSet, ...]
) -> bool:
    """Whether the allow list, an allow rule or a grant names the very host of a request."""
    if checked.host and compiled.resolver.hosts.entry_for(checked.host, checked.port):
        return True
    return any(
        rule.verdict is Verdict.ALLOW
        and rule.kind in ("fetch", "host")
        and rule.subject != "*"
        and rule.when is None
        and (rule.expires is None or time.time() < rule.expires)
        and rule.test(checked)
        for rules in sets
        for rule in rules.about(tool, checked)
    )


def _is_private(compiled: CompiledPolicy, checked: CheckedAction) -> bool:
    """For a read or a script. A search of a folder reads what is under it."""
    private = compiled.private
    return not checked.paths or any(
        private.matches(path) or (private.reaches(path) and isdir(path))
        for path in checked.paths + checked.names
    )


def _is_trusted(compiled: CompiledPolicy, checked: CheckedAction) -> bool:
    hosts = compiled.trusted_hosts
    return bool(hosts and checked.host and hosts.covering(checked.host, checked.port))


def _is_script(checked: CheckedAction) -> bool:
    """Nobody can tell what a script reads."""
    return isinstance(checked.action, Run) and checked.action.risk in ("executes", "unknown")
