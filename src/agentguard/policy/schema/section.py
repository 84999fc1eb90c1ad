"""What every part of the policy's model shares."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from agentguard.core.text import quoted, suggestion


def _keyword(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _listed(value: object) -> object:
    return (value,) if isinstance(value, str) else value


Keyword = BeforeValidator(_keyword)
"""For a word from a fixed set: `Always-Ask` means `always_ask`."""
Listed = BeforeValidator(_listed)
"""For a list: one string means a list of one."""


class Section(BaseModel):
    """A frozen table in which a misspelled key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in valid:
                    raise ValueError(
                        f"unknown key {quoted(str(key))}. {suggestion(str(key), valid)}"
                    )
        return data
