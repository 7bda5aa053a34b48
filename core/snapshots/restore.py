"""Carrying out a plan: all of it, or none."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from sluice.core.entries import FileVersion
from sluice.core.errors import UsageError
from sluice.core.patterns.tables import listed
from sluice.core.snapshots.attributes import set_attributes
from sluice.core.snapshots.copies import Copies, NoCopy
from sluice.core.snapshots.git_state import INDEX
from sluice.core.snapshots.ignores import Ignores
from sluice.core.snapshots.merge import is_binary
from sluice.core.snapshots.plan import Restore, leads_through_folders
from sluice.core.snapshots.store import Snapshots
from sluice.core.snapshots.tree import COMPILED

LONG_AGO = 315_619_200  # In 1980, before which a zip file has no dates.


def apply(snapshots: Snapshots, restores: Sequence[Restore], tag: str = "") -> None:
    """Raises `UsageError`, and then no file has changed. `tag` goes into the names of spare files."""
    with snapshots.copies() as copies:
        current = snapshots.take((restore.path for restore in restores), whole=False).named
        planned = {restore.path: restore for restore in restores}
        for path, now, then in restores:
            if then and not leads_through_folders(snapshots.workspace, path, planned):
                raise UsageError(f"The way to {path} now leads through a link or a file, so nothing was restored.")
            if current[path] != now and path != INDEX:
                raise UsageError(f"{path} changed just now, so nothing was restored. Ask again.")
        try:
            _Swap(Path(snapshots.workspace), restores, tag).run(copies)
        except OSError as error:
            raise UsageError(f"Nothing was restored: {error.strerror} ({error.filename or 'a file'}).") from error
        except NoCopy as problem:
            raise UsageError(f"Nothing was restored, for want of one file. {problem}") from problem


def remove_spares(workspace: Path, paths: Iterable[str], tag: str) -> None:
    """Those that `apply` left when Sluice was killed."""
    folders = {folder for path in paths for folder in Path(path).parents}
    _remove([spare for folder in folders for spare in (workspace / folder).glob(f".sluice-{tag}*")])


def _remove(spares: Iterable[Path]) -> None:
    for spare in spares:
        with contextlib.suppress(OSError):
            shutil.rmtree(spare) if spare.is_dir() and not spare.is_symlink() else spare.unlink()


def _is_folder(version: FileVersion | None) -> bool:
    return bool(version and version.is_folder)


def _is_project(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in listed("workspace", "project"))


class _Swap:
    """Writes every new file under a spare name first. The rest is renaming, which can be reversed on a full disk."""

    def __init__(self, workspace: Path, restores: Sequence[Restore], tag: str) -> None:
        self._tag = tag
        self._ignores = Ignores(str(workspace))
        self._restores = {workspace / restore.path: restore for restore in sorted(restores, key=lambda each: each.path)}
        self._present = {restore.now.digest for restore in restores if restore.now}
        self._is_project = cache(_is_project)
        self._spares: list[Path] = []
        self._modes: dict[Path, int] = {}  # That folders get at the end. Until then they are kept writable.
        self._rollback = contextlib.ExitStack()

    def run(self, copies: Copies) -> None:
        try:
            with self._rollback:
                self._open_folders()
                drafts = {
                    path: self._draft(path, then, copies)
                    for path, (_, _, then) in self._restores.items()
                    if then and not then.is_folder
                }
                for path, (_, now, then) in reversed(self._restores.items()):
                    if now and not (now.is_folder and _is_folder(then)):
                        if now.is_folder and not listed("workspace", "caches").issuperset(os.listdir(path)):
                            raise OSError(errno.ENOTEMPTY, "a folder has new files in it", str(path))
                        self._clear(path, is_replaced=not now.is_folder and path in drafts)
                for path, (_, _, then) in self._restores.items():
                    if then and then.is_folder:
                        self._make_folder(path)
                        self._modes[path] = then.mode
                    elif then:
                        self._make_folder(path.parent)
                        self._rename(drafts[path], path)
                self._rollback.pop_all()
        finally:
            _remove(self._spares)
        for folder, mode in sorted(self._modes.items(), reverse=True):
            with contextlib.suppress(OSError):
                folder.chmod(stat.S_IMODE(mode))

    def _open_folders(self) -> None:
        for folder in sorted({each for path in self._restores for each in (path.parent, path)}):
            is_folder = os.path.isdir(folder) and os.path.realpath(folder) == str(folder)
            if is_folder and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                mode = folder.stat().st_mode
                folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
                self._rollback.callback(folder.chmod, stat.S_IMODE(mode))
                if folder not in self._restores:
                    self._modes[folder] = mode

    def _spare(self, path: Path) -> Path:
        """A new name in the nearest folder above the path that is there now, and stays."""
        folder = next(each for each in path.parents if self._stays(each))
        self._spares.append(folder / f".sluice-{self._tag}{os.urandom(4).hex()}")
        return self._spares[-1]

    def _stays(self, folder: Path) -> bool:
        if restore := self._restores.get(folder):
            return _is_folder(restore.now) and _is_folder(restore.then)
        return folder.is_dir() and os.path.realpath(folder) == str(folder) and os.access(folder, os.W_OK)

    def _draft(self, path: Path, version: FileVersion, copies: Copies) -> Path:
        draft, data = self._spare(path), copies.get(version.digest)
        if stat.S_ISLNK(version.mode):
            draft.symlink_to(os.fsdecode(data))
            return draft
        draft.touch(0o600, exist_ok=False)
        draft.write_bytes(data)
        name, now, _ = self._restores[path]
        if now and stat.S_ISREG(now.mode):
            with contextlib.suppress(OSError):  # For the tags and access lists of the file that it replaces.
                shutil.copystat(path, draft)
                os.utime(draft)
        is_put_back = not now or version.digest in self._present
        if is_put_back:
            set_attributes(draft, copies.attributes(name, version.digest))
        # A source must look new, so that it is built again.
        is_source = not is_binary(data) and any(map(self._is_project, path.parents)) and not self._ignores.hides(name)
        if data.startswith(COMPILED) and self._ignores.hides(name):
            os.utime(draft, (LONG_AGO, LONG_AGO))  # Or `make` would take it to be newer than its sources.
        elif is_put_back and not is_source and (modified := copies.modified_ns(name, version.digest)) is not None:
            os.utime(draft, ns=(modified, modified))
        with contextlib.suppress(OSError):  # Only root can give a file away, and only root needs to.
            owner = (path if path.exists() else draft.parent).stat()
            os.chown(draft, owner.st_uid, owner.st_gid)
        draft.chmod(stat.S_IMODE(version.mode))
        return draft

    def _clear(self, path: Path, *, is_replaced: bool) -> None:
        """A file that is replaced keeps its name until then, so that it is never missing if Sluice is killed."""
        spare = self._spare(path)
        with contextlib.suppress(OSError):  # Not every file system has hard links.
            if is_replaced:
                os.link(path, spare, follow_symlinks=False)
                self._rollback.callback(spare.rename, path)
                return
        self._rename(path, spare)

    def _rename(self, old: Path, new: Path) -> None:
        old.rename(new)
        self._rollback.callback(new.rename, old)

    def _make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir()
            self._rollback.callback(folder.rmdir)
