"""The system prompt, which is fixed for an epoch, and the notes that are appended instead of changing it."""

import platform
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field

from sluice.core.context.cutting import cut_to_tokens
from sluice.core.context.tokens import estimate
from sluice.core.context.view import View
from sluice.core.context.warnings import Warnings
from sluice.core.entries import Epoch, Note, State
from sluice.core.store.log import Log
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.messages import ToolSpec

PAGEABLE = "The whole does not fit the window, but the model can page through it."
OFFER_TOPIC = "offer"
PLAN_ON = "Plan mode is on. Nothing can be changed: read what you need, then answer with a plan."
PLAN_OFF = "Plan mode is off. You may make changes again."


def fitted(text: str, name: str, tokens: int, log: Log, warnings: Warnings) -> str:
    """As much of a file as fits, with a handle to the whole. The user is told of a cut."""
    text = log.secrets.hide(text)
    if estimate(text) <= tokens:
        return text
    warnings.once(f"{name} was cut to {tokens:,} tokens. {PAGEABLE}")
    return cut_to_tokens(text, tokens, log.put_text(text))


class Section(Struct, frozen=True):
    """A part of the system prompt."""

    title: str
    text: Callable[[int], str]  # For a window of that size. With no text, the section is left out.
    preface: str = ""

    @property
    def heading(self) -> str:
        return f"\n\n# {self.title}\n{self.preface}"


class Reminder(Struct, frozen=True):
    """A fact that the model is told in a note whenever it changes, or compaction has removed the last note."""

    topic: str
    text: Callable[[], str]
    assumed: str = ""  # What goes without saying.
    needs_tools: bool = True  # A plain chat is not told.


DATE = Reminder("date", lambda: time.strftime("Today is %A %Y-%m-%d (%Z, UTC%z)."))
News = Callable[[Mapping[str, str], int], Iterable[Note]]  # Given the latest note on each topic, and the window.


def plan_reminder(state: State) -> Reminder:
    return Reminder("plan", lambda: PLAN_ON if state.plan else PLAN_OFF, assumed=PLAN_OFF)


class Prompt(Struct):
    log: Log
    toolbox: Toolbox
    warnings: Warnings
    instructions: Callable[[], str]
    reminders: Sequence[Reminder]
    workspace: Path | None = None  # Named in the prompt, if given.
    sections: Sequence[Section] = ()
    news: Sequence[News] = ()
    workspace_map: Callable[[int], str] = lambda _: ""  # In so many tokens.
    trusted_files: Callable[[], str] = lambda: ""  # A digest of those that it may draw on.
    choices: State = field(default_factory=State)  # Of the conversation, if this is its main agent's prompt.

    @property
    def is_plain(self) -> bool:
        """Whether it has no tools, and no word about them or the workspace."""
        return not self.choices.tools

    def tools(self, window: int) -> tuple[ToolSpec, ...]:
        return () if self.is_plain else self.toolbox.advertised(window)

    def system(self, tools: Sequence[ToolSpec], window: int) -> str:
        if self.is_plain:
            return self.instructions().strip()
        prompt = "\n".join(filter(None, [self.instructions().strip(), *self._environment(tools, window)]))
        for section in self.sections:
            if text := section.text(window):
                prompt += section.heading + text
        return prompt

    def _environment(self, tools: Sequence[ToolSpec], window: int) -> Iterator[str]:
        if map_tokens := self.toolbox.profile().map_tokens:
            yield DATE.text()  # A small model would answer a note that stood beside the request.
            if files := self.workspace_map(min(map_tokens, window // 20)):
                yield f"Project files: {files}"
            return
        yield self.toolbox.briefing(tools, window)
        if self.workspace:
            yield f"Workspace: {self.workspace} ({platform.system().replace('Darwin', 'macOS')})"

    def fixed_weights(self, epoch: Epoch) -> dict[str, int]:
        """The weight of each section of the system prompt, and of each server's tools."""
        own, sections = epoch.system, dict[str, int]()
        for section in reversed(self.sections):
            own, _, text = own.partition(section.heading)
            sections = {section.title: estimate(text)} | sections
        tools = {f"Tools: {server}": weight for server, weight in self.toolbox.tokens_by_server(epoch.tools).items()}
        return {"System": estimate(own), **sections, **tools}

    def due_reminders(self, view: View) -> Iterator[Note]:
        """The notes that can be foreseen, as making them changes nothing."""
        epoch = view.epoch.entry
        for reminder in self.reminders:
            if self.is_plain and reminder.needs_tools:
                continue
            text = reminder.text()
            if text != view.notes.get(reminder.topic, text if text in epoch.system else reminder.assumed):
                yield Note(text, reminder.topic)
        offer = "" if self.is_plain else self.toolbox.offer(epoch.tools)
        if offer and offer != view.notes.get(OFFER_TOPIC):
            yield Note(offer, OFFER_TOPIC)

    def notes(self, view: View) -> Iterator[Note]:
        """What the model has yet to be told, or can no longer see."""
        window = view.epoch.entry.window
        yield from self.due_reminders(view)
        if self.is_plain:
            return
        for news in self.news:
            yield from news(view.notes, window)
        if tools := self.toolbox.change_notice(window):
            yield Note(tools, "tools")
