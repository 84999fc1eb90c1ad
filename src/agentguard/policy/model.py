"""The policy: what the operator wrote, checked in full when it is made."""

from __future__ import annotations

import os
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, field_validator

from agentguard.core.errors import PolicyError
from agentguard.policy import files, sections
from agentguard.policy.base import Keyword, Listed
from agentguard.policy.browser import BrowserSettings
from agentguard.policy.confine import ConfineSettings
from agentguard.policy.messages import explain
from agentguard.policy.presets import overlay, preset_settings

Mode = Literal["ask", "auto", "plan", "always_ask", "allow_all"]
Automatic = Literal["read_only_commands", "workspace_writes", "confined_commands"]


class Policy(sections.RuleLists):
    """What an agent may do. Make one from keys, with `load`, or with `preset`."""

    version: Literal[1] = 1
    extends: Annotated[Literal["coding", "research", "read_only"], Keyword] | None = Field(
        None, description="A preset that the other keys add to."
    )
    mode: Annotated[Mode, Keyword] = "ask"
    auto_approve: Annotated[tuple[Annotated[Automatic, Keyword], ...], Listed] = Field(
        (), description="What needs no prompt in mode `auto`."
    )
    workspace: str = Field(".", validate_default=True, description="Relative to this file.")
    enabled: bool = Field(True, description="If false, every call is denied.")
    expires: datetime | None = Field(None, description="From then on, every call is denied.")
    observe: bool = Field(False, description="Record what would happen, and enforce nothing.")

    paths: sections.PathSettings = Field(default_factory=sections.PathSettings.model_construct)
    network: sections.NetworkSettings = Field(
        default_factory=sections.NetworkSettings.model_construct
    )
    approval: sections.ApprovalSettings = Field(
        default_factory=sections.ApprovalSettings.model_construct
    )
    shell: sections.ShellSettings = Field(default_factory=sections.ShellSettings.model_construct)
    categories: dict[sections.Category, sections.VerdictWord] = Field({})
    tools: dict[str, sections.ToolSettings] = Field({}, description="By name or glob.")
    agents: dict[str, sections.AgentSettings] = Field(
        {}, description="`*` is any agent not listed."
    )
    senders: sections.SenderSettings = Field(
        default_factory=sections.SenderSettings.model_construct
    )
    integrations: dict[str, sections.IntegrationSettings] = Field({})
    budgets: sections.Budgets = Field({}, description="Calls in a session, by tool name or glob.")
    secrets: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], sections.SecretSettings] = Field({})
    redaction: sections.RedactionSettings = Field(
        default_factory=sections.RedactionSettings.model_construct
    )
    mcp: sections.McpSettings = Field(default_factory=sections.McpSettings.model_construct)
    confine: ConfineSettings = Field(default_factory=ConfineSettings.model_construct)
    browser: BrowserSettings = Field(default_factory=BrowserSettings.model_construct)
    locked: sections.Texts = Field((), description="In a central policy: keys that it fixes.")

    _source: str | None = PrivateAttr(None)
    _changes: dict[str, Any] = PrivateAttr({})
    _included: tuple[sections.HostLists, ...] = PrivateAttr(())

    def __init__(self, /, **keys: Any) -> None:
        from agentguard.policy.compiled import verify

        if isinstance(name := keys.get("extends"), str):
            keys = overlay(preset_settings(name), keys)
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise PolicyError(explain(error, Policy)) from None
        self._included = tuple(map(files.read_host_lists, self.network.include))
        verify(self)

    @classmethod
    def load(cls, path: str | os.PathLike[str], /, **changes: Any) -> Self:
        """Read a TOML or JSON file. `changes` are laid over its keys."""
        keys = files.read(path)
        source = os.path.abspath(os.path.expanduser(path))
        changes = files.anchored(changes, os.getcwd())
        try:
            keys = files.anchored(keys, os.path.dirname(source))
            fallback = {"workspace": os.path.dirname(source)}
            policy = cls(**overlay(fallback | keys, changes))
        except PolicyError as error:
            lines = str(error).split("\n")
            raise PolicyError("\n".join(f"{os.fspath(path)}: {line}" for line in lines)) from None
        if "workspace" not in keys and "workspace" not in changes:
            policy.model_fields_set.discard("workspace")
        policy._source, policy._changes = source, changes
        return policy

    @classmethod
    def preset(cls, name: str, /, **changes: Any) -> Self:
        """`coding`, `research` or `read_only`, with `changes` laid over it."""
        return cls(extends=name, **changes)

    def listed_hosts(self, verdict: Literal["allow", "deny"]) -> tuple[str, ...]:
        """The entries of one host list, with those of the included files."""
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
