"""cmd and PowerShell."""

from agentguard.core.actions import Dialect
from agentguard.guards.shell.dialects import Shell
from agentguard.guards.shell.tree import Node, Unreadable


class _Unread(Shell):
    def __init__(self, name: Dialect) -> None:
        self.name = name

    def read(self, text: str, parser: str) -> Node:
        return Unreadable(text, f"there is no reader for {self.name}")


CMD = _Unread("cmd")
POWERSHELL = _Unread("powershell")
