"""A hosted tool, and how JSON becomes its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, cast

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from agentguard.channel import wire
from agentguard.channel.errors import ChannelError, problems
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.gate.signatures import guarded_tool


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        try:
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise TypeError("it is a generator, and a reply holds one value")
            known = guarded_tool(function)
            self.name: str = known.name if known else function.__name__
            self._adapter = _adapter(inspect.signature(function, eval_str=True))
        except (AttributeError, NameError, TypeError, ValueError, PydanticUserError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise PolicyError(f"{quoted(repr(function))} cannot be hosted: {cause}") from error

    def bind(self, args: dict[str, Any]) -> dict[str, Any]:
        """All the arguments, defaults too, as the tool will get them: the gate judges these."""
        try:
            # Strict, so that "250" cannot pass a rule about numbers and then become one.
            return self._adapter.validate_json(wire.encode(args), strict=True)
        except ValidationError as error:
            cause = problems(error)
        except ValueError:
            cause = "a number is not finite"
        raise ChannelError("bad_arguments", f"Wrong arguments for {quoted(self.name)}: {cause}.")


def by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(Tool, functions):
        if tools.setdefault(tool.name, tool) is not tool:
            raise PolicyError(f"Two tools are named {quoted(tool.name)}.")
    return tools


def _adapter(signature: inspect.Signature) -> TypeAdapter[dict[str, Any]]:
    fields: dict[str, Any] = {}
    rest: dict[str, Any] = {"closed": True}
    for name, parameter in signature.parameters.items():
        kind: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = parameter.default
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = {"extra_items": kind}
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"`{name}` cannot be passed by name")
        elif default is parameter.empty:
            fields[name] = kind
        else:
            fields[name] = Annotated[
                kind, default if isinstance(default, FieldInfo) else Field(default)
            ]
    shape = cast(Any, TypedDict)("Arguments", fields, **rest)
    return TypeAdapter(with_config(ConfigDict(allow_inf_nan=False))(shape))
