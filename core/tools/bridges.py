"""The three tools through which a model reaches those that are not advertised."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sluice.core.errors import InvalidArguments, ToolError
from sluice.core.text import count, one_line
from sluice.core.tools import disclosure
from sluice.core.tools.catalog import MIN_HITS, Catalog
from sluice.core.tools.offers import SIGNATURE_CHARS, with_prerequisites
from sluice.core.tools.relevance import strongest
from sluice.core.tools.tool import Effects, Output, Tool, ToolContext
from sluice.providers.messages import Json

if TYPE_CHECKING:
    from sluice.core.tools.toolbox import Toolbox

NO_NESTING = "A bridge cannot call a bridge."
LED_HITS = 3  # The first hits, which bring the tools that they depend on.
_STRONG = "Call one by its name, or with tool_call. tool_describe has a tool's whole schema."
_WEAK = "All matches are weak, so there may be no tool for this. Try other words. The nearest:"
_NO_MATCH = "No tool matches these words. Try others. Some tools:"
_NAME_KEYS = "name", "tool", "tool_name"
_ARGUMENT_KEYS = "arguments", "args", "parameters", "params", "input"


def _text(arguments: Json, keys: tuple[str, ...], example: str) -> tuple[str, str]:
    """The first of the keys that holds some text, and that text."""
    for key in keys:
        if isinstance(value := arguments.get(key), str) and value.strip():
            return key, value.strip()
    raise InvalidArguments(f"`{keys[0]}` is missing or blank. Call again with it, as in {example}.")


def unwrap(arguments: Json) -> tuple[str, object]:
    """The name and the arguments inside a `tool_call`. Small models often put the arguments beside the name."""
    name_key, name = _text(arguments, _NAME_KEYS, '{"name": "SERVER__TOOL", "arguments": {}}')
    beside = {key: value for key, value in arguments.items() if key != name_key}
    if "arguments" in beside:
        return name, beside["arguments"]
    if len(beside) == 1:
        [(key, value)] = beside.items()
        if key in _ARGUMENT_KEYS and str(value).startswith("{"):  # An object, or one as JSON text.
            return name, value
    return name, beside


class Bridge(Tool[str]):
    concurrent = True
    is_bridge = True

    def __init__(self, toolbox: Toolbox, catalog: Catalog) -> None:
        self._toolbox = toolbox
        self._catalog = catalog

    def effects(self, args: str, ctx: ToolContext) -> Effects:
        return Effects(self.spec.name, args, read_only=True, internal=True)


class ToolSearch(Bridge):
    spec = disclosure.SEARCH

    def validate(self, arguments: Json) -> str:
        return _text(arguments, ("query",), '{"query": "create an issue"}')[1]

    async def run(self, args: str, ctx: ToolContext) -> Output:
        permits, catalog = self._toolbox.permits, self._catalog
        found, padding = await catalog.search(args, permits)
        names = [tool.spec.name for tool in found + padding]
        strong = catalog.named_in(args) or strongest(args, [tool.spec for tool in found])
        names = list(dict.fromkeys([*with_prerequisites(catalog, names[:LED_HITS], permits), *names]))
        lines = [_STRONG if strong else _WEAK if found else _NO_MATCH]
        for place, name in enumerate(names):  # The best hit has room for all of its parameters.
            chars = ctx.result_budget // 4 if place == 0 else min(SIGNATURE_CHARS, ctx.result_budget // 12)
            lines.append(catalog.signature(catalog.tools[name], chars))
        while len("\n".join(lines).encode()) > ctx.result_budget and len(lines) > 1 + MIN_HITS:
            lines.pop()
        return Output("\n".join(lines), count(len(found), "tool"))


class ToolDescribe(Bridge):
    spec = disclosure.DESCRIBE

    def validate(self, arguments: Json) -> str:
        return _text(arguments, _NAME_KEYS, '{"name": "SERVER__TOOL"}')[1]

    async def run(self, args: str, ctx: ToolContext) -> Output:
        tool = self._toolbox.find(args)
        if why := self._toolbox.excludes(tool):
            raise ToolError(why)
        self._toolbox.mark_shown(tool)
        return Output(self._catalog.describe(tool), one_line(tool.spec.name))


class CallByName(Bridge):
    """It has a name to be found by, but never reaches the gate: the call inside it does."""

    spec = disclosure.CALL

    def validate(self, arguments: Json) -> str:
        raise InvalidArguments(NO_NESTING)

    async def run(self, args: str, ctx: ToolContext) -> Output:
        raise ToolError(NO_NESTING)
