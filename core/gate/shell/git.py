"""What a read-only git command reaches."""

import os
import re
from collections.abc import Sequence

from sluice.core.gate.parts import Access, History
from sluice.core.gate.path_inspector import PATH_CHARS
from sluice.core.gate.repositories import git_folders, holds_keys, names_file_by_hash, repository
from sluice.core.gate.shell.flags import Arguments, NotReadOnly, entry
from sluice.core.gate.shell.words import Word
from sluice.core.patterns.paths import built_in, real
from sluice.providers import lazy

_GLOBAL_FLAGS = "-C", "-P", "--no-pager", "--no-optional-locks", "--literal-pathspecs", "--no-replace-objects"
_EXCLUSIONS = ":!", ":^", ":(exclude)"
_SHOWS_CONTENTS = lazy.regex(
    r"-[pucULWv]|--(patch.*|unified|cc|word-diff.*|color-words|function-context|diff-merges|verbose|check)"
)
_SHOWS_NAMES = "--stat", "--name-only", "--name-status", "--numstat", "--shortstat", "--no-patch", "-s", "--quiet"
_MATCHES_CONTENTS = "-S", "-G", "-I", "--ignore-matching-lines"
_GOES_BEYOND_PATHS = "--follow", "--full-diff"
_READS_NO_ANCESTORS = "grep", "diff", "diff-files", "status"  # Unless it is given a revision.
_WILDCARD = lazy.regex(r"[*?\[\\]|\A:")


def after_options(words: Sequence[Word], cwd: str) -> tuple[list[Word], str]:
    """The command without what stands before its subcommand, and the folder that it works in."""
    index = 1
    while index < len(words) - 1 and words[index].text in _GLOBAL_FLAGS:
        if words[index].text == "-C":
            index += 1
            if words[index].globbed:
                raise NotReadOnly("-C with a wildcard")
            cwd = os.path.join(cwd, words[index].text)
        index += 1
    return [words[0], *words[index:]], cwd


class GitCommand:
    """One whose flags are all known. Its methods raise `NotReadOnly`."""

    def __init__(self, name: tuple[str, ...], arguments: Arguments, cwd: str) -> None:
        self._subcommand = name[1] if len(name) > 1 else ""
        self._traits = entry(name).traits
        self._arguments = arguments
        self._operands = [word.text for word in arguments.operands]
        self._cwd = cwd
        self._top = repository(cwd) or cwd
        self._takes_paths = bool(self._traits & {"git", "patch", "search"})

    def accesses(self) -> list[Access]:
        if not self._takes_paths:
            return []
        self._check_that_credentials_are_recognised()
        found = [Access(path, "read") for path in self._named_paths()]
        existing = [os.path.join(self._cwd, text) for text in self._operands if self._exists(text)]
        if self._shows_contents():
            # With no path to keep it to, git shows the whole repository, which may be more than the workspace.
            stays_here = self._subcommand == "grep" or self._arguments.has("--relative")
            found += [Access(path, "history") for path in existing or [self._cwd if stays_here else self._top]]
        if self._searches() and not git_folders(self._top):  # Outside a repository, `git diff` compares folders.
            found += [Access(path, "search") for path in existing]
        return found

    def history(self) -> History | None:
        """Which of git's copies of files it shows or searches. In doubt, more of them."""
        if not self._takes_paths or not (self._searches() or self._shows_contents()):
            return None
        revisions, paths = self._revisions_and_paths()
        is_current = self._subcommand in _READS_NO_ANCESTORS and set(revisions) <= {"HEAD"}
        return History(self._cwd, not is_current, tuple(map(real, self._kept_to(revisions, paths))))

    def _kept_to(self, revisions: list[str], paths: list[str]) -> list[str]:
        """The files and folders beyond which it shows nothing. Empty if there are none for certain."""
        in_revision = [text.partition(":")[2] for text in revisions if ":" in text]  # REVISION:path
        if self._subcommand == "show" and not paths and len(in_revision) == len(revisions):
            is_plain = not any(re.match(r"[./]|\d:|\Z", name) for name in in_revision)
            is_plain = is_plain and all(text.count(":") == 1 for text in revisions)
            return [os.path.join(self._top, name) for name in in_revision] if is_plain else []
        if in_revision or self._arguments.has(*_GOES_BEYOND_PATHS):
            return []
        included = [path for path in paths if not path.startswith(_EXCLUSIONS)]
        if any(map(_WILDCARD.search, included)):
            return []
        if self._subcommand == "grep" and not paths:
            return [self._cwd]
        return [os.path.join(self._cwd, path) for path in included]

    def needs_sandbox(self, workspace: str) -> str:
        """Why the command is harmless only in the sandbox, even if the workspace is trusted."""
        if not repository(self._cwd):
            return ""
        folders = git_folders(self._top)
        if self._top != repository(workspace):
            return "trust in the workspace does not cover a repository inside it"
        if self._subcommand in ("remote", "config") and any(holds_keys(f"{folder}/config") for folder in folders):
            return "git's configuration holds a key"
        return ""

    def _exists(self, operand: str) -> bool:
        return os.path.lexists(os.path.join(self._cwd, operand))

    def _shows_contents(self) -> bool:
        if any(_SHOWS_CONTENTS.fullmatch(given.flag) for given in self._arguments.flags):
            return True
        return "git" not in self._traits and not self._arguments.has(*_SHOWS_NAMES)

    def _searches(self) -> bool:
        """Whether it looks into files, even where it shows only names or commits."""
        traces_lines = self._subcommand not in ("blame", "annotate") and self._arguments.has("-L")
        return self._subcommand == "grep" or traces_lines or self._arguments.has(*_MATCHES_CONTENTS)

    def _revisions_and_paths(self) -> tuple[list[str], list[str]]:
        """The operands that may be revisions, and those that are certain to be all the paths."""
        after_dashes = self._arguments.after_dashes
        if after_dashes is not None:
            first = len(self._operands) - after_dashes
            if first < 0:  # `git grep -- PATTERN` can still be followed by either.
                return list(self._operands), [":/"]
            return self._operands[:first], self._operands[first:]
        # Git takes revisions first, and then paths. One that does not exist may be a wildcard.
        first = next((index for index, text in enumerate(self._operands) if self._exists(text)), len(self._operands))
        paths = self._operands[first:]
        has_wildcard = any(_WILDCARD.search(text) for text in self._operands[:first])
        if has_wildcard or not all(map(self._exists, paths)):
            return list(self._operands), [":/"]
        return self._operands[:first], paths

    def _named_paths(self) -> list[str]:
        """An operand may be a path, `REVISION:path` from the top of the repository, or `:(magic)path`."""
        paths = []
        for text in [*self._operands, *(given.value for given in self._arguments.flags if given.flag == "-L")]:
            if text.startswith(_EXCLUSIONS):
                continue
            paths.append(os.path.join(self._cwd, text))
            for colon in re.finditer(r":(?:\([^)]*\)|/)?", text[:PATH_CHARS]):
                paths += [os.path.join(folder, text[colon.end() :]) for folder in {self._top, self._cwd}]
        return paths

    def _check_that_credentials_are_recognised(self) -> None:
        """Credential files are known by their names. These would show a file without its name, or a binary key."""
        prints_files = "git" not in self._traits
        if self._subcommand == "grep" and self._arguments.has("-a", "--text", "--binary-files"):
            raise NotReadOnly("--text")
        if (prints_files or self._subcommand == "cat-file") and names_file_by_hash(self._top, self._operands):
            raise NotReadOnly("with the hash of a file or folder")
        # Git names the files in `REVISION:folder` without the folder.
        folders = [text.partition(":")[2] for text in self._operands if ":" in text]
        if prints_files and any(map(built_in("credentials").leads_into, folders)):
            raise NotReadOnly("with a folder that may hold credentials")
