"""The shells that can be read."""

from functools import cache

from agentguard.guards.shell.bash.shell import BASH
from agentguard.guards.shell.invocation import Shell

NAMES = ("bash", "cmd", "powershell")


@cache
def shell_for(dialect: str) -> Shell:
    # Each Windows shell takes about 25 ms to load, which a hook would pay for every command.
    if dialect == "cmd":
        from agentguard.guards.shell.windows.cmd.shell import CMD

        return CMD
    if dialect == "powershell":
        from agentguard.guards.shell.windows.powershell.shell import POWERSHELL

        return POWERSHELL
    return BASH
