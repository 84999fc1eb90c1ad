"""Warnings about a policy that loads, but probably does not do what its author meant."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

from agentguard.core.actions import Fetch, Read, Run, Write
from agentguard.core.calls import ARGUMENT_KEYS, ToolSpec
from agentguard.core.decision import Verdict
from agentguard.core.text import quoted, suggestion
from agentguard.policy.engine.arguments import NamesAt, misspelled
from agentguard.policy.engine.compiled import CompiledPolicy
from agentguard.policy.engine.rules import Rule, method_and_host, names_tool
from agentguard.policy.engine.verify import tool_lists
from agentguard.policy.policy import Policy
from agentguard.policy.schema.categories import DEFAULTS, SENSITIVE
from agentguard.policy.schema.settings import origin_of, written_keys

Tools: TypeAlias = Mapping[str, tuple[ToolSpec | None, NamesAt]]
"""By name: the spec given in code, and the names that it really takes."""

_PROGRAMS = ("curl", "docker", "git", "npm", "pip", "pytest", "python", "rm", "ssh", "sudo", "wget")
_ANY_CODE = r"((bash|sh|zsh|python|node|perl|ruby|php|npx|uvx|pwsh)[\d.]* (-[ce] )?)?\*"


def lint(policy: Policy, *, central: bool = False) -> list[str]:
    compiled = CompiledPolicy(policy)
    warnings = [*_settings(compiled, central), *_hosts(compiled)]
    for rule in (rules := compiled.all_rules):
        warnings += (
            f"{rule.verdict} rule {quoted(rule.text)}: {w}" for w in _rule(rule, rules, compiled)
        )
    return list(dict.fromkeys(warnings))


def against_tools(policy: Policy, tools: Tools) -> list[str]:
    """Tools that have no spec, and settings that name a tool or argument which does not exist."""
    compiled, warnings = CompiledPolicy(policy), []
    for name, (in_code, names_at) in tools.items():
        spec = compiled.tool(name, in_code).spec
        if spec == ToolSpec():
            warnings.append(
                f"The tool {quoted(name)} has no spec, so nothing it touches is checked."
            )
        declared = [argument for key in (*ARGUMENT_KEYS, "targets") for argument in spec.names(key)]
        if _sends(spec) and not spec.targets:
            warnings.append(
                f"The tool {quoted(name)} can send, and has no `targets`, so an injected recipient "
                "cannot be told from the user's own. Name them, or set sends=False if it has none."
            )
        warnings += _unknown_arguments(f"The spec of {quoted(name)}", declared, names_at)
    rules = compiled.all_rules
    named = [(key, pattern) for key, patterns in tool_lists(policy) for pattern in patterns]
    for key, pattern in (*named, *((f"the rule {quoted(r.text)}", r.tool) for r in rules)):
        if pattern != "*" and not any(names_tool([pattern], name) for name in tools):
            hint = suggestion(pattern, tools)
            warnings.append(f"No tool matches {quoted(pattern)}, in {key}. {hint}")
    for rule in rules:
        for name, (_, names_at) in tools.items():
            if rule.when and names_tool([rule.tool], name):
                where = f"The rule {quoted(rule.text)}, for {quoted(name)},"
                warnings += _unknown_arguments(where, rule.when.tests, names_at)
    return list(dict.fromkeys(warnings))


def _sends(spec: ToolSpec) -> bool:
    if spec.sends is not None or spec.category is None:
        return bool(spec.sends)
    return spec.category in ("messaging", "publishing", "payment") or spec.category not in DEFAULTS


def _unknown_arguments(where: str, names: Collection[str], names_at: NamesAt) -> Iterator[str]:
    for name in names:
        if wrong := misspelled(name, names_at):
            depth, hint = wrong
            what = "field" if depth else "argument"
            shown = name if depth else name.removesuffix("?").split(".")[0]
            yield f"{where} names no real {what}: {quoted(shown)}. {hint}"


def _settings(compiled: CompiledPolicy, central: bool) -> Iterator[str]:
    policy = compiled.policy
    expired = compiled.expires is not None and compiled.expires <= time.time()
    for holds, warning in (
        (
            policy.auto_approve and policy.mode != "auto",
            'auto_approve: counts only with mode = "auto"',
        ),
        (policy.mode == "auto" and not policy.auto_approve, "mode: `auto` needs `auto_approve`"),
        (
            central and "mode" not in policy.model_fields_set,
            'mode: unless it is "allow_all", this layer asks whatever the local one allows',
        ),
        (policy.locked and not central, "locked: counts only in a central policy. Is this one?"),
        (
            policy.mode == "allow_all" and not central,
            "mode: `allow_all` runs any command without a prompt",
        ),
        (origin_of(policy) and not written_keys(policy), "it sets nothing: the defaults apply"),
        (policy.observe, "observe: nothing is enforced"),
        (policy.paths.unsafe_disable, "paths.unsafe_disable: every file can be read and written"),
        (not policy.enabled, "enabled: every call is denied"),
        (expired, "expires: that time has passed, so every call is denied"),
    ):
        if holds:
            yield warning
    for name, tool in policy.tools.items():
        if tool.verdict == "allow" and tool.category in SENSITIVE:
            yield (
                f"tools.{name}: `{tool.category}` is sensitive, so the tool still asks. "
                f"To allow it, add the rule `category({tool.category}) in {name}`"
            )


def _hosts(compiled: CompiledPolicy) -> Iterator[str]:
    for entry in compiled.policy.network.allow:
        if (decision := compiled.resolver.hosts.check(_url(entry))).rule == "host.denied":
            yield f"network.allow: {quoted(entry)} never applies. {decision.reason}"


def _url(host: str) -> str:
    return host if "://" in host else f"https://{host.removeprefix('*.')}"


def _rule(rule: Rule, rules: list[Rule], compiled: CompiledPolicy) -> Iterator[str]:
    if rule.kind == "tool" and rule.tool in DEFAULTS and rule.tool not in compiled.policy.tools:
        yield f"it names a tool. For the category, write `category({rule.tool})`"
    if rule.kind == "tool" and rule.tool in _PROGRAMS and rule.tool not in compiled.policy.tools:
        yield f"it names a tool. For the program, write `shell({rule.tool} *)`"
    if rule.verdict is not Verdict.ALLOW:
        if rule.kind == "shell" and not rule.subject.endswith("*"):
            yield f"it misses the command with more arguments. Did you mean `{rule.subject} *`?"
        return
    for other in rules:
        if (
            other.text == rule.text
            and other.verdict is not Verdict.ALLOW
            and other.is_unconditional
        ):
            yield f"it never applies, since the same rule is under `{other.verdict}`"
    if rule.kind == "category" and compiled.categories.get(rule.subject) is Verdict.DENY:
        yield f"it never applies, since the category is denied. Change categories.{rule.subject}"
    if rule.kind == "shell" and re.fullmatch(_ANY_CODE, rule.subject):
        yield "it lets the agent run any code, unconfined"
    yield from _crosses_boundary(rule, compiled)


def _crosses_boundary(rule: Rule, compiled: CompiledPolicy) -> Iterator[str]:
    example = rule.subject.replace("**", "x").replace("*", "x")
    examples: dict[str, Read | Write | Fetch | Run] = {
        "read": Read(example, inferred=True),
        "write": Write(example, inferred=True),
        "fetch": Fetch(_url(method_and_host(rule.subject)[1])),
        "shell": Run(example),
    }
    if rule.kind in examples and rule.subject != "*":
        for checked in compiled.resolver.action(examples[rule.kind]):
            for finding in checked.findings:
                if finding.verdict is Verdict.DENY and checked.kind == rule.kind:
                    yield f"no rule lifts a boundary. {finding.reason}"
            named = any(other.subject == checked.category for other in compiled.all_rules)
            if (
                checked.category in SENSITIVE
                and not named
                and checked.category not in compiled.policy.categories
            ):
                yield f"it still asks, unless `category({checked.category})` is allowed too"
