"""How a request over the channel fails, other than by being blocked."""

from __future__ import annotations

from pydantic import ValidationError

from agentguard.core.text import printable, quoted


class ChannelError(Exception):
    """A request over the paired channel failed. Each argument is also an attribute.

    Args:
        code: A stable id for the cause. The manual's page on the paired channel lists them.
        reason: A sentence that explains it.
    """

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, reason)
        self.code = code
        self.reason = printable(reason)

    def __str__(self) -> str:
        return f"{self.reason} ({self.code})"


def problems(error: ValidationError) -> str:
    """The first few of a validation's faults on one line, without the values at fault."""
    return "; ".join(
        f"{quoted('.'.join(map(str, e['loc'])))}: {e['msg']}" if e["loc"] else e["msg"]
        for e in error.errors()[:5]
    )
