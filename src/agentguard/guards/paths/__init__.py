"""The path sandbox: where an agent may read and write."""

from agentguard.guards.paths.locate import Located as Located
from agentguard.guards.paths.patterns import PathPatterns as PathPatterns
from agentguard.guards.paths.patterns import escape as escape
from agentguard.guards.paths.sandbox import PathSandbox

__all__ = ["PathSandbox"]
