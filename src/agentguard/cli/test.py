"""`agentguard test`: hold a policy to a file of cases."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import click
from pydantic import BeforeValidator, Field, ValidationError

from agentguard.cli.common.options import Misuse, load_policy, workspace_option
from agentguard.core.calls import ToolSpec
from agentguard.core.decision import Decision, Verdict
from agentguard.core.errors import Blocked
from agentguard.core.text import printable, quoted
from agentguard.gate import Gate, pipeline
from agentguard.gate.api import state_of
from agentguard.policy import Policy
from agentguard.policy.schema import files
from agentguard.policy.schema.errors import at, explain
from agentguard.policy.schema.section import Listed, Section
from agentguard.policy.schema.tables import ToolSettings, VerdictWord

Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class EarlierCall(Section):
    tool: str
    args: dict[str, Any] = Field({})
    result: Any = None


_BY_NAME = BeforeValidator(lambda call: {"tool": call} if isinstance(call, str) else call)


class Case(Section):
    tool: str
    args: dict[str, Any] = Field({})
    expect: VerdictWord
    rule: str | None = None
    name: str | None = None
    user: Name | None = None
    agent: Name | None = None
    chat: Name | None = None
    attrs: dict[str, Any] = Field({})
    task: str | None = None
    after: Annotated[tuple[Annotated[EarlierCall, _BY_NAME], ...], Listed] = ()


class CaseFile(Section):
    version: Literal[1] = 1
    tools: dict[str, ToolSettings] = Field({})
    cases: Annotated[tuple[Case, ...], Field(min_length=1)]


@click.command()
@click.argument("policy_file", metavar="POLICY")
@click.argument("cases_file", metavar="CASES")
@workspace_option
def command(policy_file: str, cases_file: str, workspace: str | None) -> None:
    """Check that POLICY gives each call in CASES its expected verdict. Nothing runs.

    Exits with 0 if all cases hold, 1 if one does not, and 2 if it cannot check.
    """
    policy, specs, failed = load_policy(policy_file, workspace), {}, 0
    try:
        written = CaseFile.model_validate(files.read(cases_file))
    except ValidationError as error:
        raise Misuse(f"{printable(cases_file)}: {explain(error, CaseFile)}") from None
    for name, settings in written.tools.items():
        with at(f"{cases_file}: tools.{name}"):
            specs[name] = ToolSpec(**dict(settings))
    for number, case in enumerate(written.cases, 1):
        title = printable(f"case {number} ({case.name or case.tool})")
        try:
            problem = _problem(case, _gate(policy, specs))
        except (TypeError, ValueError) as error:
            raise Misuse(printable(f"{cases_file}: {title}: {error}")) from None
        if problem:
            failed += 1
            click.echo(f"{click.style('FAILED', fg='red')} {title}: {problem}")
    click.echo(f"{len(written.cases) - failed} of {len(written.cases)} cases hold.")
    raise SystemExit(1 if failed else 0)


def _gate(policy: Policy, specs: dict[str, ToolSpec]) -> Gate:
    """A new one for each case, so that no case spends another's limits."""
    gate = Gate(policy)
    for name, spec in specs.items():
        gate.register(name, spec)
    return gate


def _problem(case: Case, gate: Gate) -> str | None:
    try:
        whose: dict[str, Any] = case.model_dump(include={"user", "agent", "chat", "attrs", "task"})
        session = gate.session(**whose)
    except Blocked as blocked:
        return _mismatch(case, blocked.decision)
    state = state_of(gate)
    for earlier in case.after:
        call = pipeline.bind(state, state.tool(earlier.tool), earlier.args, None, state_of(session))
        if (decision := pipeline.check(call)).verdict is Verdict.DENY:
            return f"the earlier call of {quoted(earlier.tool)} is denied. {decision.reason}"
        pipeline.assume_ran(call, earlier.result)
    return _mismatch(case, gate.check(case.tool, case.args, session=session))


def _mismatch(case: Case, decision: Decision) -> str | None:
    deciding = (each.rule for each in decision.findings if each.verdict is decision.verdict)
    if decision.verdict == case.expect and case.rule in (None, decision.rule, *deciding):
        return None
    expected = case.expect + (f" by {quoted(case.rule)}" if case.rule else "")
    return (
        f"expected {expected}, got {decision.verdict} by {quoted(decision.rule)}. {decision.reason}"
    )
