"""The policy's `[confine]` table."""

from __future__ import annotations

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field

from agentguard.core.text import quoted
from agentguard.policy.schema.section import Keyword, Listed, Section

Gap: TypeAlias = Literal[
    "protected_files",
    "read_only_files",
    "proxy_port",
    "direct_tcp",
    "signals",
    "truncate",
    "file_metadata",
]

# They need a daemon's socket, the user's credentials or the system itself.
_OUTSIDE = tuple(
    f"{command.strip()} *"
    for command in """
        docker, docker-compose, podman, kubectl, helm, systemctl, sudo, apt, apt-get, dnf, brew,
        git push, git pull, git fetch, gh, glab, ssh, scp, sftp, aws, az, gcloud,
        npm publish, cargo publish, uv publish, twine upload
    """.split(",")  # noqa: SIM905
)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*\*?", name := name.strip()):
        raise ValueError(
            f"{quoted(name)} is not the name of an environment variable. "
            "Write the name alone, or the start of several followed by `*`."
        )
    return name


def _folder(path: str) -> str:
    if not path.strip() or not path.isprintable():
        raise ValueError(f"{quoted(path)} is not a path")
    return path.strip()


class ConfineSettings(Section):
    """How commands are confined by the kernel."""

    backend: Annotated[Literal["auto", "bubblewrap", "landlock"], Keyword] = Field(
        default="auto",
        description="What confines them. `auto` takes bubblewrap where it works, and Landlock "
        "otherwise.",
    )
    accept_gaps: Annotated[tuple[Annotated[Gap, Keyword], ...], Listed] = Field(
        default=(),
        description="What the back end may leave unenforced. `agentguard doctor` explains each "
        "gap.",
    )
    network: Annotated[Literal["auto", "proxy", "none"], Keyword] = Field(
        default="auto",
        description="Whether commands get a proxy to the network. `auto` starts it when some host "
        "is allowed or, with bubblewrap, can be asked about.",
    )
    env: Annotated[tuple[Annotated[str, AfterValidator(_variable)], ...], Listed] = Field(
        default=(),
        description="More environment variables to pass on. A name may end in `*`, as in "
        "`MYAPP_*`.",
    )
    readable: Annotated[tuple[Annotated[str, AfterValidator(_folder)], ...], Listed] = Field(
        default=(),
        description="More folders and files that commands may read, such as a toolchain. A "
        "relative path starts at the workspace.",
    )
    expose: Annotated[tuple[Annotated[str, AfterValidator(_folder)], ...], Listed] = Field(
        default=(),
        description="Patterns for hidden files that commands may read, such as `.env`. The values "
        "in them are scrubbed from the output.",
    )
    outside: Annotated[tuple[str, ...], Listed] = Field(
        default=_OUTSIDE,
        description="Patterns for commands that cannot work inside the sandbox. With consent, a "
        "hook runs them outside it.",
    )
    idle_timeout: float = Field(
        default=3600,
        gt=0,
        allow_inf_nan=False,
        strict=True,
        description="The seconds without a command after which a session's shared sandbox ends.",
    )
    timeout: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        strict=True,
        description="The most seconds that a command may take. Without this key the caller "
        "decides, and the default is 600.",
    )
    max_memory_mb: int = Field(
        default=4096,
        gt=0,
        strict=True,
        description="The most megabytes of memory for all of a command's processes together.",
    )
    max_processes: int = Field(
        default=512,
        gt=0,
        le=1_000_000,
        strict=True,
        description="The most processes that a command may have at once.",
    )
    max_output_mb: float = Field(
        default=16,
        gt=0,
        allow_inf_nan=False,
        strict=True,
        description="The most megabytes of output that are captured, for both streams together.",
    )
