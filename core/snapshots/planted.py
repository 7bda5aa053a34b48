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
from sluice.core.snapshots.plan import Restore
from sluice.core.snapshots.restore import apply
from sluice.core.snapshots.store import Snapshots
from sluice.core.snapshots.tree import is_protected

FOLDER = "set-aside"


def is_planted(workspace: str, change: FileChange) -> bool:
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


def set_aside(snapshots: Snapshots, planted: Sequence[FileChange]) -> Path:
    """They are moved, not removed, as one may be the user's own, saved just then. Returns where to."""
    folder = snapshots.folder / FOLDER / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    for change in planted:
        if os.path.lexists(path := Path(snapshots.workspace, change.path)):
            make_private_folder((folder / change.path).parent)
            path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
            shutil.move(path, folder / change.path)
    apply(snapshots, [Restore(change.path, None, change.before) for change in planted if change.before])
    return folder
