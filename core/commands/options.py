"""How this conversation's model is run: /effort, /max-cost, /system and /tools."""

import math
from typing import Literal, get_args

from sluice.core.commands.frontend import Frontend
from sluice.core.dialogs import Menu, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.errors import UsageError
from sluice.core.settings import choice
from sluice.providers.options import Effort

DEFAULT = "default"


def parse_effort(text: str, where: str) -> str:
    """A level, or nothing for the model's default."""
    level = choice(text, Literal[Effort, "default"], where)
    return "" if level == DEFAULT else level


def parse_cost(text: str, where: str) -> float:
    """US dollars, or 0 for no limit."""
    if text.strip().lower() == "off":
        return 0
    try:
        dollars = float(text.strip().removeprefix("$"))
    except ValueError:
        dollars = 0
    if not (math.isfinite(dollars) and dollars > 0):
        raise UsageError(f"{where}: Give US dollars above 0, such as 2.50, or off.")
    return dollars


async def effort(chat: Conversation, ui: Frontend, argument: str) -> None:
    if not argument.strip():
        now = chat.state.effort or DEFAULT
        rows = [Row(level, level, current=level == now) for level in (DEFAULT, *get_args(Effort))]
        if not (picked := await ui.choose(Menu("Reasoning effort", rows))) or not picked.row:
            return
        argument = picked.row.id
    chat.update(effort=parse_effort(argument, "/effort"))
    chat.notify(f"Effort is {chat.effort or 'the model’s default'}.")


async def max_cost(chat: Conversation, ui: Frontend, argument: str) -> None:
    if argument.strip():
        chat.update(max_cost=parse_cost(argument, "/max-cost"))
    limit = f"The spending limit is ${chat.state.max_cost:g}" if chat.state.max_cost else "There is no spending limit"
    chat.notify(f"{limit}, and ${chat.state.spent.cost or 0:.4f} is spent.")


async def system(chat: Conversation, ui: Frontend, argument: str) -> None:
    text: str | None = argument.strip()
    if not text:
        text = await ui.edit("The system prompt. Leave it empty for Sluice's own", chat.state.system)
    if text is not None:
        chat.update(system="" if text.strip() == DEFAULT else text.strip())
        chat.notify("The system prompt is set." if chat.state.system else "The system prompt is Sluice's own.")


async def tools(chat: Conversation, ui: Frontend, argument: str) -> None:
    on = choice(argument, Literal["on", "off"], "/tools") == "on" if argument else not chat.state.tools
    chat.update(tools=on)
    chat.notify("Tools are on." if on else "Tools are off: this is a plain chat.")
