"""The real program, as a process or on a pseudo-terminal."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte

from support.clock import PATIENCE

SLUICE = str(Path(sys.executable).with_name("sluice"))
IDLE = "Message ·"  # On the full screen while no turn runs. A turn outlasts the last words of its reply.


def sluice(*args, stdin="", **options):
    """Run to the end, in the test's workspace and with its SLUICE_HOME. The test's own time limit holds."""
    command = [SLUICE, *map(str, args)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, **options)


class Terminal:
    def __init__(self, *args, columns=100, rows=30, env=(), program=SLUICE):
        self.fd, child = os.openpty()
        self._name = os.ttyname(child)
        self.raw = b""
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        self.resize(columns, rows)
        self.process = subprocess.Popen(
            [program, *args],
            **dict.fromkeys(("stdin", "stdout", "stderr"), child),
            env=os.environ | {"TERM": "xterm-256color", **dict(env)},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(child)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.fd)

    def resize(self, columns, rows):
        self._screen.resize(rows, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    @property
    def text(self):
        """Not pyte's `display`, which raises if a read ends when half of a wide character has been written over."""
        rows = (self._screen.buffer[y] for y in range(self._screen.lines))
        return "\n".join("".join(row[x].data for x in range(self._screen.columns)).rstrip() for row in rows)

    def read(self, seconds=0.05):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and select.select([self.fd], [], [], left)[0]:
            try:
                data = os.read(self.fd, 65536)
            except OSError:  # The program has ended.
                return time.sleep(left)
            self.raw += data
            self._stream.feed(data)
        return None

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def _has_unread_keys(self):
        keys = os.open(self._name, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return bool(select.select([keys], [], [], 0)[0])
        finally:
            os.close(keys)

    def submit(self, text):
        self.type(text)
        self.until(lambda: not self._has_unread_keys(), "The keys are not read")  # Two lines in one read are a paste.
        self.read(0.25)  # A quicker Enter is taken as part of a paste.
        self.type("\r")

    def until(self, condition, problem="It never came true", seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"{problem}:\n{self.text}"
            self.read()

    def expect(self, text, seconds=PATIENCE, *, gone=False):
        problem = f"{text!r} is {'still' if gone else 'not'} on the screen"
        self.until(lambda: (text in self.text) != gone, problem, seconds)

    def wait(self):
        self.until(lambda: self.process.poll() is not None, "It still runs")
        self.read()
        return self.process.returncode
