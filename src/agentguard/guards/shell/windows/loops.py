"""The fork bomb that is written as a loop."""

import re

from agentguard.guards.shell.tree import Block, Command, Node, literal

_STARTS = r"(?is)(?:start|saps|sajb|start-process|start-job)\b(?!.*[-/]wait)"


def endless(body: Node) -> Node:
    """The body of a loop without end, marked if all it does is to start programs."""
    inner = body
    while isinstance(inner, Block) and len(inner.body) == 1:
        inner = inner.body[0]
    if isinstance(inner, Command) and re.match(_STARTS, inner.source):
        return Block((body, Command((literal("forever()"),), inner.source)))
    return body
