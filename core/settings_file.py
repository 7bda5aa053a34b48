"""Changing one value in config.toml. The user's comments and layout stay."""

import contextlib
import fcntl
import itertools
import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from sluice.core.errors import UsageError
from sluice.core.files import make_private_folder, read_text, write_atomically
from sluice.core.settings import load_settings


def save_setting(path: Path, keys: Sequence[str], value: object) -> None:
    """None removes it."""
    try:
        with _locked(path.parent):
            load_settings(path)  # The user may have broken the file since it was loaded.
            if path.exists() and not os.access(path, os.W_OK):
                raise UsageError(f"{path} is read-only.")
            if (text := _changed(read_text(path, optional=True), keys, json.loads(json.dumps(value)))) is None:
                raise UsageError(f"{'.'.join(keys)} cannot be saved in the layout that {path} has. Edit it there.")
            has_crlf = path.exists() and b"\r\n" in path.read_bytes()
            write_atomically(path, (text.replace("\n", "\r\n") if has_crlf else text).encode())
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    make_private_folder(folder)
    handle = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _changed(text: str, keys: Sequence[str], value: Any) -> str | None:
    """Among dotted keys, tomlkit writes a table's header where it takes in the keys below. An inline table has none."""
    _put(wanted := tomllib.loads(text), keys, value, inline=False)
    for inline in False, True:
        with contextlib.suppress(TOMLKitError, ValueError):
            _put(document := tomlkit.parse(text), keys, value, inline=inline)
            changed = _with_next_comments(text, tomlkit.dumps(document))
            if _without_empty(tomllib.loads(changed)) == _without_empty(wanted):
                return changed
    return None


def _put(table: Any, keys: Sequence[str], value: Any, *, inline: bool) -> None:
    key, *inner = keys
    if inner and key in table:
        _put(table[key], inner, value, inline=inline)
    elif value is None:
        table.pop(key, None)
    elif isinstance(value, list) and isinstance(old := table.get(key), list) and value == [*filter(value.count, old)]:
        for index in reversed([index for index, item in enumerate(old) if item not in value]):
            del old[index]  # In place, for the comments beside the others.
    else:
        for name in reversed(inner):
            value = {name: value}
        table[key] = _inline(value) if inline else value


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(inner) for key, inner in value.items()})
    return table


def _with_next_comments(before: str, after: str) -> str:
    """tomlkit counts the comments above a table as the end of the one before, and so removes them with that."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    start = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    end = start + len(old) - len(new)
    if end <= start or old[end:] != new[start:]:
        return after
    comments = [*itertools.takewhile(lambda line: line.strip()[:1] in ("", "#"), reversed(old[start:end]))][::-1]
    return "".join([*new[:start], "".join(comments).lstrip("\n"), *new[start:]])


def _without_empty(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: kept for key, inner in value.items() if (kept := _without_empty(inner)) != {}}
