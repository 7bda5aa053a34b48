"""A request, fitted to what one wire, service and model can take."""

from collections.abc import Iterable

from msgspec.structs import replace

from sluice.providers.messages import Json, Message, Request, ToolSpec, UserMessage, images_in
from sluice.providers.small import prompted
from sluice.providers.wire import history
from sluice.providers.wire.base import Wire
from sluice.providers.wire.encoding import EncodedHistory
from sluice.providers.wire.schemas import adapted


def _adapted(tools: Iterable[ToolSpec], style: str) -> tuple[ToolSpec, ...]:
    return tuple(
        ToolSpec(history.wire_name(tool.name), tool.description, adapted(tool.schema, style)) for tool in tools
    )


def tools_in_prompt(tools: Iterable[ToolSpec]) -> tuple[Message, ...]:
    """For budgets: all that a model without tool support is sent in place of these tools."""
    listing, examples = prompted.without_tools("", (), _adapted(tools, "basic"))
    return (UserMessage(listing), *examples) if listing else ()


class Fitter:
    """For one model's requests. Most have the tools and the history of the one before, which are not fitted again."""

    def __init__(self) -> None:
        self.pairing = history.Pairing()
        self._alternation = history.Alternation()
        self._encoded = EncodedHistory()
        self._form: object = None  # What that was encoded for.
        self._given: tuple[tuple[ToolSpec, ...], str] = (), ""
        self._adapted: tuple[ToolSpec, ...] = ()

    def _tools(self, tools: tuple[ToolSpec, ...], style: str) -> tuple[ToolSpec, ...]:
        if (tools, style) != self._given:
            self._given, self._adapted = (tools, style), _adapted(tools, style)
        return self._adapted

    def body(self, request: Request, wire: Wire) -> Json:
        if (form := (type(wire), wire.dialect)) != self._form:
            self._form, self._encoded = form, EncodedHistory()
        return wire.body(self._fit(request, wire), self._encoded)

    def _fit(self, request: Request, wire: Wire) -> Request:
        """The request as the wire is to encode it."""
        dialect, system = wire.dialect, request.system
        style = (wire.schemas or dialect.schemas) if dialect.tools else "basic"
        tools = self._tools(request.tools[: wire.max_tools], style)
        repaired = history.repaired(request.messages, dialect, self.pairing)
        messages: Iterable[Message] = repaired
        if not dialect.tools:
            system, messages = prompted.without_tools(system, repaired, tools)
            tools = ()
        elif not dialect.tool_history:
            messages = map(prompted.in_text, messages)
        if not wire.images_in_results and images_in(request.messages):
            messages = history.images_after_results(messages)
        if not dialect.system_role:
            system, messages = "", [UserMessage(system), *messages]
        turns = self._alternation.of(tuple(messages), dialect)
        can_enforce = not request.tools or (dialect.tools and dialect.tools_with_output_schema)
        schema = request.output_schema if can_enforce else None
        if request.call_schema and wire.info.can_be_forced:  # The call then comes as text, and is recovered from that.
            schema = request.call_schema
        return replace(request, system=system, messages=turns, tools=tools, output_schema=schema)
