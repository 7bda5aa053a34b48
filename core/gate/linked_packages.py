"""The other packages of a monorepo that the workspace depends on, which npm and Yarn link into `node_modules`."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sluice.core.gate.path_inspector import TOO_LARGE, PathInspector
from sluice.core.gate.repositories import repository
from sluice.core.patterns.paths import real, small_text, within
from sluice.providers import lazy

MAX_ENTRIES = 20_000  # In one package. A larger one stays out of sight, as each command has it checked.
_SECTIONS = "dependencies", "devDependencies", "peerDependencies", "optionalDependencies"
_NAME = r"(?:@[\w.-]+/)?\w[\w.-]*"
_PACKAGE = lazy.regex(_NAME)
_NOT_FOUND = lazy.regex(rf"""(?i)(?:find (?:module|package)|resolve(?: import)?) ['"]({_NAME})""")


def linked_packages(top: str, inspector: PathInspector) -> dict[str, list[str]]:
    """The folder of each one in the repository at `top`, with the paths in it that must be hidden."""
    workspace = inspector.workspace
    found: dict[str, list[str]] = {}
    packages = [workspace]
    for package in packages:
        for name in _dependencies(package):
            folder = _link_target(package, name, top, workspace)
            if folder and folder not in found and _is_sibling(folder, top, inspector):
                private = inspector.below(folder, limit=MAX_ENTRIES)
                if all(touch.protected != TOO_LARGE for touch in private):
                    found[folder] = [touch.real for touch in private if within(touch.real, folder)]
                    packages.append(folder)
    return found


def unseen_packages(output: str, workspace: str, shown: Iterable[str]) -> Iterator[str]:
    """The packages that a command did not find, as their links lead to folders that it was not shown."""
    for name in dict.fromkeys(_NOT_FOUND.findall(output)):
        links = (folder / "node_modules" / name for folder in (Path(workspace), *Path(workspace).parents))
        link = next(filter(os.path.exists, links), None)
        if link and not any(within(real(link), folder) for folder in (workspace, *shown)):
            yield name


def _dependencies(package: str) -> list[str]:
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):  # It may hold anything.
        manifest = json.loads(small_text(f"{package}/package.json") or "{}")
        return [name for section in _SECTIONS for name in manifest.get(section, ()) if _PACKAGE.fullmatch(name)]
    return []


def _link_target(package: str, name: str, top: str, workspace: str) -> str:
    """Where the link by that name leads. Empty if there is none.

    A command can make links in the workspace. So none in there counts, and no second link is followed.
    """
    for folder in map(str, (package, *Path(package).parents)):
        if within(folder, top) and folder != workspace:
            parent = os.path.dirname(link := f"{folder}/node_modules/{name}")
            if os.path.islink(link) and real(parent) == parent:
                target = os.path.normpath(os.path.join(parent, os.readlink(link)))
                return target if real(target) == target else ""
    return ""


def _is_sibling(folder: str, top: str, inspector: PathInspector) -> bool:
    """Whether it is a package of the same repository, beside the workspace, and not itself private or installed."""
    manifest = Path(folder, "package.json")
    overlaps = within(folder, inspector.workspace) or within(inspector.workspace, folder)
    if overlaps or not {"node_modules", ".git"}.isdisjoint(Path(os.path.relpath(folder, top)).parts):
        return False
    return repository(folder) == top and os.path.isfile(manifest) and not inspector.is_hidden(manifest)
