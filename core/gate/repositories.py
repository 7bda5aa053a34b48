"""Where a git repository keeps its files, and what its configuration could give away."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sluice.core.patterns.paths import real
from sluice.core.process.git import GitFailed, ask_git
from sluice.providers import lazy

_KEY_IN_CONFIG = lazy.regex(
    rb"(?im)(?:(?<=http://)|(?<=https://))[^/\s@]+@|^[ \t]*[\w-]*(?:header|pass|password|token|secret|helper)[ \t]*=.*"
)
_HASH = lazy.regex(r"(?:(?<![^\W_])|(?<=-g))[0-9a-fA-F]{4,64}(?![^\W_])")


def repository(folder: str) -> str:
    """The top of the git repository that the folder is in. Empty if there is none."""
    here = Path(real(folder))
    return next((str(each) for each in (here, *here.parents) if os.path.lexists(each / ".git")), "")


def git_folders(top: str) -> list[str]:
    """The repository's own folder and, for a linked worktree, the one that it shares."""
    folder = Path(top, ".git")
    if link := contents(folder):
        folder = Path(top, os.fsdecode(link).removeprefix("gitdir:").strip())
    folders = [folder]
    if shared := contents(folder / "commondir"):
        folders.append(folder / os.fsdecode(shared).strip())
    return [real(each) for each in folders if os.path.isfile(each / "HEAD")]


def contents(path: Path | str) -> bytes:
    """Empty unless it is a regular file that can be read."""
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else b""
    except OSError:
        return b""


def without_keys(git_config: str) -> bytes:
    """A git configuration file with its passwords and tokens taken out."""
    return _KEY_IN_CONFIG.sub(b"", contents(git_config))


def holds_keys(git_config: str) -> bool:
    return bool(_KEY_IN_CONFIG.search(contents(git_config)))


def restrained_git() -> list[str]:
    """What goes before a command, so that git keeps to what was judged. It adds to the environment's own settings."""
    settings = {
        "core.fsmonitor": "false",
        "diff.submodule": "short",
        "log.follow": "false",  # These two would take git beyond the paths that were judged.
        "submodule.recurse": "false",
        "safe.bareRepository": "explicit",
    }
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = ["GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", f"GIT_CONFIG_COUNT={first + len(settings)}"]
    for number, (key, value) in enumerate(settings.items(), first):
        variables += [f"GIT_CONFIG_KEY_{number}={key}", f"GIT_CONFIG_VALUE_{number}={value}"]
    return ["env", *variables]


def names_file_by_hash(top: str, revisions: Iterable[str]) -> bool:
    """A file or folder that is given by its hash has no name to judge it by."""
    hashes = [found for revision in revisions for found in _HASH.findall(revision)]
    if not hashes or not git_folders(top):
        return False
    try:
        kinds = ask_git(top, "cat-file", "--batch-check=%(objecttype)", given="\n".join(hashes).encode() + b"\n")
    except GitFailed:
        return True
    return bool(re.search(rb"(?m)(blob|tree|ambiguous)$", kinds))
