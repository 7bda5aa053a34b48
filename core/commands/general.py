"""Switches, help and small reports."""

from typing import Literal

from sluice.core.commands.frontend import Frontend
from sluice.core.commands.overview import standing
from sluice.core.commands.submit import submit
from sluice.core.commands.table import commands
from sluice.core.dialogs import Report
from sluice.core.engine.conversation import Conversation
from sluice.core.entries import Reply
from sluice.core.settings import choice

WIDEST_NAME = 22  # A longer one does not move the second column of the other lines.


def _switched(argument: str, now: bool, command: str) -> bool:
    return choice(argument, Literal["on", "off"], command) == "on" if argument else not now


def _aligned(pairs: list[tuple[str, str]]) -> str:
    width = max((len(name) for name, _ in pairs if len(name) <= WIDEST_NAME), default=0)
    return "\n".join(f"{name:{width}}  {text}" for name, text in pairs)


async def auto(chat: Conversation, ui: Frontend, argument: str) -> None:
    chat.set_auto_accept(_switched(argument, chat.state.auto_accept, "/auto"))


async def work(chat: Conversation, ui: Frontend, argument: str) -> None:
    wanted = (
        choice(argument, Literal["on", "off", "always"], "/work") if argument else "off" if chat.state.work else "on"
    )
    chat.set_work(wanted != "off", "conversation" if wanted == "on" else "workspace")


async def plan(chat: Conversation, ui: Frontend, argument: str) -> None:
    if argument.strip().lower() in ("", "on", "off"):
        chat.set_plan(_switched(argument, chat.state.plan, "/plan"))
    else:
        chat.set_plan(True)
        await submit(chat, ui, f" {argument}" if argument[0] in "/!" else argument)


async def show_help(chat: Conversation, ui: Frontend, argument: str) -> None:
    typed = [("@FILE", "Attach a file or an image"), ("!COMMAND", "Run your own shell command into the transcript")]
    typed += [(f"/{c.name} {c.argument}".strip(), c.help) for c in commands(chat.runtime).values()]
    await ui.show(Report("Help", f"Keys\n{_aligned(list(ui.keys()))}\n\nCommands\n{_aligned(typed)}"))


async def usage(chat: Conversation, ui: Frontend, argument: str) -> None:
    state, spent, now = chat.state, chat.state.spent, standing(chat)
    lines = [
        ("Folder", now.folder + (f", on {now.branch}" if now.branch else "")),
        ("Model", state.model or "none"),
        ("Auto-accept", "on" if state.auto_accept else "off"),
        ("Work mode", "on" if state.work else "off"),
        ("Plan mode", "on" if state.plan else "off"),
        ("Allowed", ", ".join(now.grants) or "nothing by a rule"),
        ("Context", f"{state.context_tokens:,} of {state.window:,} tokens" if state.window else "nothing sent yet"),
        ("Sent", f"{spent.input:,} tokens, {spent.cached / (spent.input or 1):.0%} of them from the cache"),
        ("Received", f"{spent.output:,} tokens"),
        ("Cost", "no price is known" if spent.cost is None else f"${spent.cost:.4f}"),
    ]
    if (last := chat.log.last(Reply)) and last.entry.seconds:
        lines.append(("Last reply", f"{last.entry.usage.output / last.entry.seconds:,.0f} tokens a second"))
    await ui.show(Report("Usage", _aligned(lines)))


async def announcements(chat: Conversation, ui: Frontend, argument: str) -> None:
    said = [(each.label, each.text) for each in reversed(chat.runtime.announcer.history)]
    await ui.show(Report("Announcements, newest first", _aligned(said) or "Nothing has been announced."))


async def find(chat: Conversation, ui: Frontend, argument: str) -> None:
    await ui.find(argument)


async def theme(chat: Conversation, ui: Frontend, argument: str) -> None:
    await ui.pick_theme(argument)


async def stop(chat: Conversation, ui: Frontend, argument: str) -> None:
    chat.interrupt()


async def leave(chat: Conversation, ui: Frontend, argument: str) -> None:
    ui.quit()
