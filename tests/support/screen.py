"""The full screen in this process, driven by the bytes that a terminal would send."""

import asyncio
import contextlib
import io
import re
import time

from rich.console import Console
from rich.terminal_theme import TerminalTheme

from sluice.tui.app import Sluice
from sluice.tui.keyboard import Keyboard
from support.clock import PATIENCE

ENTER, TAB, ESC, BACKSPACE, SHIFT_TAB, F1 = "\r", "\t", "\x1b", "\x7f", "\x1b[Z", "\x1bOP"
UP, DOWN, RIGHT, LEFT, PAGE_UP, PAGE_DOWN, END = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x1b[5~", "\x1b[6~", "\x1b[F"
FOCUS_IN, FOCUS_OUT = "\x1b[I", "\x1b[O"


def ctrl(letter):
    return chr(ord(letter) - 96)


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Screen:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot
        self.written = []  # Control sequences that the app wrote by itself.
        app._driver.write = self.written.append

    @property
    def draft(self):
        return self.app.main.composer.field.text

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    async def press(self, *writes):
        """Each argument is one write, with a pause after it."""
        for data in writes:
            keyboard = Keyboard()
            for event in (*keyboard.feed(data, 0), *keyboard.flush()):
                self.app.post_message(event)
        await self.settle()

    async def settle(self):
        for _ in range(2):
            done = asyncio.Event()
            if self.app.call_later(done.set):
                await asyncio.wait_for(done.wait(), PATIENCE)
        await asyncio.sleep(0)

    async def submit(self, text):
        await self.press(text, ENTER)

    async def expect(self, text, *, gone=False, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while (text in self.text) == gone:
            assert not self.app.fault, self.app.fault
            assert time.monotonic() < deadline, f"{text!r} is {'still' if gone else 'not'} on the screen:\n{self.text}"
            await asyncio.sleep(0.01)

    async def still(self):
        """Wait until all that is due has been laid out and painted."""
        await self.settle()
        await self.pilot.pause()
        await self.pilot.pause()

    async def svg(self):
        """The same screen gives the same text."""
        await self.still()
        (width, height), theme = self.app.size, self.app.colours
        console = Console(width=width, height=height, file=io.StringIO(), record=True, color_system="truecolor")
        console.print(self.app.screen._compositor.render_update(full=True, simplify=True))
        ground, ink = ((22, 24, 27), (217, 222, 230)) if theme.dark else ((252, 252, 250), (34, 39, 46))
        hues = [(0, 0, 0), (224, 108, 117), (152, 195, 121), (229, 192, 123), (97, 175, 239), (198, 120, 221)]
        terminal = TerminalTheme(ground, ink, [*hues, (86, 182, 194), ink], [(110, 118, 129)] * 8)
        svg = console.export_svg(title="Sluice", theme=terminal, unique_id="s")
        svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # It would fetch a font from another host.
        svg = svg.replace("font-family: Fira Code,", "font-family: DejaVu Sans Mono, Menlo,")
        svg = svg.replace("font-size: 20px", "font-size: 20.26px")  # At which these fonts fill a cell exactly.
        svg = re.sub(r'<defs>.*?</defs>| clip-path="[^"]*"', "", svg, flags=re.DOTALL)
        svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
        return "".join(f"{line.strip()}\n" for line in svg.splitlines() if line.strip())


@contextlib.asynccontextmanager
async def on_screen(chat, prompt="", size=(80, 24), greeted=True):
    """Without `greeted`, there is no first-run set-up or warming up."""
    app = Sluice(chat, prompt)
    if not greeted:
        app._start = lambda: None
    async with app.run_test(size=size) as pilot:
        screen = Screen(app, pilot)
        await screen.settle()
        yield screen
    app.main.composer.save()
    if app.fault:
        raise app.fault
