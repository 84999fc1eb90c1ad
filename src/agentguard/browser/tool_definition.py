"""A function as a tool: its name, its scope, and the arguments that it takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from agentguard.browser.errors import BrowserError
from agentguard.core.text import printable


@dataclass(frozen=True)
class WorkbenchTool:
    name: str
    description: str
    model: type[BaseModel]
    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any], name: str, *, skip: int = 0) -> WorkbenchTool:
        """`skip` is the number of leading parameters that are not the model's to give."""
        fields: dict[str, Any] = {
            p.name: (
                Any if p.annotation is p.empty else p.annotation,
                ... if p.default is p.empty else p.default,
            )
            for p in list(inspect.signature(function, eval_str=True).parameters.values())[skip:]
        }
        model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        return cls(name, inspect.getdoc(function) or "", model, function)

    @property
    def defaults(self) -> dict[str, Any]:
        return dict(self.model.model_construct())

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that were given, in their declared types."""
        try:
            bound = self.model.model_validate(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
            takes = ", ".join(self.model.model_fields) or "no arguments"
            said = printable("; ".join(faults))
            raise BrowserError(f"{said}. {self.name} takes: {takes}.") from None
        return {name: value for name, value in bound if name in bound.model_fields_set}
