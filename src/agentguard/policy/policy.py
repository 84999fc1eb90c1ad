"""The policy: what the operator wrote, checked in full when it is made."""

from __future__ import annotations

import os
from typing import Any, Self

from pydantic import ValidationError

from agentguard.core.errors import PolicyError
from agentguard.policy.engine.verify import verify
from agentguard.policy.schema import files
from agentguard.policy.schema.errors import explain
from agentguard.policy.schema.presets import overlay, preset_settings
from agentguard.policy.schema.settings import Origin, PolicySettings


class Policy(PolicySettings):
    """What an agent may do. Make one from keys, with `load`, or with `preset`."""

    def __init__(self, /, **keys: Any) -> None:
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
        policy._origin = Origin(source, changes, "workspace" in keys | changes)
        return policy

    @classmethod
    def preset(cls, name: str, /, **changes: Any) -> Self:
        """`coding`, `research` or `read_only`, with `changes` laid over it."""
        return cls(extends=name, **changes)
