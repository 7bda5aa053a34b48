"""The files that a call seems to have made, but that may be the only copy of something that was there before it."""

import contextlib
import os
from collections.abc import Sequence

from sluice.core.entries import FileChange
from sluice.core.snapshots.store import Snapshot
from sluice.core.snapshots.tree import Kind, is_git_state, nodes_of, notable_nodes

CLOCK_LAG_NS = 50_000_000  # A file's times may be this far behind the clock.


def of_unknown_origin(workspace: str, changes: Sequence[FileChange], before: Snapshot, *, confined: bool) -> set[str]:
    """Those that are older than the call, and all that it made if it removed something that no snapshot holds."""
    new = {each.path: each.after for each in changes if each.after and not each.before and not is_git_state(each.path)}
    moved_along = {os.path.basename(path) for path, version in new.items() if version.stamp}
    removed = [each.path for each in changes if each.before and each.before.stamp and not each.after]
    # A checkout may remove a credential file that git has.
    precious = [Kind.LEFT_OUT] if any(is_git_state(each.path) for each in changes) else [Kind.LEFT_OUT, Kind.PRIVATE]
    kinds = {path: node.kind for path, node in notable_nodes(before.tree)} if removed else {}
    lost = (path for path in removed if kinds.get(path) in precious)
    has_lost = any(os.path.basename(path) not in moved_along for path in lost)

    def is_older(path: str) -> bool:
        """Moving keeps the time of writing. The sandbox can move nothing in, but may unpack files with old times."""
        with contextlib.suppress(OSError):
            status = os.lstat(os.path.join(workspace, path))
            return (status.st_ctime_ns if confined else status.st_mtime_ns) < before.taken_ns - CLOCK_LAG_NS
        return False

    suspects = {path for path, version in new.items() if version.digest and (has_lost or is_older(path))}
    if not suspects:
        return suspects
    held = {node.digest for _, node in nodes_of(before.tree)} | {each.digest for each in before.named.values() if each}
    return {path for path in suspects if new[path].digest not in held}
