"""A Python function as a tool. Its signature is the schema, and its docstring the description."""

import asyncio
import copy
import dataclasses
import inspect
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from sluice.core import disk
from sluice.core.errors import InvalidArguments, ToolError, UsageError
from sluice.core.text import one_line
from sluice.core.tools.schemas import as_text, slim
from sluice.core.tools.tool import Effects, Output, Tool, ToolContext
from sluice.providers import lazy
from sluice.providers.messages import Json, ToolSpec

_NAME = lazy.regex(r"(?!.*__)[A-Za-z]\w{0,63}", re.ASCII)  # `__` separates a connection from its tool.


class _Arguments(NamedTuple):
    written: Json  # For the policy, which looks in them for paths, URLs and verbs.
    values: dict[str, Any]  # For the function.


def _model_of(function: Callable[..., object]) -> type[BaseModel]:
    """Parameters are aliases of fields that end in `_`, as pydantic keeps names such as `json` for itself."""
    hints, fields = get_type_hints(function, include_extras=True), {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"its parameter {parameter} cannot be given by name")
        fields[f"{name}_"] = hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default
    config = ConfigDict(extra="forbid", alias_generator=lambda field: field.removesuffix("_"))
    return create_model("Arguments", __config__=config, **fields)  # type: ignore[call-overload, no-any-return]


class FunctionTool(Tool[_Arguments]):
    advertised_from = 0  # A program adds a tool because it wants it used.

    def __init__(self, function: Callable[..., object], *, read_only: bool) -> None:
        name = getattr(function, "__name__", "")
        if not _NAME.fullmatch(name):
            raise UsageError(f"{function!r} cannot be a tool: its name must be 1 to 64 letters, digits and single `_`.")
        try:
            self._model = _model_of(function)
            schema = slim(self._model.model_json_schema())
        except (TypeError, NameError, PydanticUserError) as error:
            raise UsageError(f"{name} cannot be a tool: {one_line(str(error), 300)}") from error
        self.spec = ToolSpec(name, inspect.getdoc(function) or "", schema)
        self.concurrent, self.writes = read_only, not read_only
        self._function = function

    def validate(self, arguments: Json) -> _Arguments:
        try:
            fields = self._model.model_validate(arguments)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InvalidArguments(f"Invalid arguments. {problems}.") from error
        return _Arguments(arguments, {field.removesuffix("_"): value for field, value in fields})

    def effects(self, args: _Arguments, ctx: ToolContext) -> Effects:
        name, subject = self.spec.name, one_line(" ".join(map(as_text, args.written.values())), 120)
        effects = Effects(name, subject, read_only=not self.writes, action=name, arguments=args.written)
        paths: list[Path] = []
        _located(args.values, ctx.workspace, paths)
        return replace(effects, writes=tuple(paths)) if self.writes else replace(effects, reads=tuple(paths))

    def _call(self, values: dict[str, Any]) -> Any:
        try:
            return self._function(**values)
        except StopIteration as error:  # A future cannot carry it, and would never be done.
            raise RuntimeError("The function raised StopIteration.") from error

    async def run(self, args: _Arguments, ctx: ToolContext) -> Output:
        values = _located(args.values, ctx.workspace, [])
        try:
            if inspect.iscoroutinefunction(self._function):
                result = await self._function(**values)
            else:
                result = await asyncio.to_thread(self._call, values)
            if inspect.isawaitable(result):  # A plain decorator around a coroutine function.
                result = await result
            if result is None:
                return Output("Done.")
            return Output(result if isinstance(result, str) else to_json(result, fallback=str).decode())
        except (Exception, SystemExit) as error:  # argparse and click exit over a wrong argument.
            raise ToolError(f"{type(error).__name__}: {error}") from error


def _located(value: Any, workspace: Path, found: list[Path]) -> Any:
    """The value with each `Path` in it taken from the workspace, so that the function opens what the policy judged.

    Those paths are added to `found`.
    """

    def located(inner: Any) -> Any:
        return _located(inner, workspace, found)

    before = len(found)
    if isinstance(value, Path):
        found.append(disk.locate(workspace, str(value)))
        return found[-1]
    result: Any = value
    if isinstance(value, dict):
        result = {located(key): located(each) for key, each in value.items()}
    elif isinstance(value, list | tuple | set | frozenset | deque):
        result = getattr(value, "_make", type(value))(map(located, value))  # `_make` is a named tuple's.
    elif isinstance(value, BaseModel):
        result = value.model_copy(update=located(vars(value)))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        result = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(result, field.name, located(getattr(value, field.name)))  # It may be frozen.
    return result if len(found) > before else value
