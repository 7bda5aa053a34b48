"""The settings in force. They change when Sluice or the user edits config.toml."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sluice.core.errors import UsageError
from sluice.core.protocol import Notify
from sluice.core.settings import Settings, load_settings


class Config:
    def __init__(self, path: Path, on_load: Callable[[Settings], None], notify: Notify) -> None:
        """`on_load` is given new settings before they come into force, and may refuse them with `UsageError`."""
        self.settings = Settings()
        self._path = path
        self._on_load = on_load
        self._notify = notify
        self._stamp: object = None

    def reload(self) -> None:
        self._stamp = self._stamp_now()
        settings = load_settings(self._path)
        self._on_load(settings)
        self.settings = settings

    def save(self, keys: Sequence[str], value: object) -> None:
        """Change one value, or remove it with None."""
        from sluice.core.settings_file import save_setting

        save_setting(self._path, keys, value)
        self.reload()

    def refresh(self) -> None:
        """Reload if the file has changed since it was read. A file that is broken now is announced."""
        if self._stamp != self._stamp_now():
            try:
                self.reload()
            except UsageError as error:
                self._notify(f"{error} The earlier settings still hold.", assertive=True)

    def _stamp_now(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return "missing"
        return status.st_mtime_ns, status.st_size, status.st_ino
