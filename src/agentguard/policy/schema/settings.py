"""The top-level keys of a policy."""

from __future__ import annotations

import os
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, PrivateAttr, field_validator

from agentguard.policy.schema import files, tables
from agentguard.policy.schema.browser import BrowserSettings
from agentguard.policy.schema.confine import ConfineSettings
from agentguard.policy.schema.limits import LimitSettings
from agentguard.policy.schema.section import Keyword, Listed
from agentguard.policy.schema.undo import UndoSettings

Mode = Literal["ask", "auto", "plan", "always_ask", "allow_all"]
Automatic = Literal["read_only_commands", "workspace_writes", "confined_commands"]


class Origin(NamedTuple):
    """Where a policy was loaded from."""

    file: str
    changes: dict[str, Any]
    """What the program laid over the file's keys."""
    has_workspace: bool
    """If not, the file's folder stands in."""


class PolicySettings(tables.RuleLists):
    """The keys of a `Policy`, each of the right type."""

    version: Literal[1] = Field(default=1, description="The version of the policy format.")
    extends: Annotated[Literal["coding", "research", "read_only"], Keyword] | None = Field(
        None,
        description="A preset to start from. Your tables are merged into it key by key, and any "
        "other value replaces the preset's.",
    )
    mode: Annotated[Mode, Keyword] = Field(
        default="ask",
        description="How consent is given for what no rule covers. `ask` follows each category's "
        "verdict, and `auto` also allows what `auto_approve` lists. `plan` allows the "
        "steps of an approved plan. `always_ask` asks about everything, and "
        "`allow_all` allows all but the sensitive categories. Boundaries hold in "
        "every mode.",
    )
    auto_approve: Annotated[tuple[Annotated[Automatic, Keyword], ...], Listed] = Field(
        (), description="What needs no prompt in mode `auto`."
    )
    workspace: str = Field(
        ".",
        validate_default=True,
        description="The folder that the agent works in, where relative paths in calls and "
        "patterns start. In a file, this and the other folders are relative to the "
        "file, and the default is the file's folder. In Python, the default is the "
        "current folder.",
    )
    enabled: bool = Field(
        True, description="Whether the policy lets anything run. If false, every call is denied."
    )
    expires: datetime | None = Field(
        None,
        description="The time from which every call is denied. A time with no zone is local, and "
        "a bare date means the start of that day.",
    )
    observe: bool = Field(
        False, description="Whether to only record what would happen, and enforce nothing."
    )

    paths: tables.PathSettings = Field(default_factory=tables.PathSettings.model_construct)
    network: tables.NetworkSettings = Field(default_factory=tables.NetworkSettings.model_construct)
    flow: tables.FlowSettings = Field(default_factory=tables.FlowSettings.model_construct)
    approval: tables.ApprovalSettings = Field(
        default_factory=tables.ApprovalSettings.model_construct
    )
    shell: tables.ShellSettings = Field(default_factory=tables.ShellSettings.model_construct)
    categories: dict[tables.Category, tables.VerdictWord] = Field(
        {},
        description='The verdict for each category of action, such as `messaging = "deny"`, in '
        "place of its default.",
    )
    tools: dict[str, tables.ToolSettings] = Field(
        {},
        description="What tools do, by name or glob. These keys add to what the code declares, "
        "and cannot hide an argument, drop a category or lift a denial.",
    )
    agents: dict[str, tables.AgentSettings] = Field(
        {},
        description="The rules for each agent, by name. `*` stands for any agent that is not "
        "listed or has no name.",
    )
    senders: tables.SenderSettings = Field(default_factory=tables.SenderSettings.model_construct)
    integrations: dict[str, tables.IntegrationSettings] = Field(
        {}, description="Groups of tools that can be made read-only together, by any name."
    )
    budgets: tables.Budgets = Field(
        {},
        description="The most calls in one session, by tool name or glob. The tools that match a "
        "glob share its budget.",
    )
    limits: tuple[LimitSettings, ...] = Field(
        (), description="Limits on the number of calls, or on the sum of an argument, over time."
    )
    secrets: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], tables.SecretSettings] = Field(
        {}, description="Credentials that the model passes as `{{secret:NAME}}`, and never sees."
    )
    redaction: tables.RedactionSettings = Field(
        default_factory=tables.RedactionSettings.model_construct
    )
    mcp: tables.McpSettings = Field(default_factory=tables.McpSettings.model_construct)
    confine: ConfineSettings = Field(default_factory=ConfineSettings.model_construct)
    undo: UndoSettings = Field(default_factory=UndoSettings.model_construct)
    browser: BrowserSettings = Field(default_factory=BrowserSettings.model_construct)
    locked: tables.Texts = Field(
        (),
        description="In a central policy, the keys whose values a local policy cannot change, "
        "such as `approval.timeout`.",
    )

    _origin: Origin | None = PrivateAttr(None)
    _included: tuple[tables.HostLists, ...] = PrivateAttr(())

    def listed_hosts(self, verdict: Literal["allow", "deny"]) -> tuple[str, ...]:
        """List the entries of the allow list or the deny list under `[network]`.

        Args:
            verdict: Which of the two lists to give.

        Returns:
            Its entries, together with those of the files under `network.include`.
        """
        lists = (*self._included, self.network)
        return tuple(host for each in lists for host in getattr(each, verdict))

    @field_validator("version", mode="before")
    @classmethod
    def _known_version(cls, value: object) -> object:
        if str(value) not in ("1", "1.0"):
            raise ValueError(f"this agentguard reads policies of version 1, not {value!r}")
        return 1

    @field_validator("workspace", mode="before")
    @classmethod
    def _existing_folder(cls, value: object) -> object:
        folder = files.absolute(value, os.getcwd())
        if isinstance(folder, str) and not os.path.isdir(folder):
            raise ValueError(f"{folder!r} is not a folder")
        return folder

    @field_validator("paths", "network", mode="before")
    @classmethod
    def _from_here(cls, value: object, info: Any) -> object:
        return files.anchored({info.field_name: value}, os.getcwd())[info.field_name]

    @field_validator("expires", mode="before")
    @classmethod
    def _start_of_day(cls, value: object) -> object:
        return datetime.combine(value, time()) if type(value) is date else value


def origin_of(policy: PolicySettings) -> Origin | None:
    return policy._origin  # noqa: SLF001


def written_keys(policy: PolicySettings) -> set[str]:
    """The top-level keys that its author set."""
    origin = origin_of(policy)
    return policy.model_fields_set - (
        {"workspace"} if origin and not origin.has_workspace else set()
    )


def files_of(policy: PolicySettings) -> list[str]:
    """The files that it was read from, which an agent must not write."""
    origin = origin_of(policy)
    return [*([origin.file] if origin else []), *policy.network.include]
