"""The sandbox keeps protected files read-only, but can neither stop a new one nor hold a link. This catches those."""

import os
import shutil
import stat
import time
from collections.abc import Sequence
from pathlib import Path

from sluice.core.entries import FileChange
from sluice.core.files import make_private_folder
from sluice.core.patterns.paths import built_in
from sluice.core.snapshots import pending
from sluice.core.snapshots.checked_out import is_checked_out
from sluice.core.snapshots.git_state import INDEX
from sluice.core.snapshots.plan import Restore
from sluice.core.snapshots.restore import apply
from sluice.core.snapshots.store import Snapshots, changes_from
from sluice.core.snapshots.tree import is_git_state, is_protected
from sluice.core.text import some

FOLDER = "set-aside"


def _is_planted(workspace: str, change: FileChange) -> bool:
    path, before, after = os.path.join(workspace, change.path), change.before, change.after
    if change.path.startswith(".git/"):
        return False
    folder, name = os.path.split(path)
    if name.lower() == ".git" or (name == "HEAD" and os.path.isdir(f"{folder}/objects")):  # A bare repository too.
        return before is None
    is_link = any(version and stat.S_ISLNK(version.mode) for version in (before, after))
    if is_link and (is_protected(f"{path}/_") or built_in("startup").leads_into(path)):
        return True
    # Snapshots do not look into a folder with a stamp, so a protected one counts as a whole.
    if after and after.is_folder:
        return bool(after.stamp and not before and is_protected(f"{path}/_"))
    return is_protected(path) and (is_link or bool(after and not before))


def planted_among(workspace: str, changes: Sequence[FileChange], *, by_sandbox: bool) -> list[FileChange]:
    """`by_sandbox` if git may have run in there too."""
    planted = [change for change in changes if _is_planted(workspace, change)]
    if by_sandbox:
        return planted
    # Otherwise a move of the repository is the user's will, and a checkout brings protected files with it.
    has_moved = any(is_git_state(each.path) and each.path != INDEX for each in changes)
    return [each for each in planted if not is_checked_out(Path(workspace), each.path, has_moved=has_moved)]


def set_aside_after_kill(snapshots: Snapshots, log_id: str, by_ns: int) -> str:
    """What was planted before Sluice was killed, and nothing that has changed since. Raises `SnapshotError`."""
    file = snapshots.folder / pending.FOLDER / log_id
    if not (kept := pending.Pending(file).read()):
        return ""
    changes = changes_from(kept.versions, snapshots.take(kept.named, whole=kept.is_whole, limited=False))
    planted = planted_among(
        snapshots.workspace, snapshots.without_claimed(changes, file.stat().st_mtime_ns), by_sandbox=False
    )
    return set_aside(snapshots, [each for each in planted if _changed_ns(Path(snapshots.workspace, each.path)) < by_ns])


def _changed_ns(path: Path) -> int:
    """By the time that no program can set. For a file that has gone, that of its folder."""
    return path.lstat().st_ctime_ns if os.path.lexists(path) else _changed_ns(path.parent)


def set_aside(snapshots: Snapshots, planted: Sequence[FileChange]) -> str:
    """They are moved, not removed, as one may be the user's own, saved just then. Returns a note, if there are any."""
    if not planted:
        return ""
    folder = snapshots.folder / FOLDER / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    for change in planted:
        if os.path.lexists(path := Path(snapshots.workspace, change.path)):
            make_private_folder((folder / change.path).parent)
            path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
            shutil.move(path, folder / change.path)
    apply(snapshots, [Restore(change.path, None, change.before) for change in planted if change.before])
    return (
        "The sandbox may not make files that run by themselves or steer later conversations, so "
        f"{some([change.path for change in planted])} went to {folder}. Such a file needs the user's approval."
    )
