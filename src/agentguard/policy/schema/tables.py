"""The tables of a policy file."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, NonNegativeInt, field_validator, model_validator

from agentguard.core.actions import Dialect, SqlDialect
from agentguard.core.calls import Returns
from agentguard.core.text import quoted
from agentguard.policy.schema.categories import category_name
from agentguard.policy.schema.section import Keyword, Listed, Section

Texts: TypeAlias = Annotated[tuple[str, ...], Listed]
VerdictWord: TypeAlias = Annotated[Literal["allow", "ask", "deny"], Keyword]
Category: TypeAlias = Annotated[str, AfterValidator(category_name)]
Seconds: TypeAlias = Annotated[float, Field(gt=0, le=366 * 24 * 3600)]
Ids: TypeAlias = Annotated[
    tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] | None, Listed
]
Budgets: TypeAlias = dict[str, NonNegativeInt]


class PathSettings(Section):
    """Where files may be read and written. Patterns are as in `.gitignore`."""

    deny: Texts = Field((), description="Neither read nor written, beside the built-in names.")
    ignore_files: Texts = Field(
        (), description="Files in gitignore syntax, from the workspace, whose matches are denied."
    )
    exceptions: Texts = Field((), description="Lifted out of those and the built-in names.")
    read_only: Texts = ()
    private: Texts = Field((), description="Reading these counts as private for the flow rule.")
    roots: Texts = Field((), description="More folders to read and write.")
    read_only_roots: Texts = Field((), description="More folders to read.")
    outside: Annotated[Literal["ask", "deny"], Keyword] = Field(
        "ask", description="For a command's path that is outside the roots, or not worked out."
    )
    unsafe_disable: bool = Field(False, description="Switch the path sandbox off.")

    @field_validator("deny", "exceptions", "read_only", "private")
    @classmethod
    def _not_rules(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for text in patterns:
            if re.fullmatch(r"(?i)\s*(read|write|shell|fetch|category)\s*\(.*\)\s*", text):
                raise ValueError(f"{quoted(text)} is a rule, not a path: move it above [paths].")
        return patterns


class _Hosts(Section):
    allow: Texts = ()
    deny: Texts = ()


class HostLists(_Hosts):
    """A file of shared lists, for `network.include`."""

    version: Literal[1] = 1

    @model_validator(mode="after")
    def _not_emptied(self) -> Self:
        if not self.model_fields_set & {"allow", "deny"}:
            raise ValueError(
                "the file has neither `allow` nor `deny`, as after a failed download. If it is "
                "meant to be empty, write `deny = []` in it"
            )
        return self


class NetworkSettings(_Hosts):
    """Which hosts may be reached. Each entry covers its subdomains, and deny wins."""

    unknown: VerdictWord = "ask"
    loopback: bool = Field(True, description="Allow http(s) to this machine.")
    include: Texts = Field((), description="Files of shared `allow` and `deny` lists.")


class FlowSettings(Section):
    """What the flow rule lets pass."""

    trusted_hosts: Texts = Field((), description="Fetching these is not untrusted, nor a way out.")
    trust_vouched: bool = Field(False, description="Private data may go to vouched targets too.")


class ApprovalSettings(Section):
    """How people are asked."""

    timeout: Seconds = Field(30, description="Seconds that a call waits for an answer.")
    pause_timeout: Seconds = Field(86400, description="Seconds in which a paused call can resume.")
    prompts: bool = Field(True, description="If false, whatever would ask is denied.")


class ShellSettings(Section):
    """How commands are read."""

    parser: Literal["both", "tree-sitter"] = Field(
        "both", description="With `tree-sitter`, bashlex (GPLv3+) is never imported."
    )
    ask: Texts = Field((), description="Ids of destructive commands that ask in place of denying.")
    programs: dict[str, dict[str, Any]] = Field({}, description="Your own programs, by name.")


class ToolSettings(Section):
    """What a tool does: the same keys as `@guarded`."""

    reads: Texts = ()
    writes: Texts = ()
    runs: Texts = ()
    fetches: Texts = ()
    sql: Texts = ()
    no_secrets: Texts = ()
    searches: Texts = ()
    cwd: str | None = None
    method: str | None = None
    body: str | None = None
    dialect: Annotated[Literal[Dialect, SqlDialect], Keyword] = "bash"
    confined: bool = False
    recursive: bool | None = None
    category: Category | None = None
    verdict: VerdictWord | None = None
    returns: Annotated[Returns, Keyword] | None = None
    untrusted: bool | None = None
    private: bool | None = None
    targets: dict[str, str] = Field({}, description="Whom or what it acts on: argument = kind.")
    vouches: dict[str, str] = Field({}, description="Fields that no stranger sets: field = kind.")
    destructive: bool | None = None
    sends: bool | None = None


class LongRule(Section):
    """A rule with conditions, a reason, or examples."""

    verdict: VerdictWord
    tool: str | None = Field(None, description="A tool's name, or a glob.")
    action: str | None = Field(None, description="Such as `shell(git push *)`.")
    when: dict[str, Any] = Field({}, description="Tests on arguments, which must all hold.")
    session: dict[str, Any] = Field({}, description="Tests on the session's attributes.")
    approvers: Annotated[tuple[Annotated[str, Field(pattern=r"\S")], ...], Listed] = Field(
        (), description="The roles that may approve it. The session's own user never may."
    )
    reason: str | None = None
    id: str | None = None
    matches: Annotated[tuple[Any, ...], Listed] = Field((), description="Examples that it catches.")
    spares: Annotated[tuple[Any, ...], Listed] = Field((), description="Examples that it does not.")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not self.tool and not self.action:
            raise ValueError('a rule needs `tool` or `action`; tool = "*" means every tool')
        if self.approvers and self.verdict != "ask":
            raise ValueError('`approvers` goes with verdict = "ask"')
        if not self.approvers and "approvers" in self.model_fields_set and self.verdict == "ask":
            raise ValueError("`approvers` names no role. To let anyone approve, leave it out")
        return self


class RuleLists(Section):
    """Rules, short and long."""

    allow: Texts = ()
    ask: Texts = ()
    deny: Texts = ()
    rules: tuple[LongRule, ...] = ()


class AgentSettings(RuleLists):
    """Rules for one agent, beside those for all."""

    tools: Annotated[tuple[str, ...] | None, Listed] = Field(
        None, description="The only tools that it may call, as names or globs."
    )


class SenderSettings(Section):
    """Who may start a session. A list that is left out admits everyone."""

    users: Ids = None
    chats: Ids = None


class IntegrationSettings(Section):
    """A group of tools."""

    tools: Annotated[Texts, Field(min_length=1)]
    read_only: bool = False
    readers: Texts = Field((), description="Its tools that declare nothing, yet only read.")


class SecretSettings(Section):
    """A credential that the model passes as `{{secret:NAME}}`."""

    source: str = Field(description="`env:NAME`, `keyring:SERVICE/ACCOUNT` or `session`.")
    tools: Annotated[Texts, Field(min_length=1)]
    hosts: Texts = ()

    @model_validator(mode="after")
    def _known_source(self) -> Self:
        kind, _, name = self.source.partition(":")
        forms = {"env": bool(name), "keyring": "/" in name.strip("/"), "session": not name}
        if not forms.get(kind):  # Not quoted: it may be the secret itself.
            raise ValueError("source must be `env:NAME`, `keyring:SERVICE/ACCOUNT` or `session`")
        return self


class McpSettings(Section):
    """For servers behind the MCP proxy."""

    trust_hints: bool = Field(False, description="Believe the server's own read-only hints.")


class RedactionSettings(Section):
    """Audit events and prompts are always redacted."""

    results: bool = Field(True, description="Also redact what tools return.")
