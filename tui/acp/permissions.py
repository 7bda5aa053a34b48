"""Cards as permission requests."""

from pathlib import Path

import acp
from acp import RequestError, schema
from pydantic import ValidationError

from sluice.core.protocol import AddRule, Allow, Card, Deny, Option, StartWork
from sluice.tui.acp.content import diffs, escaped, fenced, markdown

_LANGUAGES = {"shell": "sh", "text": ""}


def _offer(option: Option) -> schema.PermissionOption | None:
    """None for a choice that a button cannot make, such as editing the call."""
    name = option.label[0].upper() + option.label[1:]
    kind: schema.PermissionOptionKind
    match option.choice:
        case Allow():
            kind = "allow_once"
        case Deny() if not option.needs_input:
            kind = "reject_once"
        case AddRule(rules=rules):
            kind = "allow_always"
            name = f"Allow {', '.join(rules)} in this conversation" if option.needs_input else name
        case StartWork():
            kind = "allow_always"
        case _:
            return None
    return schema.PermissionOption(option_id=option.key, name=name, kind=kind)


async def request_permission(
    client: acp.Client, session_id: str, call_id: str, card: Card, workspace: Path
) -> Option | None:
    """The option that the user picked. None if the editor cancelled, failed or made up an answer."""
    # An editor lays these beside the file, and has its own way to show a tab.
    changes = diffs(card.body.replace("⇥", "\t"), workspace) if card.syntax == "diff" else []
    body = [markdown(fenced(card.body, _LANGUAGES.get(card.syntax, card.syntax)))] if card.body else []
    title = f"{card.agent}: {card.title}" if card.agent else card.title
    content = [*(changes or body), markdown(escaped(card.reason))]
    offers = list(filter(None, map(_offer, card.options)))
    try:
        call = schema.ToolCallUpdate(tool_call_id=call_id, title=title, content=content)
        outcome = (await client.request_permission(session_id, call, offers)).outcome
    except (RequestError, ValidationError):
        return None
    picked = outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None
    return next((option for option in card.options if option.key == picked and _offer(option)), None)
