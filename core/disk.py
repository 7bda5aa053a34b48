"""The user's files: finding them, reading them whole, and replacing them without harm."""

import contextlib
import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from functools import lru_cache
from io import BufferedReader
from pathlib import Path

from sluice.core.errors import ToolError
from sluice.providers import lazy

EDIT_BYTES = 32 * 2**20
SMALL_BYTES = 16 * 1024  # To read so much takes about as long as to hand the work to a thread.
# The folder is closed to us, the file is somebody else's or a mount point, or its file system has no owners or modes.
_NO_SWAP = errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EINVAL, errno.ENOTSUP
_DRAFT = lazy.regex(r"\.sluice-([1-9]\d{0,8})-[0-9a-f]{12}")  # The number is that of the process that writes it.


def locate(workspace: Path, name: str) -> Path:
    return _joined(workspace, os.path.expanduser(name))


@lru_cache(16)  # A call asks for its path many times, and pathlib is slow.
def _joined(workspace: Path, name: str) -> Path:
    return workspace / name


def real(workspace: Path, name: str) -> Path:
    """With links resolved, so that a file is known by one name."""
    return Path(os.path.realpath(locate(workspace, name)))


@lru_cache(16)
def label(workspace: Path, path: Path) -> str:
    return str(path.relative_to(workspace) if path.is_relative_to(workspace) else path)


def digest(data: bytes | None) -> str:
    """Empty for a file that does not exist."""
    return "" if data is None else hashlib.sha256(data).hexdigest()


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror or error}.") from error


def open_regular(path: Path) -> BufferedReader:
    """Looks before it opens, because opening a pipe can hang and opening a device can act on it."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{path} is a folder. list_dir shows what is in it.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a regular file.")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def contents(path: Path) -> bytes | None:
    """None if there is no such file."""
    with explained(path), contextlib.suppress(FileNotFoundError), open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > EDIT_BYTES:
            raise ToolError(f"{path} is larger than {EDIT_BYTES // 2**20} MiB, the most that can be edited.")
        return file.read()
    return None


def version(path: Path) -> tuple[bytes | None, str]:
    """The contents and their digest."""
    data = contents(path)
    return data, digest(data)


def replace(path: Path, data: bytes | None, expected: str) -> None:
    """Write the file, or remove it with None, provided that its digest is still `expected`. Links are resolved."""
    with explained(path):
        if data is None:
            _require(path, expected)
            path.unlink()
        elif not expected:
            path.parent.mkdir(parents=True, exist_ok=True)
            _swap(path, data, expected)
        elif not os.access(path, os.W_OK):
            raise ToolError(f"{path} is read-only.")
        else:
            try:  # A file with other names gets a new one, as uv and pnpm share theirs between projects.
                _swap(path, data, expected)
            except OSError as error:
                if error.errno not in _NO_SWAP or path.stat().st_nlink > 1:
                    raise
                _overwrite(path, data, expected)


def _require(path: Path, expected: str) -> None:
    if digest(contents(path)) != expected:
        raise ToolError(f"{path} changed just now, so nothing was written. Read it again.")


def _swap(path: Path, data: bytes, expected: str) -> None:
    remove_drafts(path.parent)
    draft = path.with_name(f".sluice-{os.getpid()}-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if expected else 0o666), "wb") as file:
            file.write(data)
            file.flush()
            if expected:
                old = path.stat()
                os.chown(draft, old.st_uid, old.st_gid)
                shutil.copystat(path, draft)
                os.utime(draft)
            os.fsync(file.fileno())
        _require(path, expected)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Those that a killed Sluice left there."""
    with contextlib.suppress(OSError):
        for draft in filter(None, map(_DRAFT.fullmatch, os.listdir(folder))):
            try:
                os.kill(int(draft[1]), 0)  # This only asks whether it exists.
            except ProcessLookupError:
                (folder / draft[0]).unlink()


def _overwrite(path: Path, data: bytes, expected: str) -> None:
    """In place, for a file that cannot be renamed, or whose owner a rename would lose."""
    _require(path, expected)
    size = path.stat().st_size
    try:  # Growing comes first, so that a full disk leaves the old contents whole.
        with path.open("ab") as file:
            file.write(data[size:])
    except OSError:
        os.truncate(path, size)
        raise
    with path.open("r+b") as file:
        file.write(data[:size])
        file.truncate(len(data))
        os.fsync(file.fileno())
