"""The path sandbox: where an agent may read and write."""

from agentguard.guards.paths.sandbox import PathSandbox

__all__ = ["PathSandbox"]
