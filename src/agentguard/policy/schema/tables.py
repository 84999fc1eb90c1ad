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
    """Where files may be read and written. Patterns are written as in `.gitignore`."""

    deny: Texts = Field(
        (),
        description="Patterns for files that are neither read nor written, beside the built-in "
        "names such as `.env`.",
    )
    ignore_files: Texts = Field(
        (),
        description="Files in gitignore syntax whose matches are neither read nor written. Their "
        "paths start at the workspace.",
    )
    exceptions: Texts = Field(
        (),
        description="Patterns that lift `deny`, `ignore_files` and the built-in names. They do "
        "not lift `read_only` or the roots.",
    )
    read_only: Texts = Field(
        default=(), description="Patterns for files that may be read but not written."
    )
    private: Texts = Field(
        (), description="Patterns for files whose content counts as private data for the flow rule."
    )
    roots: Texts = Field(
        (), description="More folders that may be read and written, beside the workspace."
    )
    read_only_roots: Texts = Field(
        (),
        description="More folders that may only be read. Where roots lie inside one another, the "
        "innermost decides.",
    )
    outside: Annotated[Literal["ask", "deny"], Keyword] = Field(
        "ask",
        description="The verdict for a command's path that is outside the roots or cannot be "
        "worked out. A path outside them that a tool declares is always denied.",
    )
    unsafe_disable: bool = Field(False, description="Whether to turn every check of paths off.")

    @field_validator("deny", "exceptions", "read_only", "private")
    @classmethod
    def _not_rules(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for text in patterns:
            if re.fullmatch(r"(?i)\s*(read|write|shell|fetch|category)\s*\(.*\)\s*", text):
                raise ValueError(f"{quoted(text)} is a rule, not a path: move it above [paths].")
        return patterns


class _Hosts(Section):
    allow: Texts = Field(
        default=(), description="The hosts, addresses and address ranges that may be reached."
    )
    deny: Texts = Field(
        default=(),
        description="The hosts, addresses and address ranges that may not be reached. A denial in "
        "any list wins.",
    )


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
    """Which hosts may be reached. An entry covers a host and its subdomains."""

    unknown: VerdictWord = Field(
        default="ask", description="The verdict for a public host that is on neither list."
    )
    loopback: bool = Field(
        True,
        description="Whether http and https requests to this machine are allowed without being "
        "listed.",
    )
    include: Texts = Field(
        (), description="Files that hold shared `allow` and `deny` lists, which are added to these."
    )


class FlowSettings(Section):
    """Exceptions to the flow rule, which asks before data can leave a session."""

    trusted_hosts: Texts = Field(
        (),
        description="Hosts whose pages are not untrusted, and fetching which does not count as "
        "sending data out. They must still be allowed under `[network]`.",
    )
    trust_vouched: bool = Field(
        False,
        description="Whether private data may also go, without a prompt, to targets that a tool "
        "has vouched for.",
    )


class ApprovalSettings(Section):
    """How people are asked for consent."""

    timeout: Seconds = Field(
        30,
        description="The seconds for which a call waits for an answer. After that it is blocked.",
    )
    pause_timeout: Seconds = Field(
        86400,
        description="The seconds within which a call that has paused can be answered and resumed.",
    )
    prompts: bool = Field(
        True, description="Whether anyone is asked. If false, every call that would ask is denied."
    )


class ShellSettings(Section):
    """How command lines are read."""

    parser: Literal["both", "tree-sitter"] = Field(
        "both",
        description="Which bash parsers to use. With `tree-sitter`, bashlex (GPLv3+) is never "
        "imported.",
    )
    ask: Texts = Field(
        (), description="The ids of destructive commands that should ask, in place of being denied."
    )
    programs: dict[str, dict[str, Any]] = Field(
        {},
        description="Descriptions of your own programs by name, in the format of the built-in "
        "data.",
    )


class ToolSettings(Section):
    """What a tool does, in the same keys as `@guarded` takes."""

    reads: Texts = Field(
        default=(),
        description="The arguments that hold paths to read. The tool gets each path resolved and "
        "absolute.",
    )
    writes: Texts = Field(
        default=(),
        description="The arguments that hold paths to write. The tool gets each path resolved and "
        "absolute. If a path ends in a link, the link and its target are both judged, "
        "and the tool gets the link.",
    )
    runs: Texts = Field(
        default=(), description="The arguments that hold a command line, as one string each."
    )
    fetches: Texts = Field(
        default=(),
        description="The arguments that hold URLs to request. The tool gets each URL normalised.",
    )
    sql: Texts = Field(
        default=(), description="The arguments that hold SQL. This needs the `sql` extra."
    )
    no_secrets: Texts = Field(
        default=(),
        description="The arguments that must not hold a secret, such as the text of a memory file.",
    )
    searches: Texts = Field(
        default=(),
        description="The arguments that hold a bash line, such as `rg x src`, which opens the "
        "same files as the tool. The call asks if one of those files is protected.",
    )
    cwd: str | None = Field(
        default=None,
        description="The argument that holds the folder in which the command of `runs` starts.",
    )
    method: str | None = Field(
        default=None,
        description="The argument that holds the HTTP method for `fetches`. With neither this nor "
        "`body`, a request counts as a GET.",
    )
    body: str | None = Field(
        default=None, description="The argument that holds the request body for `fetches`."
    )
    dialect: Annotated[Literal[Dialect, SqlDialect], Keyword] = Field(
        default="bash", description="The shell that reads `runs`, or the database that reads `sql`."
    )
    confined: bool = Field(
        default=False,
        description="Whether the tool really runs its commands through `agentguard.confine`. The "
        "gate takes your word for it.",
    )
    recursive: bool | None = Field(
        default=None,
        description="Whether the tool copies, moves or deletes everything under its paths.",
    )
    category: Category | None = Field(
        default=None,
        description="The category of whatever else the tool does, such as `messaging`. Use `read` "
        "for a tool that only computes or looks something up.",
    )
    verdict: VerdictWord | None = Field(
        default=None,
        description="A verdict for the tool as a whole. Boundaries still hold when it is `allow`.",
    )
    returns: Annotated[Returns, Keyword] | None = Field(
        default=None,
        description="How the result is filtered. `html` sanitizes it as a web page, and `raw` "
        "leaves it as it is, without redaction.",
    )
    untrusted: bool | None = Field(
        default=None,
        description="Whether the result holds text that strangers can write. A tool that "
        "`fetches` always counts as untrusted.",
    )
    private: bool | None = Field(
        default=None, description="Whether the result holds data that must not leak."
    )
    targets: dict[str, str] = Field(
        {},
        description="The arguments that say whom or what the tool acts on, such as a recipient or "
        "an account. Each is mapped to its kind, such as `email`.",
    )
    vouches: dict[str, str] = Field(
        {},
        description="The fields of the result that no stranger can set, each mapped to its kind. "
        "`orders.id` is a nested field, and `.` is the result itself.",
    )
    destructive: bool | None = Field(
        default=None,
        description="Whether the tool does something that cannot be undone. Such a tool asks once "
        "the session has read untrusted content.",
    )
    sends: bool | None = Field(
        default=None,
        description="Whether the tool can send data out, for the flow rule. By default its "
        "category decides.",
    )


class LongRule(Section):
    """A rule that has conditions, a reason or examples."""

    verdict: VerdictWord = Field(description="What happens to a call that the rule matches.")
    tool: str | None = Field(
        None, description="The tool that the rule is about, as a name or a glob."
    )
    action: str | None = Field(
        None, description="The action that the rule is about, such as `shell(git push *)`."
    )
    when: dict[str, Any] = Field(
        {},
        description="Tests on the call's arguments, such as `{ amount = { gt = 100 } }`. All must "
        "hold.",
    )
    session: dict[str, Any] = Field(
        {}, description="Tests on the session's attributes, written as in `when`."
    )
    approvers: Annotated[tuple[Annotated[str, Field(pattern=r"\S")], ...], Listed] = Field(
        (),
        description="The roles that may approve the call, for a rule that asks. The session's own "
        "user never may.",
    )
    reason: str | None = Field(
        default=None, description="What the model is told when the rule applies."
    )
    id: str | None = Field(
        default=None, description="The name of the rule in decisions and in the audit."
    )
    matches: Annotated[tuple[Any, ...], Listed] = Field(
        (),
        description="Examples that the rule must match, which are tried when the policy is "
        "loaded. Each is a table of arguments, or a command, path or URL.",
    )
    spares: Annotated[tuple[Any, ...], Listed] = Field(
        (), description="Examples that the rule must not match, written as in `matches`."
    )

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

    allow: Texts = Field(
        default=(),
        description="Rules for what may run without a prompt, such as `shell(pytest *)`. They do "
        "not lift a boundary.",
    )
    ask: Texts = Field(
        default=(), description="Rules for what needs a person's consent every time."
    )
    deny: Texts = Field(
        default=(),
        description="Rules for what may never happen. Each is a boundary, which no approval lifts.",
    )
    rules: tuple[LongRule, ...] = Field(
        default=(),
        description="Rules that have conditions, a reason or examples. Each needs `tool`, "
        "`action` or both.",
    )


class AgentSettings(RuleLists):
    """The rules for one agent, which apply beside those for all agents."""

    tools: Annotated[tuple[str, ...] | None, Listed] = Field(
        None,
        description="The only tools that the agent may call, as names or globs. By default, it "
        "may call any.",
    )


class SenderSettings(Section):
    """Who may start a session. A list that is left out admits everyone."""

    users: Ids = Field(default=None, description="The ids that are accepted as a session's `user`.")
    chats: Ids = Field(default=None, description="The ids that are accepted as a session's `chat`.")


class IntegrationSettings(Section):
    """A group of tools that can be made read-only together."""

    tools: Annotated[Texts, Field(min_length=1)] = Field(
        description="The tools in the group, as names or globs."
    )
    read_only: bool = Field(
        default=False,
        description="Whether to deny all but reads, GET requests, searches and read-only commands.",
    )
    readers: Texts = Field(
        (),
        description="The tools in the group that declare nothing about themselves, yet only read.",
    )


class SecretSettings(Section):
    """A credential that the model passes as `{{secret:NAME}}`, and never sees."""

    source: str = Field(
        description="Where the value comes from: `env:NAME`, `keyring:SERVICE/ACCOUNT`, or "
        "`session` for a value that is given to `Session.set_secret`."
    )
    tools: Annotated[Texts, Field(min_length=1)] = Field(
        description="The tools whose calls may hold the secret."
    )
    hosts: Texts = Field(
        default=(),
        description="The hosts that it may be sent to. If there are any, the call must declare a "
        "URL.",
    )

    @model_validator(mode="after")
    def _known_source(self) -> Self:
        kind, _, name = self.source.partition(":")
        forms = {"env": bool(name), "keyring": "/" in name.strip("/"), "session": not name}
        if not forms.get(kind):  # Not quoted: it may be the secret itself.
            raise ValueError("source must be `env:NAME`, `keyring:SERVICE/ACCOUNT` or `session`")
        return self


class McpSettings(Section):
    """Settings for the servers behind `agentguard mcp`."""

    trust_hints: bool = Field(
        False,
        description="Whether a tool that its server marks `readOnlyHint` runs without a prompt. "
        "This covers every server that uses the policy.",
    )


class RedactionSettings(Section):
    """Where secrets are redacted. In audit events and prompts, they always are."""

    results: bool = Field(
        True, description="Whether secrets are also redacted in the results and errors of tools."
    )
