"""The definitions in force: the built-in ones, under the user's, under a trusted workspace's."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from sluice.core.config import Config
from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.core.home import Home
from sluice.core.instructions.definition import ARCHIVIST, MAIN, Definition, normal_id, read_definition
from sluice.core.patterns.paths import loadable, real
from sluice.core.protocol import Notify
from sluice.core.text import one_line


def _id_in(broken: Path) -> str:
    with contextlib.suppress(UsageError):
        if found := re.search(r"""(?m)^id *= *["'](.+?)["']""", read_text(broken)):
            return normal_id(found[1])
    return normal_id(broken.stem)


class Roster:
    def __init__(
        self, workspace: Path, home: Home, config: Config, is_trusted: Callable[[], bool], notify: Notify
    ) -> None:
        self._workspace = workspace
        self._home = home
        self._config = config
        self._is_trusted = is_trusted
        self._notify = notify
        self._in_workspace = workspace / ".sluice" / "agents"
        self.problems: list[str] = []
        self.definitions: dict[str, Definition] = {}
        shipped = self._files(Path(__file__).parent / "definitions")
        self._shipped = {path.stem: read_definition(path, {}, Path.is_file) for path in shipped}
        self.reload()

    def reload(self) -> None:
        """A file that is newly broken is announced, and the others load."""
        known, earlier = self.problems, self.definitions
        self._broken: dict[str, str] = {}  # The problems, by the agents' ids.
        self.definitions = dict(self._shipped)
        self.sources: dict[str, Path] = {}  # Of those that are not as shipped.
        self.problems = []
        for path in self._files(own := self._home.config / "agents"):
            self._load(path, partial(self._is_users, path))
        self._note_markdown(own, lambda path: self._is_users(path, path))
        self._note_markdown(self._in_workspace, self._is_workspaces)
        self.untrusted = self._files(self._in_workspace)
        if self.untrusted and self._is_trusted():
            for path in self.untrusted:
                self._load(path, self._is_workspaces)
            self.untrusted = []
        # A shipped agent must not stand in for one whose limits could not be read.
        for name in self._broken.keys() & self._shipped.keys() - self.sources.keys():
            if name not in (MAIN, ARCHIVIST):
                del self.definitions[name]
            elif name in earlier:
                self.definitions[name] = earlier[name]
        self.listing = "; ".join(
            f"{name}: {one_line(found.when_to_use, 200)}".strip(": ") for name, found in self.spawnable.items()
        )
        self.problems = list(dict.fromkeys(self.problems))
        for problem in self.problems:
            if problem not in known:
                self._notify(f"An agent was not loaded. {problem}", assertive=True)

    def is_broken(self, name: str) -> bool:
        return name in self._broken

    def require_main(self) -> None:
        """Raises `UsageError` while the main agent's own file is broken."""
        self.reload()
        if problem := self._broken.get(MAIN):
            raise UsageError(f"Nothing was sent, as the main agent's limits cannot be read. {problem}")

    def _note_markdown(self, folder: Path, may_load: Callable[[Path], bool]) -> None:
        """Other programs define an agent in Markdown with front matter. Here, Markdown is only ever a prompt."""
        for path in filter(may_load, self._files(folder, "md")):
            with contextlib.suppress(UsageError):
                is_named = any(path.name in read_text(each) for each in filter(may_load, self._files(folder)))
                if not is_named and read_text(path).startswith("---"):
                    how = f'with when_to_use = "…" and system_prompt = {{ file = "{path.name}" }}'
                    self.problems.append(f"{path}: Agents are defined in TOML. Add {path.stem}.toml beside it, {how}.")

    def _files(self, folder: Path, ending: str = "toml") -> list[Path]:
        try:
            return sorted(path for path in folder.iterdir() if fnmatchcase(path.name.lower(), f"[!.]*.{ending}"))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.problems.append(f"{folder} cannot be read: {error.strerror}.")
            return []

    def _is_users(self, definition: Path, file: Path) -> bool:
        """The user's definition may be a link into their dotfiles, with its prompt beside it there."""
        return self._is_within(file, self._home.config) or self._is_within(file, Path(real(definition)).parent)

    def _is_workspaces(self, file: Path) -> bool:
        """Trust covers that folder, and not a file elsewhere that it names."""
        return self._is_within(file, self._in_workspace) and self._is_within(file, self._workspace)

    def _is_within(self, file: Path, tree: Path) -> bool:
        return loadable(file, tree, self._config.settings.policy.credentials)

    def _load(self, path: Path, may_load: Callable[[Path], bool]) -> None:
        try:
            definition = read_definition(path, self.definitions, may_load)
            if (twin := self.sources.get(definition.id)) and twin.parent == path.parent:
                raise UsageError(f"{path}: id: {twin.name} already defines {definition.id}.")
        except UsageError as error:
            self.problems.append(str(error))
            self._broken[_id_in(path)] = str(error)
        else:
            self.definitions[definition.id] = definition
            self.sources[definition.id] = path

    def has_shipped_prompt(self, definition: Definition) -> bool:
        return definition.id in self._shipped and definition.system_prompt == self._shipped[definition.id].system_prompt

    @property
    def spawnable(self) -> dict[str, Definition]:
        """The archivist writes memory without a card, so no model may direct it."""
        return {name: found for name, found in self.definitions.items() if name not in (MAIN, ARCHIVIST)}

    def unknown_tools(self, names: Collection[str], unlisted_prefixes: Iterable[str]) -> Iterator[str]:
        """A warning for each name in a definition that is no tool's. A misspelt one would disallow nothing."""
        # `*__*` is right even with no connection, and a server that has not listed its tools may have any.
        unlisted = [f"{prefix.lower()}__" for prefix in unlisted_prefixes]
        for name, path in self.sources.items():
            for key, pattern in self.definitions[name].unmatched(names):
                written = one_line(pattern).lower()
                if not written.startswith(("*__*", *unlisted)):
                    close = get_close_matches(written, names, n=1, cutoff=0.8)
                    hint = f" Did you mean {close[0]}?" if close else ""
                    yield f"{path}: {key}: No known tool matches {one_line(pattern)!r}.{hint}"
