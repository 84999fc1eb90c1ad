"""The policy's `[undo]` table."""

from __future__ import annotations

from pydantic import Field

from agentguard.policy.schema.section import Section


class UndoSettings(Section):
    """The checkpoints that `agentguard undo` goes back to."""

    enabled: bool = Field(
        default=True,
        description="Whether checkpoints are taken. Turn it off only for a workspace that is "
        "thrown away.",
    )
    max_mb: int = Field(
        default=2048,
        gt=0,
        strict=True,
        description="The most megabytes for all of this workspace's checkpoints. The oldest go "
        "first.",
    )
    max_file_mb: int = Field(
        default=100,
        gt=0,
        strict=True,
        description="The size in megabytes above which a file is left out, except in `.git`.",
    )
