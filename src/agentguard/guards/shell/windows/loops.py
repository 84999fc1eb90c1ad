"""The fork bomb that is written as a loop."""

import re

from agentguard.guards.shell.tree import Block, Command, Node, literal

_STARTS = r"(?is)(?:start|saps|sajb|start-process|start-job)\b(?!.*[-/]wait)"


def endless(body: Node) -> Node:
    """The body of a loop without end, marked if all it does is to start programs."""
    command = _only_command(body)
    if command and re.match(_STARTS, command.source):
        return Block((body, Command((literal("forever()"),), command.source)))
    return body


def _only_command(node: Node) -> Command | None:
    if isinstance(node, Block) and len(node.body) == 1:
        return _only_command(node.body[0])
    return node if isinstance(node, Command) else None
