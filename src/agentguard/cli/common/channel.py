"""What `serve`, `pair` and `call` share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from agentguard.cli.common.options import Misuse, extra
from agentguard.core.errors import Blocked


def _default_operator() -> Path:
    import platformdirs

    return platformdirs.user_state_path("agentguard") / "operator.json"


operator_option = click.option(
    "--operator",
    type=click.Path(dir_okay=False, path_type=Path),
    default=_default_operator,
    envvar="AGENTGUARD_OPERATOR",
    show_envvar=True,
    help="The file that lets the operator issue pairings. Each server needs its own. By "
    "default, it is operator.json in your state folder.",
)
secret_option = click.option(
    "--secret-in",
    type=click.Choice(["keyring", "file"]),
    help="Keep the secret in the OS keyring, or in the owner-only file itself. By default `serve`"
    " uses the keyring, and `pair` does as `serve` did.",
)


@contextmanager
def channel_errors() -> Iterator[None]:
    """Around a command's body, imports included."""
    with extra("channel"):
        from agentguard.channel import ChannelError
    try:
        yield
    except (Blocked, ChannelError) as error:
        raise Misuse(str(error)) from error
