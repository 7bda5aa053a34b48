"""Reading the files that people write, and replacing a file so that it is never seen half written."""

import os
import re
import tempfile
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from sluice.core.decoding import encoding_of, shown, text_of
from sluice.core.errors import UsageError

T = TypeVar("T")
FILE_BYTES = 16 * 2**20


def _read_bytes(path: Path, limit: int, *, optional: bool = False) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe or a device has no size, and may have no end.
            if (size := path.stat().st_size) > limit or len(data := file.read(-1 if size else limit + 1)) > limit:
                raise UsageError(f"{path} is larger than {limit // 2**20:,} MiB, the most that Sluice reads.")
            return data
    except OSError as error:
        if optional and isinstance(error, FileNotFoundError) and not path.is_symlink():
            return b""
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path, limit: int = FILE_BYTES, *, optional: bool = False) -> str:
    """For files in which each character counts, so none is guessed. An `optional` one that does not exist is empty."""
    mark, codec = encoding_of(data := _read_bytes(path, limit, optional=optional))
    try:
        return shown(data[len(mark) :].decode(codec))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_prose(path: Path, limit: int) -> str:
    """For words to a model, which are read as `read_file` would read them."""
    if "\0" in (text := text_of(_read_bytes(path, limit))):
        raise UsageError(f"{path} is not text. Save it as UTF-8.")
    return text


def _lookalike(text: str, problem: str) -> str:
    """Text that was copied from a page can look right and have a no-break space or a curly quote."""
    place = re.search(r"line (\d+), column (\d+)\)$", problem)
    char = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    return "" if char.isascii() else f" The character there is {unicodedata.name(char, 'unusual').lower()}."


def read_toml(path: Path, *, optional: bool = False) -> dict[str, Any]:
    text = read_text(path, optional=optional)
    try:
        return tomllib.loads(text)
    except ValueError as error:  # Not only TOMLDecodeError: Python refuses a number with too many digits.
        raise UsageError(f"{path} is not valid TOML: {error}.{_lookalike(text, str(error))}") from error
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply.") from error


def convert(data: object, shape: type[T], source: Path | str, table: str = "") -> T:
    """`data` as `shape`, or an error that names the file and the key."""
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        key = (table + place.removesuffix("`")).strip(".")
        problem = problem.replace("Object contains unknown field", "Unknown key").replace("Object missing", "Missing")
        raise UsageError(f"{source}: {f'{key}: ' if key else ''}{problem}.") from error


def uri_of(path: Path) -> str:
    """Like `Path.as_uri`, which from Python 3.14 loads an HTTP client and TLS, at a tenth of the start's time."""
    return f"file://{quote(bytes(path.absolute()))}"


def make_private_folder(folder: Path) -> None:
    """`mkdir` gives its mode only to the last folder that it makes."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """For Sluice's own files, which only the user may read. A link is followed, not replaced."""
    path = path.resolve()
    make_private_folder(path.parent)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)


def absolute_path() -> str:
    """The PATH without its relative entries, which would lead into the workspace."""
    return os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
