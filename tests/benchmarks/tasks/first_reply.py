#!/usr/bin/env python3
"""What a real server reads before its first reply, by its own count: first_reply.py BASE_URL

No call is run: each turn is stopped at the end of its first reply.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from sluice.core.api import Home, Runtime
from sluice.core.entries import Logged, Reply
from sluice.providers.messages import Text

KEY_SECONDS = 0.4  # The screen saves its draft this often.
KEYS = 2  # In that time, at 60 words a minute.
MESSAGE = (
    "I am new to this project and have not read any of it yet, so before we start on the real work, please say in one "
    "short sentence how you can help me."
)


async def first_reply(url, profile, message, *, typed=False, files=()):
    with tempfile.TemporaryDirectory() as folder:
        (workspace := Path(folder, "project")).mkdir()
        for name in files:
            (workspace / name).touch()
        home = Home.under(Path(folder))
        home.settings_file.write_text(
            f'model = "own/default"\n[providers.own]\nbase_url = "{url}"\n[models."own/*"]\nprofile = "{profile}"\n'
        )
        async with Runtime(workspace, home) as runtime:
            await runtime.warm_up()
            chat = runtime.new()
            for length in range(1, len(message), KEYS) if typed else ():
                chat.update(draft=message[:length])
                await asyncio.sleep(KEY_SECONDS)
            start, wait = time.monotonic(), None
            async for event in chat.stream(message):
                if isinstance(event, Text):
                    wait = wait or time.monotonic() - start
                elif isinstance(event, Logged) and isinstance(event.entry, Reply):
                    return event.entry.usage, wait or time.monotonic() - start
    sys.exit("The server gave no reply.")


async def main(url):
    for profile in "small", "full":
        usage, _ = await first_reply(url, profile, "hi")
        print(f'"hi" in an empty folder, {profile} profile: {usage.input} tokens')
    for typed in False, True:  # A new file's name keeps the server from reusing an earlier prompt.
        usage, wait = await first_reply(url, "small", MESSAGE, typed=typed, files=[f"{time.time_ns()}.txt"])
        how = "typed" if typed else "sent at once"
        print(f"{how}: {usage.input - usage.cached} of {usage.input} tokens read after Enter, {wait:.1f} s")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
