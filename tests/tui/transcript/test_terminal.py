"""Rows that are written past Textual's compositor, as a terminal shows them."""

import re
from functools import partial

from support.server import Say
from support.terminal import Terminal

LINES = [f"Line {n} {'日本' if n % 3 else '**bold**'}" for n in range(120)]


def is_scrolled_to(terminal, last):
    numbers = [int(number) for number in re.findall(r"(?m)^[▌ ]*Line (\d+)", terminal.text)]
    in_order = numbers and numbers == list(range(numbers[0], last + 1))
    return in_order and "auto-accept OFF" in terminal.text.split("\n")[-1]


def test_streaming_and_the_wheel_scroll_only_the_transcript(configure, server):
    server.script(Say("\n\n".join([*LINES, "The end \x1b]52;c;eA==\x07\x1b[2J."]), piece=24, pause=0.01))
    with Terminal(columns=60, rows=16) as terminal:
        terminal.expect("auto-accept OFF")
        terminal.submit("Count")
        terminal.expect("The end .")
        terminal.expect("No files changed")
        assert b"\x1b]52" not in terminal.raw
        for keys, last in ("", 119), ("\x1b[<64;5;5M" * 2, 118), ("\x1b[<65;5;5M" * 2, 119):
            terminal.type(keys)
            terminal.expect("more below", gone=last == 119)
            terminal.until(partial(is_scrolled_to, terminal, last))
        assert b"\x1bM" in terminal.raw and b"\x1bD" in terminal.raw
