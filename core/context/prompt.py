"""The system prompt, which is fixed for an epoch, and the notes that are appended instead of changing it."""

import platform
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sluice.core.context.cutting import cut_to_tokens
from sluice.core.context.tokens import estimate
from sluice.core.context.warnings import Warnings
from sluice.core.entries import Epoch, Note, State
from sluice.core.store.log import Log
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.messages import ToolSpec

PAGEABLE = "The whole does not fit the window, but the model can page through it."
PLAN_ON = "Plan mode is on. Nothing can be changed: read what you need, then answer with a plan."
PLAN_OFF = "Plan mode is off. You may make changes again."


def fitted(text: str, name: str, tokens: int, log: Log, warnings: Warnings) -> str:
    """As much of a file as fits, with a handle to the whole. The user is told of a cut."""
    if estimate(text) <= tokens:
        return text
    warnings.once(f"{name} was cut to {tokens:,} tokens. {PAGEABLE}")
    return cut_to_tokens(text, tokens, log.put_text(text))


class Section(NamedTuple):
    """A part of the system prompt."""

    title: str
    text: Callable[[int], str]  # For a window of that size. With no text, the section is left out.
    preface: str = ""

    @property
    def heading(self) -> str:
        return f"\n\n# {self.title}\n{self.preface}"


class Reminder(NamedTuple):
    """A fact that the model is told in a note whenever it changes, or compaction has removed the last note."""

    topic: str
    text: Callable[[], str]
    assumed: str = ""  # What goes without saying.


DATE = Reminder("date", lambda: time.strftime("Today is %A %Y-%m-%d (%Z, UTC%z)."))
News = Callable[[Mapping[str, str], int], Iterable[Note]]  # With the arguments of `Prompt.notes`.


def plan_reminder(state: State) -> Reminder:
    return Reminder("plan", lambda: PLAN_ON if state.plan else PLAN_OFF, assumed=PLAN_OFF)


@dataclass
class Prompt:
    log: Log
    toolbox: Toolbox
    warnings: Warnings
    instructions: Callable[[], str]
    reminders: Sequence[Reminder]
    workspace: Path | None = None  # Named in the prompt, if given.
    sections: Sequence[Section] = ()
    news: Sequence[News] = ()

    def system(self, tools: Sequence[ToolSpec], window: int) -> str:
        prompt = f"{self.instructions().strip()}\n{self.toolbox.briefing(tools, window)}"
        if self.workspace:
            prompt += f"\nWorkspace: {self.workspace} ({platform.system().replace('Darwin', 'macOS')})"
        for section in self.sections:
            if text := section.text(window):
                prompt += section.heading + text
        return prompt

    def fixed_weights(self, epoch: Epoch) -> dict[str, int]:
        """The weight of each section of the system prompt, and of each server's tools."""
        own, sections = epoch.system, dict[str, int]()
        for section in reversed(self.sections):
            own, _, text = own.partition(section.heading)
            sections = {section.title: estimate(text)} | sections
        tools = {f"Tools: {server}": weight for server, weight in self.toolbox.tokens_by_server(epoch.tools).items()}
        return {"System": estimate(own), **sections, **tools}

    def notes(self, told: Mapping[str, str], window: int) -> Iterator[Note]:
        """What the model has yet to be told. `told` is the latest note on each topic that it can still see."""
        for reminder in self.reminders:
            if (text := reminder.text()) != told.get(reminder.topic, reminder.assumed):
                yield Note(text, reminder.topic)
        for news in self.news:
            yield from news(told, window)
        if tools := self.toolbox.change_notice(window):
            yield Note(tools, "tools")
