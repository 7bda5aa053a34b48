"""Where instructions, skills and commands are looked for."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from sluice.core.patterns.paths import real, within


class LeftOut(NamedTuple):
    """A file that was found but is not in force."""

    path: Path
    reason: str
    is_problem: bool = True  # False if it only gives way to another file, or waits for trust.


class Sources(Struct, frozen=True):
    workspace: Path
    config: Path  # Sluice's own config folder.
    credentials: tuple[str, ...]  # The user's patterns for credential files.
    is_trusted: Callable[[], bool]

    @property
    def top(self) -> Path:
        """The top of the workspace's repository, or else the workspace.

        A project's files can import whatever is below it, so a home folder that is kept in git does not count.
        """
        home, folder = real(os.path.expanduser("~")), str(self.workspace)
        while not within(home, folder):
            if os.path.lexists(f"{folder}/.git"):
                return Path(folder)
            folder = os.path.dirname(folder)
        return self.workspace

    @property
    def folders(self) -> list[Path]:
        """From the top down to the workspace."""
        return folders_between(self.top, self.workspace)

    def label(self, path: Path) -> str:
        """A short name by which both the user and the model can find the file."""
        if path.is_relative_to(self.top):
            return os.path.relpath(path, self.workspace)
        return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def folders_between(top: Path, bottom: Path) -> list[Path]:
    """From the one down to the other, both included."""
    return [folder for folder in (*reversed(bottom.parents), bottom) if folder.is_relative_to(top)]
