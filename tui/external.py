"""Handing the terminal to the user's editor or shell."""

import asyncio
import os
import signal
import tempfile
from pathlib import Path

from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.tui.streams import FOREGROUND_POLL_SECONDS, is_in_background


async def stop_job() -> None:
    """Returns after `fg`. A wrapper such as `uv run` must stop too, or the shell would go on waiting for it."""
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    os.killpg(os.getpgrp(), signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)
    while is_in_background():
        await asyncio.sleep(FOREGROUND_POLL_SECONDS)


async def run_editor(text: str) -> str:
    """The caller gives up the terminal meanwhile. Turns go on."""
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    with tempfile.TemporaryDirectory(prefix="sluice-") as folder:
        file = Path(folder, "draft.md")
        file.write_text(text, "utf-8", "replace")
        process = await asyncio.create_subprocess_exec("/bin/sh", "-c", f'trap : INT; {editor} "$1"', "sh", file)
        interrupt = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is the editor's now.
        try:
            status = await process.wait()
        finally:
            signal.signal(signal.SIGINT, interrupt)
            if process.returncode is None:
                process.terminate()
        if status == 127:
            raise UsageError(f"The editor {editor!r} was not found. Set $EDITOR to one that is installed.")
        if status:
            raise UsageError(f"The editor {editor!r} ended with status {status}, so the text is unchanged.")
        edited = read_text(file)
    return edited if text.endswith("\n") else edited.removesuffix("\n")
