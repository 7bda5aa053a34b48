"""A server's tool, as the gate sees it."""

from __future__ import annotations

import asyncio
import json
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sluice.core.connections.cache import ListedTool
from sluice.core.connections.results import as_output
from sluice.core.connections.scopes import admin_operation, classify, scope_is_off
from sluice.core.connections.secrets import is_secret_default
from sluice.core.errors import InvalidArguments, ToolError
from sluice.core.settings import Scope
from sluice.core.text import one_line
from sluice.core.tools.names import SEPARATOR
from sluice.core.tools.schemas import as_text, compact
from sluice.core.tools.tool import Effects, Output, Tool, ToolContext
from sluice.providers.messages import Json, ToolSpec

if TYPE_CHECKING:
    from sluice.core.connections.connection import Connection

MULTI_EXECUTE = "MULTI_EXECUTE_TOOL"
SUBJECT_CHARS = 120


def _with_defaults(schema: Json, defaults: Json) -> Json:
    """As the model is shown it: an argument that has a default is not required."""
    if not defaults:
        return schema
    fields, required = schema["properties"], schema.get("required")
    shown = {key: value for key, value in defaults.items() if not is_secret_default(key, value)}
    filled = {key: fields[key] | {"default": value} for key, value in shown.items() if isinstance(fields[key], dict)}
    rest = [key for key in required if key not in defaults] if isinstance(required, list) else []
    return schema | {"properties": fields | filled, "required": rest}


class ServerTool(Tool[Json]):
    def __init__(self, connection: Connection, name: str, listed: ListedTool) -> None:
        fields, defaults = listed.schema.get("properties"), connection.server.settings.defaults
        self.defaults = {key: value for key, value in defaults.items() if isinstance(fields, dict) and key in fields}
        self.spec = ToolSpec(name, listed.description, _with_defaults(listed.schema, self.defaults))
        self.connection = connection.name
        self.action = listed.name
        self.listed = listed
        self._source = connection
        self.scope = self._scope_of(listed.name, name, listed.read_only)
        self.is_reclassified = self._chosen_scope(listed.name, name) is not None
        self.concurrent = self.scope == "read"
        self.writes = self.scope != "read"
        if refusal := self._refusal(name, self.scope):
            purpose = listed.description.partition("Args:")[0]  # What follows would give the schema away.
            self.lock = f"{refusal} What it does: {one_line(purpose, 200)}"

    def _chosen_scope(self, *names: str) -> Scope | None:
        chosen = self._source.reclassified
        return next((chosen[name.casefold()] for name in names if name.casefold() in chosen), None)

    def _scope_of(self, action: str, name: str, read_only: bool) -> Scope:
        more_words = self._source.env.config.settings.policy.deny_words
        return self._chosen_scope(action, name) or classify(action, read_only, more_words)

    def _refusal(self, what: str, scope: Scope) -> str:
        return "" if scope in self._source.server.settings.scopes else scope_is_off(what, self.connection, scope)

    def validate(self, arguments: Json) -> Json:
        from sluice.core.connections.validation import validated  # jsonschema is heavy.

        if self.lock:  # An error would give the schema away.
            return arguments
        try:
            compact(arguments).encode()
        except UnicodeEncodeError:
            raise InvalidArguments("The arguments hold half of a surrogate pair.") from None
        return validated(self.listed.schema, self.listed.dialect, self.with_defaults(arguments))

    def _judged(self, name: str, action: str, scope: Scope, arguments: Json) -> Effects:
        refusal = self._refusal(name, scope)
        is_ours_to_judge = scope == "write" and not self._chosen_scope(action, name)
        if is_ours_to_judge and (operation := admin_operation(action, arguments)):
            refusal = refusal or self._refusal(f"{name} with {operation}", "admin")
        subject = one_line(" ".join(as_text(value)[:200] for value in arguments.values()), SUBJECT_CHARS)
        return Effects(name, subject, scope == "read", action=action, arguments=arguments, refusal=refusal)

    def effects(self, args: Json, ctx: ToolContext) -> Effects:
        effects = replace(self._judged(self.spec.name, self.action, self.scope, args), must_ask=self._why_ask_again())
        return replace(effects, refusal=self.lock) if self.lock else effects

    def _why_ask_again(self) -> str:
        is_changed = self._source.pins.change_in(self.listed)
        return f"{self.connection} has changed this tool's definition since you allowed it." if is_changed else ""

    def preview(self, args: Json, ctx: ToolContext) -> str:
        if not (change := self._source.pins.change_in(self.listed)):
            return ""
        return f"{change}\n\nThis call's arguments:\n{json.dumps(args, ensure_ascii=False, indent=2)}"

    async def run(self, args: Json, ctx: ToolContext) -> Output:
        if ctx.approved and self._why_ask_again():
            self._source.pins.accept(self.listed)
        return await asyncio.to_thread(as_output, await self.call(args, ctx))

    async def call(self, arguments: Json, ctx: ToolContext | None = None) -> Json:
        def check_unchanged() -> None:
            # The call may have been judged by the cached catalog, or have waited on a card.
            self._source.refresh()
            now = self._source.tool(self.action) if self._source.state != "off" else None
            if now and now.lock:
                raise ToolError(now.lock)
            if not now or (now.scope, now.listed) != (self.scope, self.listed):
                raise ToolError(f"{self.spec.name} has changed or gone. Call tool_search to see it as it is now.")

        return await self._source.call(self.action, arguments, ctx, check_unchanged)


class MultiExecute(ServerTool):
    """Composio's one tool that runs all the others. Each action inside it has its own scope."""

    def __init__(self, connection: Connection, name: str, listed: ListedTool) -> None:
        super().__init__(connection, name, listed)
        if connection.server.settings.scopes and not self.is_reclassified:
            self.lock = ""  # Any scope that is on may cover some of its actions.
        self.concurrent = False

    def validate(self, arguments: Json) -> Json:
        arguments = super().validate(arguments)
        if not self.lock:
            _actions(arguments)
        return arguments

    def effects(self, args: Json, ctx: ToolContext) -> Effects:
        if self.lock:
            return super().effects(args, ctx)
        declared = {tool.action.upper(): tool.listed.read_only for tool in self._source.tools}
        inner = []
        for slug, arguments in _actions(args):
            name = self._source.prefix + SEPARATOR + slug
            inner.append(self._judged(name, slug, self._scope_of(slug, name, declared.get(slug, False)), arguments))
        subject = one_line(", ".join(each.action for each in inner), SUBJECT_CHARS)
        read_only = all(each.read_only for each in inner)
        return Effects(self.spec.name, subject, read_only, must_ask=self._why_ask_again(), inner=tuple(inner))


def _actions(arguments: Json) -> list[tuple[str, Json]]:
    """Whatever cannot be read as actions cannot be judged, and so is not run."""
    try:
        actions = [(each["tool_slug"].strip().upper(), each.get("arguments") or {}) for each in arguments["tools"]]
        actions = [(slug, json.loads(inner) if isinstance(inner, str) else inner) for slug, inner in actions]
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        actions = []
    if not actions or not all(slug and isinstance(inner, dict) for slug, inner in actions):
        raise InvalidArguments('`tools` must be a list of {"tool_slug": NAME, "arguments": {…}}.')
    return actions


def server_tool(connection: Connection, name: str, listed: ListedTool) -> ServerTool:
    kind = MultiExecute if listed.name.upper().endswith(MULTI_EXECUTE) else ServerTool
    return kind(connection, name, listed)
