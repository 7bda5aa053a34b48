"""What a deleted conversation may have left outside the database and the snapshots."""

import contextlib
import os
import shutil
from pathlib import Path

from sluice.core.home import Home
from sluice.core.store.store import Store

_TO_CLEAR = "to clear"


def clear_logs(home: Home, since: float) -> None:
    """Crash reports and servers' logs may quote a conversation, if they were written after it began."""
    for path in (*home.crashes.glob("*"), *home.cache.glob("*/*.log")):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime >= int(since):  # Some file systems keep whole seconds.
                os.truncate(path, 0) if path.suffix == ".log" else path.unlink()  # A server may have its log open.


def mark_sandbox(home: Home, workspace: Path) -> None:
    with contextlib.suppress(OSError):  # Most often there is none.
        (home.sandbox_of(workspace) / _TO_CLEAR).touch()


def is_sandbox_due(store: Store, home: Home, workspace: Path) -> bool:
    """Its /tmp and caches are shared by the workspace's conversations, so they stay while one of them is open."""
    is_marked = (home.sandbox_of(workspace) / _TO_CLEAR).exists()
    return is_marked and not any(store.is_open(header.id) for header in store.headers(workspace))


def clear_sandbox(home: Home, workspace: Path) -> None:
    for parent, folders, _ in os.walk(home.sandbox_of(workspace)):
        for folder in (Path(parent, name) for name in folders):
            with contextlib.suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)  # Go, for one, makes its cache read-only.
    shutil.rmtree(home.sandbox_of(workspace), ignore_errors=True)
