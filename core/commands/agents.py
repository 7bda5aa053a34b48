"""/agents."""

from collections.abc import Iterator

from msgspec.structs import asdict

from sluice.core.commands.frontend import Frontend
from sluice.core.dialogs import Action, Menu, Report, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.engine.wiring import unknown_tools
from sluice.core.errors import UsageError
from sluice.core.instructions.definition import Definition, normal_id
from sluice.core.instructions.skills import find_skills
from sluice.core.store.log import Log
from sluice.core.store.store import Store
from sluice.core.text import count, one_line

_RELOAD = Action("reload", "Reload", "ctrl+r", needs_row=False)
_RUN = "run "  # Starts the id of a row that is a transcript. No agent's id has a space.


async def agents(chat: Conversation, ui: Frontend, argument: str) -> None:
    runtime, name = chat.runtime, normal_id(argument)
    runtime.roster.reload()
    if name == "reload":
        loaded = count(len(runtime.roster.definitions), "agent")
        runtime.announcer.say(" ".join([f"Loaded {loaded}.", *_notes(runtime)]))
    elif name:
        await _show(runtime, ui, name)
    else:
        await _browse(chat, ui)


async def _browse(chat: Conversation, ui: Frontend) -> None:
    runtime = chat.runtime
    while True:
        runs = [
            Row(_RUN + log.id, log.state.title, (log.state.model, "transcript"))
            for log in _runs(runtime.store, chat.id)
        ]
        defined = [
            Row(name, name, (found.model, one_line(found.when_to_use)))
            for name, found in runtime.roster.definitions.items()
        ]
        picked = await ui.choose(Menu("Agents", [*runs[::-1], *defined], "\n".join(_notes(runtime)), [_RELOAD]))
        if not picked:
            return None
        if picked.action or not picked.row:
            runtime.roster.reload()
        elif picked.row.id.startswith(_RUN):
            return await ui.show_log(picked.row.label, picked.row.id.removeprefix(_RUN))
        else:
            return await _show(runtime, ui, picked.row.id)


def _runs(store: Store, log_id: str) -> Iterator[Log]:
    for child in store.children(log_id):
        yield store.open(child)
        yield from _runs(store, child)


def _notes(runtime: Runtime) -> list[str]:
    problems = (
        *runtime.roster.problems,
        *(each.reason for each in find_skills(runtime.sources).left_out if each.is_problem),
    )
    notes = [f"Not loaded: {problem}" for problem in problems]
    runtime.connections.refresh()
    notes += unknown_tools(runtime)
    if waiting := runtime.roster.untrusted:
        notes.append(f"This workspace has {count(len(waiting), 'definition')}, ignored until you /trust it.")
    return notes


async def _show(runtime: Runtime, ui: Frontend, name: str) -> None:
    roster = runtime.roster
    if not (definition := roster.definitions.get(name)):
        raise UsageError(f"There is no agent named {one_line(name)}. The agents: {', '.join(roster.definitions)}.")
    await ui.show(Report(name, f"From: {roster.sources.get(name, 'built in')}\n{_spelled_out(definition)}"))


def _spelled_out(definition: Definition) -> str:
    fields = asdict(definition)
    prompt = fields.pop("system_prompt")
    lines = [f"{key}: {', '.join(v) if isinstance(v, tuple) else v}" for key, v in fields.items() if v]
    return "\n".join([*lines, "", prompt])
