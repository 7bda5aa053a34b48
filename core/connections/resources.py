"""Reading a server's resources: by the model, through a tool, and by the user, as `@SERVER:URI`."""

import asyncio
from urllib.parse import unquote, urlsplit

from sluice.core.connections.cache import ListedTool
from sluice.core.connections.connection import Connection
from sluice.core.connections.results import as_output
from sluice.core.connections.sync import READ_RESOURCE
from sluice.core.connections.tool import ServerTool
from sluice.core.errors import ToolError
from sluice.core.patterns.paths import is_credential
from sluice.core.text import count, one_line
from sluice.core.tools.names import SEPARATOR
from sluice.core.tools.tool import Output, ToolContext
from sluice.providers.messages import Json

_READER = ListedTool(
    READ_RESOURCE,
    "Read one of this server's resources (documents). With no uri, list them.",
    {"type": "object", "properties": {"uri": {"type": "string"}}},
    read_only=True,
)


async def read_resource(connection: Connection, uri: str, ctx: ToolContext | None = None) -> Output:
    """With no `uri`, the list of them."""
    extra = connection.env.config.settings.policy.credentials
    if uri.lower().startswith("file:") and is_credential(unquote(urlsplit(uri).path), extra):
        raise ToolError(f"{one_line(uri)} holds credentials, so it is not read as a resource.")
    if uri:
        contents = await connection.request(lambda session: session.read(uri), ctx)
        blocks = [{"type": "resource", "resource": each} for each in contents]
        return await asyncio.to_thread(as_output, {"content": blocks})
    listed = await connection.request(lambda session: session.resources(), ctx)
    listed += await connection.request(lambda session: session.resource_templates(), ctx)
    lines = [
        f"{each.get('uri') or each['uriTemplate']}  {one_line(each.get('description') or each['name'], 200)}"
        for each in listed
    ]
    return Output("\n".join(lines) or "It has no resources.", count(len(lines), "resource"))


class _ResourceReader(ServerTool):
    async def run(self, args: Json, ctx: ToolContext) -> Output:
        self._source.refresh()  # The call may have waited on a card.
        if refusal := self._refusal(self.spec.name, self.scope):
            raise ToolError(refusal)
        return await read_resource(self._source, str(args.get("uri") or ""), ctx)


def tools_of(connection: Connection) -> list[ServerTool]:
    """Its own tools, and one for its resources unless it has a tool of that name."""
    name = connection.prefix + SEPARATOR + READ_RESOURCE
    if not connection.extras.has_resources or any(tool.spec.name == name for tool in connection.tools):
        return connection.tools
    return [*connection.tools, _ResourceReader(connection, name, _READER)]
