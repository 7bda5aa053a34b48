"""The transcript in an app of its own."""

import asyncio
import contextlib
import time

from textual.app import App
from textual.geometry import Region

from sluice.core.entries import Reply
from sluice.providers.messages import AssistantMessage
from sluice.tui.transcript.view import Transcript
from support.clock import PATIENCE


def reply(text="", reasoning="", calls=(), **fields):
    return Reply(AssistantMessage(text, reasoning, tuple(calls)), **fields)


class Reader(App):
    AUTO_FOCUS = None

    def __init__(self, source, within):
        super().__init__(ansi_color=True)
        self.transcript = Transcript(source, within=within)
        self.said = []

    def compose(self):
        yield self.transcript

    def on_transcript_copy(self, message):
        self.said.append(message)

    on_transcript_edit = on_transcript_open_child = on_transcript_leave = on_transcript_copy

    @property
    def strips(self):
        return self.transcript.render_lines(Region(0, 0, *self.transcript.size))

    @property
    def rows(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.rows)

    def place(self, text):
        return next((row.index(text), y) for y, row in enumerate(self.rows) if text in row)

    async def shows(self, text, *, gone=False):
        deadline = time.monotonic() + PATIENCE
        while (text in self.text) == gone:
            assert time.monotonic() < deadline, f"{text!r} is {'still' if gone else 'not'} on the screen:\n{self.text}"
            await asyncio.sleep(0.005)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause(0)


@contextlib.asynccontextmanager
async def reading(source, columns=80, rows=24, within=None):
    app = Reader(source, within)
    async with app.run_test(size=(columns, rows)) as app.pilot:
        yield app
