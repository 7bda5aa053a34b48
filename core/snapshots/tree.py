"""A walk of the workspace that sorts its files into those that snapshots hold and those that they leave out."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from sluice.core.patterns.paths import built_in
from sluice.core.patterns.tables import listed
from sluice.core.snapshots.ignores import Ignores
from sluice.core.stamps import STAMPED, settled_stamp, stamp_of
from sluice.providers import lazy

MAX_FILES = 100_000
MAX_BYTES = 2 * 2**30
MAX_FILE_BYTES = 64 * 2**20
# What git ignores is held only if it is small.
MAX_IGNORED_FILE_BYTES = 8 * 2**20
MAX_IGNORED_FOLDER_BYTES = 64 * 2**20
MAX_IGNORED_FOLDER_FILES = 2000
_DRAFT = lazy.regex(r"(?:\A|/)\.sluice-(?:\d+-)?[0-9a-f]{8,16}\Z")  # Of an edit or an undo that is under way.
# How programs, libraries and object files start: ELF, an archive, WebAssembly, a Java class and Mach-O.
COMPILED = b"\x7fELF", b"!<arch>\n", b"\0asm", b"\xca\xfe\xba\xbe", b"\xcf\xfa\xed\xfe"


class TooLarge(Exception):
    """The message says which limit the workspace is past."""


class Kind(Enum):
    HELD = auto()
    PROTECTED = auto()  # Held too. It runs by itself, or steers later conversations.
    GIT_STATE = auto()  # Held too: the branches, index and stash of the workspace's own repository.
    BUILD = auto()  # What a build can remake.
    DEPENDENCIES = auto()
    REPOSITORY = auto()  # A `.git`.
    PRIVATE = auto()  # Credentials, and Sluice's own files.
    LEFT_OUT = auto()  # Too large, unreadable, or neither a file, a folder nor a link.


HELD_KINDS = Kind.HELD, Kind.PROTECTED, Kind.GIT_STATE


@dataclass(slots=True, eq=False)
class Node:
    """A file, folder or link."""

    kind: Kind
    stamp: int
    mode: int
    size: int
    inode: int
    links: int
    modified_ns: int
    digest: str = ""  # Of its copy, once there is one.

    @property
    def is_hard_linked(self) -> bool:
        return self.links > 1 and stat.S_ISREG(self.mode)


class Listing(NamedTuple):
    """One folder. While nothing in it changes, each walk hands on the same object."""

    stamp: int
    stamps: list[int]  # Of the nodes.
    nodes: dict[str, Node]  # By name.
    folders: list[str]  # The paths of those that are walked too.
    held_bytes: int
    notable: list[str]  # The names of all but ordinary files and folders.


Tree = dict[str, Listing]  # By the folder's path in the workspace: "" for the top, and otherwise with a last slash.


def is_git_state(path: str) -> bool:
    """Whether a path in the workspace is, or leads to, a file that says where its repository stands."""
    inner = path.removeprefix(".git/") + "/"
    states = listed("workspace", "git_state") | listed("workspace", "git_progress")
    return path.startswith(".git/") and any(inner.startswith(f"{each}/") or each.startswith(inner) for each in states)


def git_may_have_changed(workspace: str, since: Tree) -> bool:
    """Whether its branches, index or stash may differ from that walk's. Only `.git` is looked at."""
    old = {folder: listing for folder, listing in since.items() if folder.startswith(".git/")}
    return bool(old) and any(differences(old, Walk(workspace, old, lambda _: False).tree(limited=False, start=".git/")))


def nodes_of(tree: Tree) -> Iterator[tuple[str, Node]]:
    return ((folder + name, node) for folder, listing in tree.items() for name, node in listing.nodes.items())


def notable_nodes(tree: Tree) -> Iterator[tuple[str, Node]]:
    return ((folder + name, listing.nodes[name]) for folder, listing in tree.items() for name in listing.notable)


def differences(old: Tree, new: Tree) -> Iterator[tuple[str, Node | None, Node | None]]:
    """Each path whose node was made anew or is gone, with its old node and its new one."""
    for folder in old.keys() | new.keys():
        if old.get(folder) is not new.get(folder):
            before, after = (tree[folder].nodes if folder in tree else {} for tree in (old, new))
            for name in {name for name, _ in before.items() ^ after.items()}:
                yield folder + name, before.get(name), after.get(name)


class Walk:
    """One walk. It looks closely only at what has changed since the previous one."""

    def __init__(self, workspace: str, previous: Tree, is_private: Callable[[str], bool]) -> None:
        self._top = os.path.join(workspace, "")
        self._previous = previous
        self._is_private = is_private
        self._ignores = Ignores(workspace)
        self._started_ns = time.time_ns()

    def tree(self, *, limited: bool, start: str = "") -> Tree:
        """From the folder `start` down. Raises `TooLarge` if it is `limited`."""
        tree: Tree = {}
        pending, files, held_bytes = [start], 0, 0
        while pending:
            folder = pending.pop()
            try:
                tree[folder] = listing = self._listing(folder, MAX_FILES - files if limited else None)
            except (FileNotFoundError, NotADirectoryError, PermissionError):  # It changed just now.
                continue
            pending += listing.folders
            files += len(listing.nodes)
            held_bytes += listing.held_bytes
            if limited and held_bytes > MAX_BYTES:
                raise TooLarge(f"it holds more than {MAX_BYTES // 2**30} GiB")
        return tree

    def _listing(self, folder: str, max_files: int | None) -> Listing:
        old = self._previous.get(folder)
        handle = os.open(self._top + folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            own = os.fstat(handle)
            same_names = old if old and old.stamp == stamp_of(own) else None
            names = list(same_names.nodes) if same_names else os.listdir(handle)
            if max_files is not None and len(names) > max_files:
                raise TooLarge(f"it has more than {MAX_FILES:,} files")
            if folder.startswith(".git/") and not same_names:
                names = [name for name in names if is_git_state(folder + name)]
            known = old.nodes if old else {}
            stamps = _stamps(names, handle) if old else []
            if same_names and same_names.stamps == stamps:
                return same_names
            nodes = {}
            for name, stamp in zip_longest(names, stamps):
                if (node := known.get(name)) and node.stamp == stamp:
                    nodes[name] = node
                else:
                    with contextlib.suppress(FileNotFoundError):
                        nodes[name] = self._node(folder, name, os.lstat(name, dir_fd=handle), node)
            return self._new_listing(folder, own, nodes)
        finally:
            os.close(handle)

    def _node(self, folder: str, name: str, status: os.stat_result, known: Node | None) -> Node:
        if known and known.stamp == stamp_of(status):
            return known
        # A folder keeps its kind, or a command could take it out of the snapshots by editing .gitignore.
        stays = known and known.kind in HELD_KINDS and known.mode == status.st_mode and stat.S_ISDIR(known.mode)
        kind = known.kind if known and stays else self._kind(folder, name, status)
        stamp = settled_stamp(status, self._started_ns) if kind in HELD_KINDS else stamp_of(status)
        return Node(kind, stamp, status.st_mode, status.st_size, status.st_ino, status.st_nlink, status.st_mtime_ns)

    def _new_listing(self, folder: str, own: os.stat_result, nodes: dict[str, Node]) -> Listing:
        held = {name: node for name, node in nodes.items() if node.kind in HELD_KINDS or folder + name == ".git"}
        return Listing(
            settled_stamp(own, self._started_ns),
            [node.stamp for node in nodes.values()],
            nodes,
            [f"{folder}{name}/" for name, node in held.items() if stat.S_ISDIR(node.mode)],
            sum(node.size for node in held.values()),
            [name for name, node in nodes.items() if node.kind is not Kind.HELD or node.is_hard_linked],
        )

    def _kind(self, folder: str, name: str, status: os.stat_result) -> Kind:
        relative, is_folder = folder + name, stat.S_ISDIR(status.st_mode)
        path = self._top + relative
        judged = f"{path}/_" if is_folder else path  # A folder is judged as a file in it would be.
        if folder.startswith(".git/"):
            return Kind.GIT_STATE if status.st_size <= MAX_FILE_BYTES else Kind.LEFT_OUT
        if name.lower() == ".git":
            return Kind.REPOSITORY
        if not stat.S_ISLNK(status.st_mode):
            if self._is_private(judged):
                return Kind.PRIVATE
            if kind := self.folder_kind(relative, name) if is_folder else self._file_kind(relative, status):
                return kind
        return Kind.PROTECTED if is_protected(judged) else Kind.HELD

    def _file_kind(self, relative: str, status: os.stat_result) -> Kind | None:
        is_large = status.st_size > MAX_IGNORED_FILE_BYTES
        if _DRAFT.search(relative) or (status.st_dev, status.st_ino) in _own_output():
            return Kind.BUILD
        if not (stat.S_ISREG(status.st_mode) and os.access(self._top + relative, os.R_OK)):
            return Kind.LEFT_OUT
        if is_large and self._ignores.match(relative):
            return Kind.BUILD if status.st_nlink == 1 and _is_compiled(self._top + relative) else Kind.LEFT_OUT
        return Kind.LEFT_OUT if status.st_size > MAX_FILE_BYTES else None

    def folder_kind(self, relative: str, name: str) -> Kind | None:
        path = self._top + relative
        if name in listed("workspace", "caches"):
            return Kind.BUILD
        if name in listed("workspace", "dependencies") or os.path.exists(f"{path}/pyvenv.cfg"):
            return Kind.DEPENDENCIES
        is_ignored = self._ignores.match(f"{relative}/")
        is_build = name in listed("workspace", "build") and (is_ignored or os.path.exists(f"{path}/CACHEDIR.TAG"))
        if is_build and not self._ignores.has_tracked_files(relative):
            return Kind.BUILD
        return Kind.LEFT_OUT if not os.access(path, os.R_OK | os.X_OK) or (is_ignored and not _is_small(path)) else None


def _stamps(names: list[str], folder_handle: int) -> list[int]:
    """None at all if one of the files has just gone."""
    try:  # Nearly all of a snapshot's time is spent on this line.
        return [hash(STAMPED(os.lstat(name, dir_fd=folder_handle))) for name in names]
    except FileNotFoundError:
        return []


def is_protected(path: str) -> bool:
    """Whether the file runs by itself, or steers later conversations."""
    return built_in("startup").match(path) or built_in("configuration").match(path)


@cache
def _own_output() -> set[tuple[int, int]]:
    """The devices and inodes of what Sluice prints to. `sluice run > log` changes the log while commands run."""
    with contextlib.suppress(OSError):
        return {(status.st_dev, status.st_ino) for status in map(os.fstat, (1, 2))}
    return set()


def _is_compiled(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(8).startswith(COMPILED)
    return False


def _is_small(folder: str) -> bool:
    files = size = 0
    for parent, folders, names in os.walk(folder):
        if (files := files + len(folders) + len(names)) > MAX_IGNORED_FOLDER_FILES:
            return False
        with contextlib.suppress(OSError):
            size += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)
    return size <= MAX_IGNORED_FOLDER_BYTES
