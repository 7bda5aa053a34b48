"""Instruction files: AGENTS.md, or the CLAUDE.md that stands in for it, and the files that they import."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.errors import UsageError
from sluice.core.files import read_prose
from sluice.core.instructions.sources import LeftOut, Sources
from sluice.core.patterns.paths import loadable, within
from sluice.providers import lazy

NAME = "AGENTS.md"
MAX_FILE_BYTES = 4 * 2**20
MAX_IMPORT_DEPTH = 5
MAX_IMPORTS = 100  # In one file.
_STAND_INS = "CLAUDE.md", ".claude/CLAUDE.md"
_PERSONAL = "CLAUDE.local.md"  # Kept out of git, and read beside the others.
_ALL_NAMES = NAME, *_STAND_INS, _PERSONAL
_FOREIGN = frozenset(("node_modules", "site-packages", ".git", ".claude"))
# Code comes first, so that an `@` within it is passed over.
_IMPORT = lazy.regex(r"^ *(```|~~~)(?s:.*?)(?:^ *\1|\Z)|`[^`\n]*`|(?<![^\s(])@((?:\\ |\S)+)", re.MULTILINE)
_IMPORT_LINE = lazy.regex(r"^@(?:\\ |\S)+\.md$", re.MULTILINE)


class InstructionFile(Struct, frozen=True):
    path: Path
    label: str
    text: str
    imported_for: str = ""  # The folder whose instructions led to it, if that is not its own.


class Instructions:
    """The files that one search found, the most general first."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.seen: set[str] = set()  # Their real paths, with those that only import others.
        self.files: list[InstructionFile] = []
        self.left_out: list[LeftOut] = []

    def add_folder(self, folder: Path) -> None:
        top, own = self._sources.top, folder / NAME
        stand_ins = [folder / name for name in _STAND_INS if os.path.lexists(folder / name)]
        if folder == Path.home().resolve():  # ~/.claude holds Claude Code's global file, which is offered for import.
            stand_ins = [path for path in stand_ins if path.parent == folder]
        if os.path.lexists(own):
            others = [path for path in stand_ins if os.path.realpath(path) != os.path.realpath(own)]
            self.add(own, top, depth=0 if others == stand_ins else MAX_IMPORT_DEPTH)  # It may be Claude's file too.
            self.left_out += [LeftOut(path, f"{NAME} takes its place.", is_problem=False) for path in others]
        else:
            for path in stand_ins:
                self.add(path, top)
        if os.path.lexists(folder / _PERSONAL):
            self.add(folder / _PERSONAL, top)

    def add(self, path: Path, tree: Path, depth: int = MAX_IMPORT_DEPTH) -> None:
        """Read a file that must lie within `tree`, and its imports to the given depth."""
        if (target := os.path.realpath(path)) in self.seen:
            return
        self.seen.add(target)
        try:
            if not loadable(path, tree, self._sources.credentials):
                raise UsageError("It leads out of the project, to a credential, or to no file.")
            text = read_prose(path, MAX_FILE_BYTES).strip()
        except UsageError as error:
            self.left_out.append(LeftOut(path, str(error)))
            return
        if _IMPORT_LINE.sub("", text).strip() if depth else text:  # Imports alone tell the model nothing.
            self.files.append(InstructionFile(path, self._sources.label(path), text))
        for imported in _imports(text, Path(target).parent) if depth else ():
            self.add(imported, tree, depth - 1)


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """An `@word` that names neither a file nor a missing Markdown page is only text."""
    words = dict.fromkeys(match[2] for match in _IMPORT.finditer(text) if match[2])
    for word in list(words)[:MAX_IMPORTS]:
        name = word.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)")
        if name.isprintable():
            path = Path(os.path.normpath(folder / os.path.expanduser(name)))
            if os.path.isfile(path) or path.suffix == ".md":
                yield path


def standing_instructions(sources: Sources) -> Instructions:
    """The user's global file, then those from the repository's top down to the workspace."""
    found = Instructions(sources)
    if os.path.lexists(sources.config / NAME):
        found.add(sources.config / NAME, Path("/"))
    for folder in sources.folders:
        found.add_folder(folder)
    return found


def nested_instructions(sources: Sources, paths: Iterable[str]) -> Instructions:
    """Those of the project's other folders that lead to these files or folders, whose links are resolved."""
    found, workspace = Instructions(sources), str(sources.workspace)
    folders = dict.fromkeys(folder for path in paths for folder in accumulate(path.split("/"), "{}/{}".format))
    for folder in folders:
        if not within(workspace, folder) and _has_instructions(folder) and _is_ours(folder, str(sources.top)):
            known = len(found.files)
            found.add_folder(Path(folder))
            found.files[known:] = (
                file if str(file.path.parent) == folder else replace(file, imported_for=sources.label(Path(folder)))
                for file in found.files[known:]
            )
    return found


def _has_instructions(folder: str) -> bool:
    return os.path.isdir(folder) and any(os.path.lexists(f"{folder}/{name}") for name in _ALL_NAMES)


def _is_ours(folder: str, top: str) -> bool:
    return within(folder, top) and _FOREIGN.isdisjoint(folder.removeprefix(top).split("/"))
