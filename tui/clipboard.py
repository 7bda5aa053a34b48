"""Copying by every route there is, and saying only what is known about the outcome."""

import asyncio
import base64
import os
import shutil
from collections.abc import Callable
from subprocess import DEVNULL, PIPE

from sluice.core.api import Home
from sluice.core.files import absolute_path, write_atomically
from sluice.core.text import count

# Each with the variable that shows that it has a desktop to talk to.
NATIVE = (
    ("HOME", ("pbcopy",)),
    ("WAYLAND_DISPLAY", ("wl-copy",)),
    ("DISPLAY", ("xclip", "-selection", "clipboard")),
    ("DISPLAY", ("xsel", "--clipboard", "--input")),
)
TIMEOUT_SECONDS = 3
OSC_52_BYTES = 700_000  # Encoded, this is just under the 1 MiB at which tmux drops a sequence.


async def _took(command: tuple[str, ...], data: bytes) -> bool:
    if not (program := shutil.which(command[0], path=absolute_path())):
        return False
    process = await asyncio.create_subprocess_exec(program, *command[1:], stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
    try:
        await asyncio.wait_for(process.communicate(data), TIMEOUT_SECONDS)
    except TimeoutError:
        process.kill()
    return await process.wait() == 0


async def copy(text: str, write: Callable[[str], None], home: Home) -> str:
    """`write` sends a control sequence to the terminal."""
    hidden = "The text has a [redacted:…] placeholder in place of a secret. " if "[redacted:" in text else ""
    return hidden + await _copy(text, write, home)


async def _copy(text: str, write: Callable[[str], None], home: Home) -> str:
    data, size = text.encode(errors="replace"), count(len(text), "character")
    if not (os.environ.get("SSH_CONNECTION") or os.environ.get("SSH_TTY")):  # Else the desktop is not the user's.
        for variable, command in NATIVE:
            if os.environ.get(variable) and await _took(command, data):
                return f"Copied {size} to the clipboard."
    if len(data) <= OSC_52_BYTES:
        write(f"\x1b]52;c;{base64.b64encode(data).decode()}\x07")
        said = [f"Offered {size} to the terminal's clipboard, which does not confirm it."]
    else:
        said = [f"{size} are too many for the terminal's clipboard."]
    if os.environ.get("TMUX") and await _took(("tmux", "load-buffer", "-w", "-"), data):
        said.append("It is in tmux's paste buffer.")
    file = home.copy_file
    try:
        await asyncio.to_thread(write_atomically, file, data)
        said.append(f"If pasting fails, use {file}")
    except OSError as error:
        said.append(f"It could not be saved to {file}: {error.strerror}.")
    return " ".join(said)
