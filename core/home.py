"""Where Sluice keeps its own files."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple, Self

import platformdirs


class Home(NamedTuple):
    config: Path
    data: Path
    cache: Path

    @classmethod
    def find(cls) -> Self:
        if root := os.environ.get("SLUICE_HOME"):
            return cls.under(Path(root).expanduser().resolve())
        folders = platformdirs.PlatformDirs("sluice", appauthor=False)
        return cls(folders.user_config_path, folders.user_data_path, folders.user_cache_path)

    @classmethod
    def under(cls, root: Path | str) -> Self:
        root = Path(root)
        return cls(root, root / "data", root / "cache")

    @property
    def settings_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def copy_file(self) -> Path:
        """The last text that was copied, where the clipboard may not have taken it."""
        return self.cache / "copy.txt"

    @property
    def crashes(self) -> Path:
        return self.data / "crashes"

    @property
    def heartbeats(self) -> Path:
        """Holds a file for each conversation that has something running in work mode's sandbox."""
        return self.data / "heartbeats"

    def sandbox_of(self, workspace: Path) -> Path:
        """The folder that holds the sandbox's /tmp and caches."""
        return self.cache / "sandbox" / self.of_workspace(workspace).name

    def of_workspace(self, workspace: Path) -> Path:
        """The folder for what belongs to a workspace but must not be in it."""
        return self.data / "workspaces" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
