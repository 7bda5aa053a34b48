"""What the built-in tools share: a pydantic model gives each its schema and its validation."""

import os
from functools import cached_property
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from sluice.core import disk
from sluice.core.errors import InvalidArguments
from sluice.core.tools.tool import Effects, Tool, ToolContext
from sluice.providers.messages import Json, ToolSpec

Args = TypeVar("Args", bound=BaseModel)


def _nameable(text: str) -> str:
    if b"\0" in os.fsencode(text):
        raise ValueError("it holds a NUL character")
    return text


Name = Annotated[str, Field(max_length=4096), AfterValidator(_nameable)]  # Text that the system can take.


def _in_seconds(timeout: float) -> float:
    """Models that learned other agents' tools write milliseconds. Nobody means hours by 5000 or 120000."""
    return timeout / 1000 if timeout >= 5000 and timeout % 1000 == 0 else timeout


Duration = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[Duration, AfterValidator(_in_seconds)]


def reading(tool: str, ctx: ToolContext, name: str) -> Effects:
    path = disk.locate(ctx.workspace, name)
    return Effects(tool, disk.label(ctx.workspace, path), read_only=True, reads=(path,))


def problems_in(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())


def _slim(field: Json) -> Json:
    """Titles, defaults and "or null" cost tokens in every request and tell a model nothing."""
    kind = field.get("anyOf", [{}])[0]
    slim = {key: value for key, value in (kind | field).items() if key in ("type", "description", "enum", "items")}
    return slim | {"items": _slim(slim["items"])} if "items" in slim else slim


class Builtin(Tool[Args]):
    name: str
    description: str
    Arguments: type[Args]
    unlisted: tuple[str, ...] = ()  # Arguments that models send out of habit: honoured, but not worth tokens.

    @property
    def spec(self) -> ToolSpec:  # type: ignore[override]
        return ToolSpec(self.name, self.description, self._schema)

    @cached_property
    def accepts(self) -> Json:
        return self.Arguments.model_json_schema()

    @cached_property
    def _schema(self) -> Json:
        full = self.accepts
        properties = {name: _slim(field) for name, field in full["properties"].items() if name not in self.unlisted}
        required = {"required": full["required"]} if "required" in full else {}
        return {"type": "object", "properties": properties, **required}

    def validate(self, arguments: Json) -> Args:
        try:
            return self.Arguments.model_validate({k: v for k, v in arguments.items() if v is not None})
        except ValidationError as error:
            takes = ", ".join(self._schema["properties"]) or "no arguments"
            raise InvalidArguments(f"Invalid arguments. {problems_in(error)}. {self.name} takes {takes}.") from error
