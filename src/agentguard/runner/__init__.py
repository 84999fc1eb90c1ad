"""The reference runner: a small agent on Pydantic AI, whose tools all go through the gate."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentguard.runner.agent import run_agent
else:
    # Loaded on first use, so that `agentguard.runner.tools` works without Pydantic AI.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from agentguard.runner.agent import run_agent

        return run_agent


__all__ = ["run_agent"]
