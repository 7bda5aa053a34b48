"""A stand-in for `.git` that a command may write to. Only what can be taken back goes on to the real one.

So a hook, or a test that is chained to `git commit`, can neither lose an object nor plant a hook or a setting.
"""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import msgspec

from sluice.core.patterns.tables import listed
from sluice.core.process.git import GitFailed, ask_git
from sluice.core.process.git_index import merged_index, update_index
from sluice.core.sandbox.bubblewrap import Visibility
from sluice.core.sandbox.git_refs import holds_refs, merge_refs, refs_in
from sluice.core.sandbox.work import WorkSandbox
from sluice.providers import lazy

REAL = "/run/git"  # Where the sandbox has the real objects. Git LFS looks for its own beside those of an alternate.
_STORES = "objects", "lfs/objects"
_REFLOGS = "logs/HEAD", "logs/refs/heads"
_OBJECT = lazy.regex(
    r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,64}\.(pack|idx))|lfs/objects/([0-9a-f]{2}/){2}[0-9a-f]{64}"
)
_SCRATCH = "COMMIT_EDITMSG", "AUTO_MERGE", "MERGE_RR"
# The suffix of a file beside the stand-in, out of the command's reach. It holds what the stand-in began with.
_RECORD = ".start"


class StagedGit:
    """One command's stand-in."""

    def __init__(
        self, workspace: str, folder: Path, original: dict[str, bytes], unseen: list[str], *, keep: bool
    ) -> None:
        self._workspace = workspace
        self._real = Path(workspace, ".git")
        self._folder = folder
        self._record = folder.with_name(folder.name + _RECORD)
        self._original = original
        self.keeps = keep  # Whether what git does in it goes on to the real repository.
        self.unseen = unseen  # The tracked files that git is told to leave alone.

    @classmethod
    def create(cls, sandbox: WorkSandbox, hidden: Sequence[str], *, keep: bool) -> Self:
        """`hidden` are the paths, from the top of the workspace, that look empty in the sandbox. Raises `OSError`."""
        real = Path(sandbox.workspace, ".git")
        folder = Path(tempfile.mkdtemp(prefix=f"{sandbox.log_id}-", dir=sandbox.private("git")))
        original = _read(real, *listed("workspace", "git_state"), *_REFLOGS)
        for name in {"refs/heads", "refs/tags", "objects/info", "info"} - original.keys():
            (folder / name).mkdir(parents=True)
        for name, data in (_read(real, "info") | original).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        if "index" in original:  # Git compares its time with those of the files.
            shutil.copystat(real / "index", folder / "index")
        (folder / "objects/info/alternates").write_text(f"{REAL}/objects")
        git = cls(sandbox.workspace, folder, original, [], keep=keep)
        if hidden:
            git.unseen = git._overlook(hidden)
        if keep:
            files = {os.fsencode(name): data for name, data in original.items()}
            git._record.write_bytes(msgspec.msgpack.encode((files, list(map(os.fsencode, git.unseen)))))
        return git

    @classmethod
    def left_in(cls, sandbox: WorkSandbox) -> Iterator[Self]:
        """Those that were to be kept, and that the conversation did not live to finish."""
        for record in sorted(sandbox.folder.glob(f"git/{sandbox.log_id}-*{_RECORD}")):
            with contextlib.suppress(OSError, msgspec.DecodeError):  # Then its command had not begun.
                files, unseen = msgspec.msgpack.decode(record.read_bytes(), type=tuple[dict[bytes, bytes], list[bytes]])
                original = {os.fsdecode(name): data for name, data in files.items()}
                yield cls(
                    sandbox.workspace, record.with_suffix(""), original, list(map(os.fsdecode, unseen)), keep=True
                )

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

    def finish(self, *, after_kill: bool = False) -> str:
        """Returns a note on whatever git did that could not be kept as it was."""
        try:
            return self._keep(after_kill) if self.keeps else ""
        except (OSError, GitFailed) as error:
            return f"What git did in the repository was not kept: {str(error) or 'git cannot read its refs'}."
        finally:
            with contextlib.suppress(OSError):  # First, or after a kill half a stand-in would pass for a whole one.
                self._record.unlink()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _keep(self, after_kill: bool) -> str:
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
        if not after_kill and self._replace(changed):  # After a kill, days may have passed.
            return ""
        return self._merge(changed, now)

    def _merge(self, changed: dict[str, bytes | None], now: dict[str, bytes]) -> str:
        """Keeps each change that does not collide with what was done to the real repository meanwhile."""
        old, new = refs_in(self._real, self._original), refs_in(self._real, now)
        has_index = "index" not in changed or self._replace({"index": changed["index"]})
        notes = merge_refs(self._real, old, new, has_index=has_index)
        if has_index:
            for name in changed.keys() - {"index"}:
                if not holds_refs(name):  # Such as MERGE_HEAD. If the user's git has written it too, that one stays.
                    self._replace({name: changed[name]})
        else:
            notes.append("Its changes to the index were not kept.")
        return " ".join(["Git's changes had to be merged into the repository.", *notes]) if notes else ""

    def _is_kept(self, name: str, now: dict[str, bytes], state: frozenset[str]) -> bool:
        old, new = self._original.get(name), now.get(name)
        if name.startswith("logs/") and name not in state:  # No snapshot holds a reflog, so it may only grow.
            return new is not None and new != old and new.startswith(old or b"")
        return new != old and not name.endswith(".lock") and (new is not None or name not in ("HEAD", "index"))

    def _replace(self, changed: dict[str, bytes | None]) -> bool:
        """All of the files or none: False if one has changed meanwhile, or is in use.

        It takes git's own locks, so that a git that the user runs just then is not disturbed.
        """
        locks: dict[str, Path] = {}
        try:
            for name, data in changed.items():
                (self._real / name).parent.mkdir(parents=True, exist_ok=True)
                with (lock := self._real / f"{name}.lock").open("xb") as file:
                    locks[name] = lock
                    file.write(data or b"")
            compared = changed.keys() - {"index"}
            if any(map(holds_refs, changed)):  # A branch may have moved in there, with no file of its own.
                compared.add("packed-refs")
            current = _read(self._real, "index", *compared)
            if any(current.get(name) != self._original.get(name) for name in compared):
                return False
            if "index" in locks:
                self._settle_index(locks["index"], current.get("index", b""))
            for name, data in changed.items():
                (self._real / name).unlink() if data is None else locks.pop(name).rename(self._real / name)
            return True
        except (OSError, GitFailed):
            return False
        finally:
            for lock in locks.values():
                lock.unlink(missing_ok=True)

    def _settle_index(self, new: Path, current: bytes) -> None:
        """`new` holds the command's index, and `current` is the real one, which may have changed meanwhile."""
        written_ns = (self._folder / "index").lstat().st_mtime_ns
        if current != (original := self._original.get("index", b"")):
            new.write_bytes(merged_index(self._workspace, original, current, new.read_bytes()))
        if self.unseen:
            self._mark(new, self.unseen, "S", "--no-skip-worktree")
        os.utime(new, ns=(written_ns, written_ns))  # Git looks again at the files that are no older than the index.


def uses_reftable(workspace: str) -> bool:
    """Git then puts a file where the branches would be. Its tables hold every ref and reflog, so none may be kept."""
    return os.path.isfile(f"{workspace}/.git/refs/heads")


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
