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
    """The rules for what an agent may do. A policy is checked in full when it is made.

    Make one from keywords, from a file with `load`, or from a preset with `preset`. It cannot be
    changed afterwards, and each key can be read as an attribute.

    Args:
        **keys: The same keys as in a policy file, with a mapping for each table.

    Raises:
        PolicyError: A key or value is wrong. The message names it and the nearest valid word.
    """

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
        """Read a policy from a file.

        Args:
            path: A TOML file, or a JSON file whose name ends in `.json`.
            **changes: Keys to set over those of the file. Tables are merged key by key.

        Returns:
            The policy. Unless it names a workspace, that is the file's folder.

        Raises:
            PolicyError: The file cannot be read, or a key or value in it is wrong.
        """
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
        """Make a policy from one of the built-in presets.

        Args:
            name: `"coding"`, `"research"` or `"read_only"`.
            **changes: Keys to set over those of the preset. Tables are merged key by key.

        Returns:
            The policy.

        Raises:
            PolicyError: There is no such preset, or one of the changes is wrong.
        """
        return cls(extends=name, **changes)
