"""A tool call, what is known about its tool, and what a guard may see of both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, get_args

from agentguard.core.actions import Dialect, SqlDialect
from agentguard.core.decision import Verdict
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted, suggestion

Names: TypeAlias = str | Sequence[str]
Returns: TypeAlias = Literal["html", "raw"]

ARGUMENT_KEYS = (
    "reads",
    "writes",
    "runs",
    "fetches",
    "sql",
    "no_secrets",
    "searches",
    "cwd",
    "method",
    "body",
)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool's name, its final arguments and a call id."""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    id: str = ""


class _Kinds(dict[str, str]):
    """Hashable, since specs are the keys of caches."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """How a tool's arguments become actions, and what its result is.

    An argument is named as `"path"`, a nested field as `"request.url"`, and one that may be
    absent or None as `"path?"`. A list at any level stands for each of its items.
    """

    reads: Names = ()
    writes: Names = ()
    runs: Names = ()
    fetches: Names = ()
    sql: Names = ()
    """Arguments that hold SQL. Needs the `sql` extra."""
    no_secrets: Names = ()
    """Arguments that must not hold a secret, such as the text of a memory file."""
    searches: Names = ()
    """Arguments that hold a bash line, such as `rg x src`, which opens the same files as the tool.
    The call asks if one of those files is protected."""
    cwd: str | None = None
    """The argument that holds the folder in which `runs` starts."""
    method: str | None = None
    """The argument that holds the HTTP method for `fetches`."""
    body: str | None = None
    """The argument that holds the request body for `fetches`."""
    dialect: Dialect | SqlDialect = "bash"
    """The shell that reads `runs`, or the database that reads `sql`."""
    confined: bool = False
    """The tool really runs its commands through `agentguard.confine`."""
    recursive: bool = False
    """The tool copies, moves or deletes all that lies under its paths."""
    category: str | None = None
    verdict: Verdict | Literal["allow", "ask", "deny"] | None = None
    returns: Returns | None = None
    """`"html"` sanitizes the result. `"raw"` leaves it as it is, without redaction too."""
    untrusted: bool | None = None
    """Strangers can write to its result. That goes without saying for a tool that fetches."""
    private: bool = False
    targets: Mapping[str, str] = _Kinds()
    """The arguments that say whom or what it acts on, each with its kind, such as `"email"`."""
    vouches: Mapping[str, str] = _Kinds()
    """The fields of its result that no stranger can set, each with its kind. `"."` is all of it."""
    destructive: bool = False
    """What it does cannot be undone, so it asks once the session has read untrusted content."""
    sends: bool | None = None
    """Whether it is a way out, for the flow rule. By default its category decides."""

    def __post_init__(self) -> None:
        for key in ARGUMENT_KEYS:
            value = getattr(self, key)
            if not isinstance(value, str | Sequence | None) or not all(
                isinstance(name, str) and all(name.removesuffix("?").split("."))
                for name in self.names(key)
            ):
                raise PolicyError(f"{key} takes names of arguments, not {value!r}")
            if isinstance(value, list):
                object.__setattr__(self, key, tuple(value))
        for key, valid in (
            ("dialect", get_args(Dialect) + (() if self.runs else get_args(SqlDialect))),
            ("verdict", (*Verdict, None)),
            ("returns", (*get_args(Returns), None)),
        ):
            if (value := getattr(self, key)) not in valid:
                hint = suggestion(str(value), filter(None, valid))
                raise PolicyError(f"{key} cannot be {quoted(str(value))}. {hint}")
        for key in ("targets", "vouches"):
            object.__setattr__(self, key, _kinds(key, getattr(self, key)))
        for key in ("untrusted", "sends"):
            if getattr(self, key) is False and (self.fetches or (key == "sends" and self.runs)):
                raise PolicyError(
                    f"{key}=False would be ignored, since each request or command is judged by "
                    "itself. Leave it out, and list the hosts that you trust under "
                    "`flow.trusted_hosts`."
                )

    def __hash__(self) -> int:
        # A spec is a cache's key at every call, and equality tells apart those that collide.
        return hash((self.category, self.reads, self.writes, self.runs, self.fetches))

    def names(self, key: str) -> tuple[str, ...]:
        """The arguments named under one key, such as `"reads"`."""
        value = getattr(self, key)
        return (value,) if isinstance(value, str) else tuple(value or ())


def _kinds(key: str, given: object) -> _Kinds:
    if not isinstance(given, Mapping):
        raise PolicyError(f'{key} takes names and kinds, such as {{"to": "email"}}, not {given!r}')
    kinds = _Kinds()
    for name, kind in given.items():
        whole = key == "vouches" and name == "."
        if not isinstance(name, str) or not (whole or all(name.removesuffix("?").split("."))):
            raise PolicyError(f"{key} takes names of arguments or fields, not {name!r}")
        if not isinstance(kind, str) or not kind.strip().replace("-", "_").isidentifier():
            raise PolicyError(f'{key}: a kind is one word, such as "email", not {kind!r}')
        kinds[name.removesuffix("?")] = kind.strip().lower()
    return kinds


def spec_settings(spec: ToolSpec) -> dict[str, Any]:
    """The keys that differ from their defaults: `ToolSpec(**result)` equals `spec`."""
    return {f.name: v for f in fields(spec) if (v := getattr(spec, f.name)) != f.default}


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """Whose run a call belongs to."""

    id: str = "default"
    agent: str | None = None
    user: str | None = None


@dataclass(frozen=True, slots=True)
class Context:
    """A guard's read-only view of the call and session. `call` is None outside a gate."""

    call: ToolCall | None = None
    session: SessionInfo = SessionInfo()
