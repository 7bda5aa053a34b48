"""Listing servers' catalogs into the cache from a process of its own, as a chat could never unload the SDK again."""

import asyncio
import contextlib
import pickle
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from sluice.core.config import Config
from sluice.core.connections.configured import Server
from sluice.core.connections.connection import Connection
from sluice.core.connections.environment import Environment
from sluice.core.errors import ToolError
from sluice.core.home import Home
from sluice.core.store.store import Store
from sluice.providers.supervisor import supervised


async def check(env: Environment, servers: Sequence[Server], on_done: Callable[[int], None]) -> None:
    """`on_done` is given the index of each server that has been started and stopped. The cache has the outcome."""
    pipe = asyncio.subprocess.PIPE
    command = sys.executable, "-P", "-m", __name__  # -P keeps the workspace's modules off the import path.
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory() as scratch:
        async with supervised(*command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL) as process:
            assert process.stdin and process.stdout
            process.stdin.write(pickle.dumps((env.workspace, env.home, Path(scratch), servers)))
            process.stdin.close()
            async for line in process.stdout:
                on_done(int(line))


def _ignore(*args: object, **options: object) -> None:
    pass


async def _check_one(env: Environment, server: Server, index: int) -> None:
    connection = Connection(env, server, _ignore, _ignore)
    connection.configure(server, "checked")
    with contextlib.suppress(ToolError):
        await connection.connected()
    await connection.close()
    print(index, flush=True)


async def _main(workspace: Path, home: Home, scratch: Path, servers: Sequence[Server]) -> None:
    with contextlib.closing(Store(scratch)) as store:  # Pins are the chat's to keep, so this one is thrown away.
        config = Config(home.settings_file, _ignore, _ignore)
        env = Environment(workspace, home, config, store, lambda: True, False, _ignore, asyncio.create_task, {})
        await asyncio.gather(*(_check_one(env, server, index) for index, server in enumerate(servers)))


if __name__ == "__main__":
    asyncio.run(_main(*pickle.load(sys.stdin.buffer)))
