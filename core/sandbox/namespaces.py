"""The loopback and the list of processes that one conversation's commands share, and nothing else does."""

import contextlib
import json
import os
import subprocess
import threading

from sluice.core.sandbox.programs import program

# The first process of a namespace takes all the others with it when it ends. This one ends when Sluice's pipe closes.
_HOLDER = (
    *("--unshare-user", "--unshare-net", "--unshare-pid", "--as-pid-1", "--cap-drop", "ALL"),
    *("--dev-bind", "/", "/", "--proc", "/proc", "--chdir", "/"),
)


class SharedNamespaces:
    """They confine no files: each command starts a sandbox of its own inside them, from which it cannot get back."""

    def __init__(self) -> None:
        self._holder: subprocess.Popen[bytes] | None = None
        self._first_pid = 0
        self._lock = threading.Lock()

    def prefix(self) -> list[str]:
        """What goes before a program that is to join them. The first call starts them. Raises `OSError`."""
        with self._lock:
            if not self._is_open:
                self._open()
        return [
            program("nsenter"),
            f"--target={self._first_pid}",
            "--user",
            "--net",
            "--pid",
            "--mount",
            "--preserve-credentials",
        ]

    @property
    def _is_open(self) -> bool:
        return self._holder is not None and self._holder.poll() is None

    def _open(self) -> None:
        self.close()
        reader, writer = os.pipe()
        with open(reader, "rb") as info:
            with open(writer, "wb"):
                self._holder = holder = subprocess.Popen(
                    [program("bwrap"), *_HOLDER, "--info-fd", str(writer), "/bin/sh", "-c", "echo; read _"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    env={},
                    pass_fds=[writer],
                    start_new_session=True,
                )
            assert holder.stdout
            if (said := holder.stdout.readline()) != b"\n":
                self.close()
                raise OSError(said.decode(errors="replace").strip() or "bubblewrap ended at once")
            self._first_pid = json.load(info)["child-pid"]

    @property
    def has_processes(self) -> bool:
        """Whether a command has left something running."""
        with contextlib.suppress(OSError):
            if self._is_open:
                inner = f"/proc/{self._first_pid}/root/proc"
                names = os.listdir(inner)
                alive = sum(_is_alive(f"{inner}/{name}") for name in names if name.isdecimal())
                return alive > 1 or os.listdir(inner) != names  # One may have started another just before its end.
        return False

    def close(self) -> None:
        """Ends every process in them."""
        if holder := self._holder:
            self._holder = None
            holder.communicate()


def _is_alive(process: str) -> bool:
    """One that has ended stays listed until it is waited for, which an orphan may never be."""
    with contextlib.suppress(OSError), open(f"{process}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
        return fields[0] != b"Z" or int(fields[17]) > 1  # Its state, and how many threads it has.
    return False
