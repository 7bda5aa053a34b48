"""/compact, /uncompact and /context."""

from sluice.core.commands.frontend import Frontend
from sluice.core.context.view import View
from sluice.core.dialogs import Report
from sluice.core.engine.agent import Agent
from sluice.core.engine.conversation import Conversation
from sluice.core.errors import UsageError
from sluice.providers.messages import Usage


def _require_model(chat: Conversation) -> None:
    if not chat.state.model:
        raise UsageError("No model is chosen. Choose one with /model.")


async def compact(chat: Conversation, ui: Frontend, focus: str) -> None:
    _require_model(chat)
    chat.compact(focus)


async def uncompact(chat: Conversation, ui: Frontend, argument: str) -> None:
    chat.activity.require_idle()
    context = chat.agent.context
    chat.idle_tasks.abandon()
    context.compactor.undo()
    if context.history.is_over_limit:
        chat.runtime.announcer.say("That is more than the window holds, so the next message will compact it again.")


def _cache_rate(usage: Usage) -> str:
    return f"{usage.cached / usage.input:.0%} of {usage.input:,} prompt tokens" if usage.input else "no requests yet"


def _bar(agent: Agent, view: View) -> list[tuple[str, int]]:
    """What fills the window, scaled to add up to the best count of the whole."""
    weights = agent.context.prompt.fixed_weights(view.epoch.entry) | {"History": view.history_weight}
    scale = view.tokens / sum(weights.values())
    used = {name: round(weight * scale) for name, weight in weights.items() if weight or name in ("Memory", "History")}
    return [*used.items(), ("Free", max(0, agent.context.window - sum(used.values())))]


async def show(chat: Conversation, ui: Frontend, argument: str) -> None:
    _require_model(chat)
    toolbox, context = chat.agent.toolbox, chat.agent.context
    view = await context.preview()
    epoch, window = view.epoch.entry, context.window
    lines = [
        f"{view.tokens:,} of {window:,} tokens ({view.tokens / window:.0%}) on {epoch.model}, "
        + ("by the server's last count." if view.gauge.counted else "estimated."),
        f"Compaction starts above {context.sizing.budget(view).threshold:,}.",
        f"Cache hits: {_cache_rate(chat.state.spent)}.",
        f"Tool disclosure saves {toolbox.tokens_saved(epoch.tools):,} tokens in each request.",
    ]
    await ui.show(Report("Context", "\n".join(lines), bar=_bar(chat.agent, view)))
