"""The real path behind one that a model got wrong."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

SUGGESTIONS = 3
CANDIDATES = 200


def with_folders(files: Iterable[str]) -> list[str]:
    """The files, and every folder that leads to one."""
    paths: dict[str, None] = {}
    for path in files:
        while path and path not in paths:
            paths[path] = None
            path = path.rpartition("/")[0]
    return list(paths)


def _key(path: str) -> str:
    return f"/{' '.join(path.split()).casefold()}"  # macOS puts a narrow space in the name of a screenshot.


def meant(workspace: Path, missing: Path, paths: list[str]) -> str | None:
    """The one path of the workspace that this is but for its case, its suffix, or the folders that lead to it."""
    is_inside = missing.is_relative_to(workspace)
    wanted = _key(str(missing.relative_to(workspace if is_inside else missing.anchor)))
    # `/path/to/a.txt` and `project/a.txt` stand for `a.txt`. `/etc/a.txt` and `tests/a.txt` name another place.
    top = (workspace if is_inside else Path(missing.anchor)) / wanted.split("/")[1]
    is_made_up = not os.path.lexists(top)
    keys = {path: _key(path) for path in paths}
    for matches in (
        [path for path, key in keys.items() if key == wanted],
        [path for path, key in keys.items() if os.path.splitext(key)[0] == wanted],
        [path for path, key in keys.items() if key.endswith(wanted) or (is_made_up and wanted.endswith(key))],
    ):
        if matches:
            return matches[0] if len(matches) == 1 else None
    return None


def suggestions(written: str, paths: list[str]) -> list[str]:
    """The paths whose names are most like it, best first."""
    wanted = written.rstrip("/").casefold()[-200:]
    name = wanted.rpartition("/")[2]
    pieces = {name[start : start + 3] for start in range(max(len(name) - 2, 1))}
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(path.rpartition("/")[2].casefold(), []).append(path)
    # A full comparison with every name is slow, so shared pieces pick the candidates.
    likely = sorted(by_name, key=lambda each: (-sum(map(each.__contains__, pieces)), len(each)))[:CANDIDATES]
    found: list[str] = []
    for each in get_close_matches(name, likely, SUGGESTIONS):
        found += get_close_matches(wanted, by_name[each][:CANDIDATES], SUGGESTIONS, cutoff=0)
    return found[:SUGGESTIONS]
