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
    """One call of a tool.

    Attributes:
        tool: The name of the tool.
        arguments: The final arguments, by name.
        id: The id of this call, which approvals and audit events refer to.
    """

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    id: str = ""


class _Kinds(dict[str, str]):
    """Hashable, since specs are the keys of caches."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """A description of a tool: how its arguments become actions, and what its result holds.

    `@guarded` and the policy's `[tools.NAME]` take the same keys. A tool that declares nothing asks
    at every call.

    Name an argument as `"path"`, a nested field as `"request.url"`, and an argument that may be
    absent or None as `"path?"`. Give one name or a list of names. An argument that holds a list, at
    any level, stands for each of its items.

    Attributes:
        reads: The arguments that hold paths to read. The tool gets each path resolved and absolute.
        writes: The arguments that hold paths to write. The tool gets each path resolved and
            absolute. If a path ends in a link, the link and its target are both judged, and the
            tool gets the link.
        runs: The arguments that hold a command line, as one string each.
        fetches: The arguments that hold URLs to request. The tool gets each URL normalised.
        sql: The arguments that hold SQL. This needs the `sql` extra.
        no_secrets: The arguments that must not hold a secret, such as the text of a memory file.
        searches: The arguments that hold a bash line, such as `rg x src`, which opens the same
            files as the tool. The call asks if one of those files is protected.
        cwd: The argument that holds the folder in which the command of `runs` starts.
        method: The argument that holds the HTTP method for `fetches`. With neither this nor `body`,
            a request counts as a GET.
        body: The argument that holds the request body for `fetches`.
        dialect: The shell that reads `runs`, or the database that reads `sql`.
        confined: Whether the tool really runs its commands through `agentguard.confine`. The gate
            takes your word for it.
        recursive: Whether the tool copies, moves or deletes everything under its paths.
        category: The category of whatever else the tool does, such as `messaging`. Use `read` for a
            tool that only computes or looks something up.
        verdict: A verdict for the tool as a whole. Boundaries still hold when it is `allow`.
        returns: How the result is filtered. `html` sanitizes it as a web page, and `raw` leaves it
            as it is, without redaction.
        untrusted: Whether the result holds text that strangers can write. A tool that `fetches`
            always counts as untrusted.
        private: Whether the result holds data that must not leak.
        targets: The arguments that say whom or what the tool acts on, such as a recipient or an
            account. Each is mapped to its kind, such as `email`.
        vouches: The fields of the result that no stranger can set, each mapped to its kind.
            `orders.id` is a nested field, and `.` is the result itself.
        destructive: Whether the tool does something that cannot be undone. Such a tool asks once
            the session has read untrusted content.
        sends: Whether the tool can send data out, for the flow rule. By default its category
            decides.

    Raises:
        PolicyError: A value is of the wrong kind, or would have no effect.
    """

    reads: Names = ()
    writes: Names = ()
    runs: Names = ()
    fetches: Names = ()
    sql: Names = ()
    no_secrets: Names = ()
    searches: Names = ()
    cwd: str | None = None
    method: str | None = None
    body: str | None = None
    dialect: Dialect | SqlDialect = "bash"
    confined: bool = False
    recursive: bool = False
    category: str | None = None
    verdict: Verdict | Literal["allow", "ask", "deny"] | None = None
    returns: Returns | None = None
    untrusted: bool | None = None
    private: bool = False
    targets: Mapping[str, str] = _Kinds()
    vouches: Mapping[str, str] = _Kinds()
    destructive: bool = False
    sends: bool | None = None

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
        """List the arguments that are named under one key.

        Args:
            key: A key that names arguments, such as `"reads"`.

        Returns:
            The names, as a tuple even if a single string was given.
        """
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
    """What a guard can see of the call whose action it judges. It is read-only.

    Attributes:
        call: The tool call that the action comes from, with its `tool`, `arguments` and `id`. It is
            None when the guard is used without a gate.
        session: The session that the call belongs to. It has an `id`, and an `agent` and a `user`,
            either of which may be None.
    """

    call: ToolCall | None = None
    session: SessionInfo = SessionInfo()
