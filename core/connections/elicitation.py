"""A server's question to the user, as a card."""

import threading
import webbrowser

from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.text import revealed
from sluice.core.tools.tool import ToolContext
from sluice.providers.messages import Json

DECLINE: Json = {"action": "decline"}


def open_in_browser(url: str) -> None:
    # Some browsers return only when they are closed.
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


async def elicit(server: str, question: Json, ctx: ToolContext) -> Json:
    """Returns the answer for the server."""
    url, schema = question.get("url", ""), question.get("requestedSchema") or {}
    if not ctx.ask or (url and not url.lower().startswith(("https://", "http://"))):
        return DECLINE

    if url:
        label, details = "open in the browser", url
    elif fields := schema.get("properties"):
        label, details = "answer", f"It asks for: {', '.join(fields)}"
    else:
        label, details = "accept", ""
    form = schema if not url and schema.get("properties") else None
    card = Card(
        title=revealed(f"{server} has a question"),
        body=revealed(f"{question.get('message', '')}\n\n{details}".strip()),
        reason="Your answer goes to the server, not to the model.",
        options=(Option("y", label, Allow(), needs_input=bool(form)), Option("n", "decline", Deny())),
        agent=ctx.caller.name,
        form=form,
    )
    if not isinstance(choice := await ctx.ask(card), Allow):
        return DECLINE
    if not url:
        return {"action": "accept", "content": choice.values}
    open_in_browser(url)
    return {"action": "accept"}
