"""Snapshots of a workspace: what its files held at one moment, and what differs between two such moments."""

import contextlib
import fcntl
import os
import sqlite3
import stat
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from sluice.core.entries import FileChange, FileVersion
from sluice.core.errors import UsageError
from sluice.core.patterns.paths import real, within
from sluice.core.snapshots import tree as trees
from sluice.core.snapshots.attributes import attributes_of
from sluice.core.snapshots.copies import Copies
from sluice.core.snapshots.tree import HELD_KINDS, Kind, Node, TooLarge, Tree, Walk
from sluice.core.stamps import UNSETTLED, stamp_of

MAX_HISTORY_BYTES = 2**30  # Of earlier versions, beside the one copy of the workspace as it is.
COMMIT_FILES = 500  # Another Sluice in the same workspace waits for no more than so many.
FILE_NAME = "snapshots.db"
_TO_PRUNE = "to prune"


class SnapshotError(UsageError):
    """No snapshot can be taken or read."""


class Snapshot(NamedTuple):
    tree: Tree  # Empty if only named files were looked at.
    named: dict[str, FileVersion | None]  # By path: from the top of the workspace, or absolute if outside it.
    taken_ns: int = 0
    lease: object = None  # While anyone holds it, no Sluice drops the copies of files that have changed since.
    seq: int = 0  # The last entry of the conversation's log at the time, if one took it.


class _Lock:
    """A lock on a folder, between processes too, that lasts as long as this object."""

    def __init__(self, folder: Path, operation: int) -> None:
        handle = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, handle)
        fcntl.flock(handle, operation)


class Snapshots:
    """One workspace's. Its methods block, may be called from any thread, and raise `SnapshotError`."""

    def __init__(self, workspace: Path, folder: Path, is_private: Callable[[str], bool]) -> None:
        self.workspace = str(workspace)
        self.tree: Tree = {}  # From the latest walk.
        self._held: Tree = {}  # The latest whose files have all been copied.
        self.folder = folder
        self._file = folder / FILE_NAME
        self._is_private = is_private
        self._lock = threading.RLock()
        self._copies: Copies | None = None
        self._generation = 0
        self._is_closed = False
        is_home = within(real(os.path.expanduser("~")), self.workspace)
        self.too_large = "it takes in your home folder" if is_home else ""  # Why it cannot have whole snapshots.
        self._failure = ""

    @property
    def problem(self) -> str:
        """Why there are no whole snapshots, as far as is known. Empty if there are."""
        return f"The workspace is too large for snapshots: {self.too_large}." if self.too_large else self._failure

    @property
    def is_ready(self) -> bool:
        """Whether the first, slow snapshot is done, or there will be none."""
        return bool(self._held or self.too_large)

    def close(self) -> None:
        """A first snapshot that is under way stops."""
        self._is_closed = True
        with self._lock:
            if self._copies:
                self._copies.close()
                self._copies = None

    @contextlib.contextmanager
    def copies(self) -> Iterator[Copies]:
        with self._lock:
            try:
                self._copies = copies = self._copies or Copies(self._file)
                try:
                    yield copies
                    copies.commit()
                finally:
                    copies.rollback()
            except (OSError, sqlite3.Error) as error:
                self._failure = f"Snapshots cannot be kept in {self._file}: {error}."
                raise SnapshotError(self._failure) from error

    def name(self, path: str) -> str:
        """How a snapshot names an absolute path."""
        return path.removeprefix(os.path.join(self.workspace, ""))

    def survey(self, *, limited: bool = True) -> Tree:
        """Looks at the workspace, and copies nothing. Empty if it is too large."""
        with self._lock:
            if limited and self.too_large:
                return {}
            try:
                self.tree = Walk(self.workspace, self.tree, self._is_private).tree(limited=limited)
            except TooLarge as problem:
                self.too_large = str(problem)
                return {}
            return self.tree

    def take(self, named: Iterable[str] = (), *, whole: bool = True, limited: bool = True) -> Snapshot:
        """`named` files are copied wherever and whatever they are. Past its limits, a workspace is never whole."""
        with self.copies() as copies:
            lease, taken_ns = _Lock(self.folder, fcntl.LOCK_SH), time.time_ns()
            tree = self._take_tree(copies, limited) if whole else {}
            versions = {path: _held_version(tree, path) or self._version(copies, path) for path in named}
            return Snapshot(tree, versions | dict.fromkeys(self._misspelt(versions)), taken_ns, lease)

    def _misspelt(self, paths: Collection[str]) -> Iterator[str]:
        """After a change of letter case, a disk that ignores case finds the file under its old name too."""
        spellings, listing = Counter(map(str.casefold, paths)), cache(os.listdir)
        for path in paths:
            if spellings[path.casefold()] > 1 and not os.path.isabs(path):
                steps = (Path(self.workspace, each) for each in accumulate(path.split("/"), os.path.join))
                with contextlib.suppress(OSError):
                    if not all(step.name in listing(step.parent) for step in steps):
                        yield path

    def _take_tree(self, copies: Copies, limited: bool) -> Tree:
        if self._generation != copies.generation:
            self._held, self._generation = {}, copies.generation
        tree = self.survey(limited=limited)
        for index, (path, _, node) in enumerate(trees.differences(self._held, tree)):
            if self._is_closed:
                raise SnapshotError("Sluice is closing.")
            if node and node.kind in HELD_KINDS and not stat.S_ISDIR(node.mode):
                self._hold(copies, path, node)
            if index % COMMIT_FILES == 0:
                copies.commit()
        copies.commit()
        self._held, self._failure = tree, ""
        return tree

    def _hold(self, copies: Copies, path: str, node: Node) -> None:
        stamp, digest = copies.last_read(path)
        if stamp == node.stamp != UNSETTLED:
            node.digest = digest
        elif (data := contents(absolute := os.path.join(self.workspace, path), node.mode)) is None:
            node.kind = Kind.LEFT_OUT  # It went or changed just now.
        else:
            node.digest = copies.put(data, digest)
            copies.note_attributes(path, node.digest, attributes_of(absolute))
            if (node.stamp, node.digest) != (stamp, digest):
                copies.note_read(path, node.stamp, node.digest, node.modified_ns)

    def _version(self, copies: Copies, path: str) -> FileVersion | None:
        absolute = os.path.join(self.workspace, path)
        try:
            status = os.lstat(absolute)
        except OSError:
            return None
        if real(parent := os.path.dirname(absolute)) != parent:  # It is another file, behind a link.
            return None
        if stat.S_ISDIR(status.st_mode):
            return FileVersion(status.st_mode, stamp=0 if os.access(absolute, os.R_OK | os.X_OK) else 1)
        data = contents(absolute, status.st_mode) if status.st_size <= trees.MAX_FILE_BYTES else None
        if data is None:
            return FileVersion(status.st_mode, stamp=stamp_of(status))
        last = copies.last_read(path)[1]
        if (digest := copies.put(data, last)) != last:
            copies.note_read(path, UNSETTLED, digest, status.st_mtime_ns)
        copies.note_attributes(path, digest, attributes_of(absolute))
        return FileVersion(status.st_mode, digest)

    def claim(self, changes: Iterable[FileChange]) -> None:
        """These are known to be one call's, or an undo's, so a command that runs meanwhile is not blamed for them."""
        if changes := list(changes):
            with contextlib.suppress(SnapshotError), self.copies() as copies:
                copies.claim(changes)

    def without_claimed(self, changes: list[FileChange], since_ns: int) -> list[FileChange]:
        if not changes:
            return changes
        with self.copies() as copies:
            return without(changes, copies.claimed(since_ns))

    def prune(self, wanted: list[str]) -> None:
        """Drops all but the workspace as it is and the `wanted` copies, newest first. With none wanted, drops all."""
        if not self._file.exists():
            return
        with self.copies() as copies:
            try:
                lock = _Lock(self.folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                files = [each for each in copies.files() if wanted and self._stamp(each[0]) == each[1]]
            except BlockingIOError:  # A call is running, and its changes are not in a log yet.
                lock, files = None, copies.files()
                (self.folder / _TO_PRUNE).touch()
            else:
                (self.folder / _TO_PRUNE).unlink(missing_ok=True)
                copies.drop_claims()
            copies.keep_only({digest for _, _, digest in files}, wanted, MAX_HISTORY_BYTES)
            del lock

    def _stamp(self, path: str) -> int | None:
        with contextlib.suppress(OSError):
            return stamp_of(os.lstat(os.path.join(self.workspace, path)))
        return None

    @property
    def is_due_for_pruning(self) -> bool:
        """It is past its limit, or a call was running when it was last pruned."""
        if (self.folder / _TO_PRUNE).exists():
            return True
        held = sum(listing.held_bytes for listing in self.tree.values())
        return (
            bool(self._copies) and self._file.exists() and self._file.stat().st_size > held + 1.25 * MAX_HISTORY_BYTES
        )


def contents(path: str, mode: int) -> bytes | None:
    """Of a regular file, or where a link leads. None for anything else, and if it cannot be read."""
    with contextlib.suppress(OSError):
        if stat.S_ISLNK(mode):
            return os.readlink(os.fsencode(path))
        if stat.S_ISREG(mode):
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read()
    return None


def version_of(node: Node | None) -> FileVersion | None:
    if not node or node.kind is Kind.BUILD:
        return None
    if node.kind in HELD_KINDS:
        return FileVersion(node.mode, node.digest)
    return FileVersion(node.mode, stamp=1 if stat.S_ISDIR(node.mode) else node.stamp or 1)


def _held_version(tree: Tree, path: str) -> FileVersion | None:
    """To read it again could give one snapshot two versions of it."""
    folder, slash, name = path.rpartition("/")
    node = tree[folder + slash].nodes.get(name) if folder + slash in tree else None
    return version_of(node) if node and node.kind in HELD_KINDS else None


def without(changes: Iterable[FileChange], known: Iterable[FileChange]) -> list[FileChange]:
    """What remains of each change after those of its first steps that are `known`, oldest first."""
    by_name = {change.name: change for change in changes}
    for step in known:
        if (own := by_name.get(step.name)) and own.before == step.before:
            by_name[own.name] = FileChange(own.name, step.after, own.after)
    return [change for change in by_name.values() if change.before != change.after]


def changes_between(before: Snapshot, after: Snapshot) -> list[FileChange]:
    """`after` names at least what `before` does. The trees count only if both have one."""
    found = {path: (old, after.named[path]) for path, old in before.named.items()}
    has_git = ".git/" in before.tree and ".git/" in after.tree  # Its state alone would make no repository.
    for path, old, new in trees.differences(before.tree, after.tree) if before.tree and after.tree else ():
        if has_git or not path.startswith(".git/"):
            found[path] = _version_in(before, path, old), _version_in(after, path, new)
    return [FileChange.of(path, old, new) for path, (old, new) in sorted(found.items()) if old != new]


def _version_in(snapshot: Snapshot, path: str, node: Node | None) -> FileVersion | None:
    """A file that walks leave out has a copy if it was named."""
    is_left_out = node and node.kind not in HELD_KINDS and not stat.S_ISDIR(node.mode)
    return snapshot.named[path] if is_left_out and path in snapshot.named else version_of(node)


def changes_from(before: dict[str, FileVersion | None], after: Snapshot) -> list[FileChange]:
    """The same, from the versions of all files."""
    now = {path: version_of(node) for path, node in trees.nodes_of(after.tree)} | after.named
    has_git = before.get(".git") and now.get(".git")
    paths = (path for path in sorted(before.keys() | now.keys()) if has_git or not path.startswith(".git/"))
    return [FileChange.of(path, before.get(path), now.get(path)) for path in paths if before.get(path) != now.get(path)]
