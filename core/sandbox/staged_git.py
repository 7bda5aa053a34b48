"""A stand-in for `.git` that a command may write to. Only what can be taken back goes on to the real one.

So a hook, or a test that is chained to `git commit`, can neither lose an object nor plant a hook or a setting.
"""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from sluice.core.patterns.tables import listed
from sluice.core.process.git import GitFailed, ask_git
from sluice.core.process.git_index import merged_index, update_index
from sluice.core.sandbox.bubblewrap import Visibility
from sluice.providers import lazy

REAL = "/run/git"  # Where the sandbox has the real objects. Git LFS looks for its own beside those of an alternate.
_STORES = "objects", "lfs/objects"
_REFLOGS = "logs/HEAD", "logs/refs/heads"
_OBJECT = lazy.regex(
    r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,64}\.(pack|idx))|lfs/objects/([0-9a-f]{2}/){2}[0-9a-f]{64}"
)
_SCRATCH = "COMMIT_EDITMSG", "AUTO_MERGE", "MERGE_RR"


class StagedGit:
    """`hidden` are the paths, from the top of the workspace, that look empty in the sandbox. Raises `OSError`."""

    def __init__(self, workspace: str, folder: Path, hidden: Sequence[str]) -> None:
        self._workspace = workspace
        self._real = Path(workspace, ".git")
        self._folder = folder
        self._original = _read(self._real, *listed("workspace", "git_state"), *_REFLOGS)
        for name in "refs/heads", "refs/tags", "objects/info", "info":
            (folder / name).mkdir(parents=True)
        for name, data in (_read(self._real, "info") | self._original).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        if "index" in self._original:  # Git compares its time with those of the files.
            shutil.copystat(self._real / "index", folder / "index")
        (folder / "objects/info/alternates").write_text(f"{REAL}/objects")
        self.unseen = self._overlook(hidden) if hidden else []  # The tracked files that git is told to leave alone.

    def mounted_in(self, view: Visibility) -> Visibility:
        """The rest of the real `.git` shows through, read-only."""
        staged = {*listed("workspace", "git_state"), *_SCRATCH, "objects", "lfs", "info", "refs", "logs"}
        others = [*os.listdir(self._real), *(f"refs/{name}" for name in os.listdir(self._real / "refs"))]
        paths = [self._real / name for name in others if name not in staged and not name.endswith(".lock")]
        stores = {f"{REAL}/{name}": str(self._real / name) for name in _STORES if (self._real / name).is_dir()}
        return view._replace(
            shown=[
                *view.shown,
                *(str(path) for path in paths if not path.is_symlink() and (path.is_file() or path.is_dir())),
            ],
            stand_ins={**view.stand_ins, **stores},
            writable_stand_ins={**view.writable_stand_ins, str(self._real): str(self._folder)},
        )

    def _overlook(self, hidden: Sequence[str]) -> list[str]:
        """Or `git add -A` would record the hidden files as emptied."""
        patterns = "".join("\n/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") for path in hidden)
        with (self._folder / "info/exclude").open("ab") as exclude:
            exclude.write(os.fsencode(patterns + "\n"))
        return self._mark(self._folder / "index", hidden, "H", "--skip-worktree")

    def _mark(self, index: Path, paths: Sequence[str], tag: str, option: str) -> list[str]:
        """Applies the option to those of the paths that `git ls-files -t` gives this tag, and returns them."""
        try:
            listing = ask_git(self._workspace, "--literal-pathspecs", "ls-files", "-z", "-t", "--", *paths, index=index)
            found = [line[2:] for line in listing.split(b"\0") if line.startswith(f"{tag} ".encode())]
            if found:
                update_index(self._workspace, index, option, "--stdin", given=b"\0".join([*found, b""]))
        except GitFailed as error:
            raise OSError(f"git could not be told which files are hidden ({error.__cause__})") from error
        return list(map(os.fsdecode, found))

    def finish(self, *, keep: bool) -> str:
        """Returns why what git did could not be kept. The real branches and index are then as they were."""
        try:
            if keep:
                self._keep()
        except OSError as error:
            return f"What git did in the repository was not kept: {error}."
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
        return ""

    def _keep(self) -> None:
        state = listed("workspace", "git_state")
        now = _read(self._folder, *state, *_REFLOGS)
        changed = {
            name: now.get(name) for name in now.keys() | self._original.keys() if self._is_kept(name, now, state)
        }
        for name, data in sorted(_read(self._folder, *_STORES).items(), reverse=True):  # A pack before its index.
            if _OBJECT.fullmatch(name) and not (target := self._real / name).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = target.with_name(f"tmp_obj_{os.urandom(6).hex()}")
                draft.write_bytes(data)
                draft.chmod(0o444)
                draft.rename(target)
        self._replace(changed)

    def _is_kept(self, name: str, now: dict[str, bytes], state: frozenset[str]) -> bool:
        old, new = self._original.get(name), now.get(name)
        if name.startswith("logs/") and name not in state:  # No snapshot holds a reflog, so it may only grow.
            return new is not None and new != old and new.startswith(old or b"")
        return new != old and not name.endswith(".lock") and (new is not None or name not in ("HEAD", "index"))

    def _replace(self, changed: dict[str, bytes | None]) -> None:
        """With git's own locks, so that a git that the user runs meanwhile is not disturbed."""
        locks: dict[str, Path] = {}
        try:
            for name, data in changed.items():
                (self._real / name).parent.mkdir(parents=True, exist_ok=True)
                with (lock := self._real / f"{name}.lock").open("xb") as file:
                    locks[name] = lock
                    file.write(data or b"")
            current = _read(self._real, *changed)
            if any(current.get(name) != self._original.get(name) for name in changed.keys() - {"index"}):
                raise OSError("it changed meanwhile")
            if "index" in locks:
                self._settle_index(locks["index"], current.get("index", b""))
            for name, data in changed.items():
                (self._real / name).unlink() if data is None else locks.pop(name).rename(self._real / name)
        finally:
            for lock in locks.values():
                lock.unlink(missing_ok=True)

    def _settle_index(self, new: Path, current: bytes) -> None:
        """`new` holds the command's index, and `current` is the real one, which may have changed meanwhile."""
        written_ns = (self._folder / "index").lstat().st_mtime_ns
        if current != (original := self._original.get("index", b"")):
            try:
                new.write_bytes(merged_index(self._workspace, original, current, new.read_bytes()))
            except GitFailed as error:
                raise OSError("its index changed meanwhile") from error
        if self.unseen:
            self._mark(new, self.unseen, "S", "--no-skip-worktree")
        os.utime(new, ns=(written_ns, written_ns))  # Git looks again at the files that are no older than the index.


def _read(folder: Path, *names: str) -> dict[str, bytes]:
    """The regular files at and below these paths. No link is followed, even one that a command makes meanwhile."""
    found = {}
    for parent, folders, files, handle in os.fwalk(folder):
        above = os.path.join(parent, "")[len(str(folder)) + 1 :]
        folders[:] = [each for each in folders if any(_overlap(above + each, name) for name in names)]
        for file in (each for each in files if any(_overlap(above + each, name) for name in names)):
            with contextlib.suppress(OSError):
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with open(os.open(file, flags, dir_fd=handle), "rb") as opened:
                    if stat.S_ISREG(os.fstat(opened.fileno()).st_mode):
                        found[above + file] = opened.read()
    return found


def _overlap(path: str, other: str) -> bool:
    """Whether either is in the other."""
    return f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/")
