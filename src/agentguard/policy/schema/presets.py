"""Ready-made policies, and laying one set of keys over another."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion

PRESETS: dict[str, dict[str, Any]] = {
    "coding": {
        "mode": "auto",
        "auto_approve": ["read_only_commands", "workspace_writes", "confined_commands"],
        "network": {"unknown": "ask"},
    },
    "research": {
        "mode": "auto",
        "auto_approve": ["workspace_writes"],
        "network": {"unknown": "allow"},
        "categories": {"shell": "deny"},
    },
    "read_only": {
        "mode": "auto",
        "auto_approve": ["read_only_commands"],
        "approval": {"prompts": False},
    },
}


def preset_settings(name: str) -> dict[str, Any]:
    try:
        return PRESETS[name.strip().lower().replace("-", "_")]
    except KeyError:
        raise PolicyError(f"unknown preset {quoted(name)}. {suggestion(name, PRESETS)}") from None


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Any other value, a list too, replaces the one below it."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = overlay(base[key], value) if both_tables else value
    return merged
