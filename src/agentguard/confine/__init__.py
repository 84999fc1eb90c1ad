"""Run commands under a policy that the kernel enforces."""

from agentguard.confine.commands import (
    Completed,
    arun,
    arun_unconfined,
    check,
    run,
    run_unconfined,
)

__all__ = ["Completed", "arun", "arun_unconfined", "check", "run", "run_unconfined"]
