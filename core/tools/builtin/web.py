"""web_fetch. Its HTTP library is slow to import, so that waits for the first call."""

from msgspec import Struct

from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.tool import Effects, Output, ToolContext


class _Address(Struct):
    url: str


class WebFetch(Builtin[_Address]):
    name = "web_fetch"
    kind = "fetch"
    description = "Fetch a URL as text."
    Arguments = _Address
    concurrent = True

    def effects(self, args: _Address, ctx: ToolContext) -> Effects:
        from sluice.core.tools.builtin.fetch import parse

        url = str(parse(args.url))
        return Effects(self.name, url, read_only=True, url=url)

    async def run(self, args: _Address, ctx: ToolContext) -> Output:
        from sluice.core.tools.builtin.fetch import fetch, parse

        def is_restricted(url: str) -> bool:
            return ctx.is_restricted(Effects(self.name, url=url))

        return await fetch(parse(args.url), is_restricted, has_jobs=bool(ctx.jobs.running))
