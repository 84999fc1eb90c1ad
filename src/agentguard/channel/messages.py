"""The JSON bodies that the sealed messages carry."""

from __future__ import annotations

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from agentguard.channel.errors import ChannelError, problems
from agentguard.core.decision import Decision
from agentguard.core.errors import ApprovalPending, Blocked

MAX_LIFETIME = 366 * 24 * 3600

_Name = Annotated[str, Field(min_length=1, max_length=200)]
_DECISION = TypeAdapter(Decision)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Call(_Body):
    action: _Name
    args: dict[str, Any] = Field(default_factory=dict)
    call_id: _Name | None = None


class Pair(_Body):
    agent: _Name
    scopes: list[_Name] = Field(min_length=1)
    seconds: float = Field(gt=0, le=MAX_LIFETIME)
    file: str = Field(min_length=1)


class Revoke(_Body):
    name: _Name


_B = TypeVar("_B", bound=_Body)


def parse(model: type[_B], body: bytes | str) -> _B:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise ChannelError("bad_request", f"The request is not valid: {problems(error)}.") from None


def failure(error: Blocked | ChannelError) -> dict[str, Any]:
    """The reply that stands for an error."""
    if isinstance(error, ChannelError):
        return {"error": {"code": error.code, "reason": error.reason}}
    reply = {"blocked": _DECISION.dump_python(error.decision, mode="json")}
    if isinstance(error, ApprovalPending):
        reply["pending"] = {key: getattr(error, key) for key in ("id", "call_id", "session_id")}
    return reply


def result(reply: dict[str, Any]) -> Any:
    """The result in a reply. Raises the error that any other stands for."""
    if "error" in reply:
        raise ChannelError(**reply["error"])
    if "blocked" in reply:
        decision = _DECISION.validate_python(reply["blocked"])
        if "pending" in reply:
            raise ApprovalPending(decision, **reply["pending"])
        raise Blocked(decision)
    return reply["result"]
