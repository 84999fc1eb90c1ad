"""The words of a decision, and which of several reasons leads. Nothing here changes a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from agentguard.core.actions import Query, Run
from agentguard.core.decision import Decision, Finding, Verdict
from agentguard.core.text import quoted
from agentguard.policy.engine.actions import CheckedAction, describe
from agentguard.policy.schema.categories import SENSITIVE

PLANNED = Decision(Verdict.ALLOW, "A step of the approved plan.", "plan.step")
ALLOW_ALL = Decision(Verdict.ALLOW, "The mode is `allow_all`.", "mode.allow_all")
ALWAYS_ASK = Finding(Verdict.ASK, "The mode is `always_ask`.", "mode.always_ask")

# What a call reads says less about why it may run than what else it does.
_WEIGHTS = {"category.read": 0, "auto.read_only_commands": 1}


@lru_cache(maxsize=256)
def category_allows(name: str) -> Decision:
    return Decision(Verdict.ALLOW, f"The category `{name}` is allowed.", f"category.{name}")


def tool_asks(tool: str) -> Finding:
    return Finding(Verdict.ASK, f"The tool {quoted(tool)} is set to ask.", "tool.ask")


def without_checkpoint(why: str) -> Finding:
    reason = (
        f"This could not be undone, since no checkpoint can be taken: {why}. For a workspace that "
        "is thrown away, the operator can set `undo.enabled = false`."
    )
    return Finding(Verdict.ASK, reason, "undo.unavailable")


def needs_approval(tool: str, checked: CheckedAction) -> Finding:
    """For an action that nothing allows, and nothing else objects to."""
    category = checked.category
    if category is None:
        reason = f"The tool {quoted(tool)} does not declare what it does."
        return Finding(Verdict.ASK, reason, "tool.undeclared", waivable=True)
    if _discards(checked):
        reason = f"{describe(checked)} discards work, so it needs approval."
    elif (
        category == "database_delete"
        and isinstance(query := checked.action, Query)
        and query.verb in ("update", "delete")
    ):
        reason = f"{describe(checked)} has no condition that spares any row, so it needs approval."
    elif category in SENSITIVE:
        reason = (
            f"{describe(checked)} is sensitive, so it needs approval, or a rule that names it: "
            f"`category({category})`."
        )
    else:
        reason = f"{checked.remark} Running it" if checked.remark else describe(checked)
        reason += " needs approval."
    return Finding(Verdict.ASK, reason, f"category.{category}", waivable=True)


def is_generic(finding: Finding, checked: CheckedAction) -> bool:
    """That something runs or is written says little, unless it throws work away."""
    return finding.rule in ("category.shell", "category.file_write") and not _discards(checked)


def more_telling(first: Decision, second: Decision) -> Decision:
    """Of two reasons to allow."""
    return second if _WEIGHTS.get(second.rule, 2) > _WEIGHTS.get(first.rule, 2) else first


def with_each_rule(question: Decision, objections: Sequence[Finding]) -> Decision:
    """A yes answers every rule that asked, so each gets its say, once."""
    reasons = {question.rule: question.reason}
    for finding in objections:
        reasons.setdefault(finding.rule, finding.reason)
    return replace(question, reason=" ".join(dict.fromkeys(reasons.values())))


def _discards(checked: CheckedAction) -> bool:
    return isinstance(checked.action, Run) and checked.action.discards
