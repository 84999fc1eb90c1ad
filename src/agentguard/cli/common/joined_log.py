"""`--audit`, for the commands by which an operator adds to the agents' log."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from agentguard.audit.chain import to_json
from agentguard.audit.joining import JoinedLog
from agentguard.core.text import printable

_PATIENCE_SECONDS = 2
"""An agent that has just been answered is about to write the log's first record."""


@contextmanager
def joined_log(path: str) -> Iterator[JoinedLog]:
    """What could not be written by the end is printed, so that it is not lost."""
    log = JoinedLog(path, os.environ.get("AGENTGUARD_AUDIT_KEY") or None)
    try:
        yield log
    finally:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while log.held and time.monotonic() < give_up:
            time.sleep(0.1)
            log.flush()
        if log.held:
            for line in (log.backlog(), *map(to_json, log.held)):
                click.echo(printable(line), err=True)
