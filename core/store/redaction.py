"""Outside text in entries other than results, which the gate has filtered already."""

from collections.abc import Callable
from typing import cast

from msgspec.structs import replace

from sluice.core.entries import Decision, E, Entry, Note, Rewind, TurnEnd, User, UserShell


def without_secrets(entry: E, hide: Callable[[str], str]) -> E:  # type: ignore[misc]
    """What the user typed and what a model wrote stay as they are."""
    hidden: Entry = entry
    match hidden:
        case User(attachments=files) if files:
            hidden = replace(hidden, attachments=tuple(replace(file, text=hide(file.text)) for file in files))
        case UserShell(output=output) if (clean := hide(output)) != output:
            hidden = replace(hidden, output=clean, colours="")
        case Note(text=text):
            hidden = replace(hidden, text=hide(text))
        case Decision(reason=reason) if hidden.by != "user":
            hidden = replace(hidden, reason=hide(reason))
        case Rewind(summary=summary) if summary:
            hidden = replace(hidden, summary=hide(summary))
        case TurnEnd(error=error) if error:
            hidden = replace(hidden, error=hide(error))
    return cast(E, hidden)
