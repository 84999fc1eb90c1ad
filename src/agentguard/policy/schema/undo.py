"""The policy's `[undo]` table."""

from __future__ import annotations

from pydantic import Field

from agentguard.policy.schema.section import Section


class UndoSettings(Section):
    """The checkpoints that `agentguard undo` goes back to."""

    enabled: bool = True
    """Turn it off only for a workspace that is thrown away."""
    max_mb: int = Field(default=2048, gt=0, strict=True)
    """For all of this workspace's checkpoints together. The oldest go first."""
    max_file_mb: int = Field(default=100, gt=0, strict=True)
    """Larger files are left out, except in `.git`."""
