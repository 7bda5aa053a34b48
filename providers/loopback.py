"""Connections to servers on this machine, where an idle one may hold a thread that another request needs."""

import asyncio
import contextlib
from collections.abc import Iterator
from urllib.parse import urlsplit

from sluice.providers.transfers import Transfers

IDLE_SECONDS = 0.5  # Enough for most calls between two requests.


class Loopback:
    """Each request has its own `Transfers`. One is kept for the next, briefly, and only while no other is in use."""

    def __init__(self) -> None:
        self._in_use: set[Transfers] = set()
        self._idle: tuple[str, Transfers, asyncio.TimerHandle] | None = None

    @contextlib.contextmanager
    def lend(self, url: str) -> Iterator[Transfers]:
        server = urlsplit(url).netloc
        if self._idle and self._idle[0] == server:
            (_, transfers, timer), self._idle = self._idle, None
            timer.cancel()
        else:
            self._drop_idle()
            transfers = Transfers()
        self._in_use.add(transfers)
        try:
            yield transfers
        finally:
            if transfers in self._in_use:  # Else it has been closed.
                self._in_use.remove(transfers)
                if self._in_use:
                    transfers.close()
                else:
                    self._idle = server, transfers, asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop_idle)

    def _drop_idle(self) -> None:
        if self._idle:
            (_, transfers, timer), self._idle = self._idle, None
            timer.cancel()
            transfers.close()

    def close(self) -> None:
        self._drop_idle()
        while self._in_use:
            self._in_use.pop().close()
