"""A workspace's AGENTS.md."""

from collections.abc import Sequence
from pathlib import Path

from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.core.patterns.paths import loadable

MAX_BYTES = 4 * 2**20


def read_agents_md(workspace: Path, credentials: Sequence[str]) -> str:
    """Empty if there is none. Raises `UsageError`."""
    if not (path := workspace / "AGENTS.md").is_file():
        return ""
    if not loadable(path, workspace, credentials):
        raise UsageError("It leads out of the workspace, or to a credential.")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"It is larger than {MAX_BYTES // 2**20} MiB.")
    return read_text(path).strip()
