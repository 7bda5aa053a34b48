"""libcurl's transfers on the event loop.

pycurl's `AsyncCurlMulti` can leave a socket alone only by pausing its transfer, which costs more than reading it.
"""

import asyncio
from collections.abc import Callable

import pycurl

_READING, _WRITING = (pycurl.POLL_IN, pycurl.POLL_INOUT), (pycurl.POLL_OUT, pycurl.POLL_INOUT)


class Transfers:
    """Watches the sockets and keeps the timer that libcurl asks for."""

    def __init__(self) -> None:
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._on_socket)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._on_timer)
        self._running: dict[pycurl.Curl, tuple[asyncio.Future[None], Callable[[], None]]] = {}
        self._wanted: dict[int, int] = {}  # By socket: what libcurl waits for.
        self._ignored: set[int] = set()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, curl: pycurl.Curl, on_progress: Callable[[], None]) -> asyncio.Future[None]:
        """The transfer's end, which may be a `pycurl.error`. `on_progress` is called whenever libcurl has worked."""
        self._loop = asyncio.get_running_loop()
        self._multi.add_handle(curl)
        ended: asyncio.Future[None] = self._loop.create_future()
        self._running[curl] = ended, on_progress
        self.drive()  # Now, so that the request leaves before whatever else is waiting for the loop.
        for socket in [socket for socket, wanted in self._wanted.items() if wanted == pycurl.POLL_OUT]:
            self.drive(socket)  # If the server is on this machine, the connection is made already.
        return ended

    def remove(self, curl: pycurl.Curl) -> None:
        """Cancels the transfer, unless it has ended."""
        if curl in self._running:
            self._taken_out(curl).cancel()

    def _taken_out(self, curl: pycurl.Curl) -> asyncio.Future[None]:
        self._multi.remove_handle(curl)
        return self._running.pop(curl)[0]

    def close(self) -> None:
        for curl in list(self._running):
            self.remove(curl)
        self._multi.close()
        for socket in list(self._wanted):
            self._on_socket(pycurl.POLL_REMOVE, socket)
        self._on_timer(-1)

    def ignore(self, socket: int) -> None:
        """Until `watch`, only `drive` reads it."""
        if socket in self._wanted and socket not in self._ignored:
            self._ignored.add(socket)
            self._loop.remove_reader(socket)

    def watch(self, socket: int) -> None:
        if socket in self._ignored:
            self._on_socket(self._wanted[socket], socket)

    def drive(self, socket: int = pycurl.SOCKET_TIMEOUT, ready_for: int = 0) -> None:
        """Lets libcurl work on a socket, or on what its timer was set for."""
        try:
            self._multi.socket_action(socket, ready_for)
            _, succeeded, failed = self._multi.info_read()
        except pycurl.error as error:
            succeeded, failed = [], [(curl, pycurl.E_RECV_ERROR, str(error)) for curl in self._running]
        for _, on_progress in self._running.values():
            on_progress()
        for curl in succeeded:
            self._taken_out(curl).set_result(None)
        for curl, *reason in failed:
            self._taken_out(curl).set_exception(pycurl.error(*reason))

    def _on_socket(self, wanted: int, socket: int, *_: object) -> None:
        self._ignored.discard(socket)
        before = self._wanted.pop(socket, pycurl.POLL_NONE)
        if wanted != pycurl.POLL_REMOVE:
            self._wanted[socket] = wanted
        if wanted in _READING:
            self._loop.add_reader(socket, self.drive, socket, pycurl.CSELECT_IN)
        elif before in _READING:
            self._loop.remove_reader(socket)
        if wanted in _WRITING:
            self._loop.add_writer(socket, self.drive, socket, pycurl.CSELECT_OUT)
        elif before in _WRITING:
            self._loop.remove_writer(socket)

    def _on_timer(self, milliseconds: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(milliseconds / 1000, self.drive) if milliseconds >= 0 else None
