"""Telling the model when the sandbox may be why a command failed."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from sluice.core.patterns.paths import small_text
from sluice.providers import lazy

CHECKED_CHARS = 20_000  # At the end of the output.
_REMEDY = "If it has to, call shell again with outside=true, and the user is asked."
_READ_ONLY = lazy.regex(
    r"Read-only file system|\bEROFS\b|Device or resource busy|cross-device link|readonly database", re.IGNORECASE
)
_OFFLINE = lazy.regex(
    r"Network is unreachable|failure in name resolution|Could(n't| not) resolve|Name or service not known|EAI_AGAIN"
    r"|\bENOTFOUND\b|ENETUNREACH|dns error|UnknownHostException|dial tcp|Network connectivity is disabled|ENOTCACHED"
    r"|network was disabled"
    r"|offline mode|--offline",
    re.IGNORECASE,
)
_REFUSED = lazy.regex(r"Connection refused|ECONNREFUSED|Failed to connect|Couldn't connect", re.IGNORECASE)
_SILENTLY_REFUSED = lazy.regex(r"Exit status 7\b")  # As `curl -s` ends.
_LOOPBACK = lazy.regex(r"localhost|127\.0\.0\.1")
_NO_SOCKET = lazy.regex(r"listen EACCES: permission denied /")
_VARIABLE = lazy.regex(r"(?m)^(?:export )?([A-Z]\w*_\w+) ?=")
_NOT_INSTALLED = lazy.regex("ModuleNotFoundError|Failed to spawn")
_FORBIDDEN = lazy.regex(r"Permission denied|Operation not permitted|EACCES|EPERM|failed to sign")
_MISSING = lazy.regex(r"(?m)^.*(?:No such file|not found|ENOENT|[Cc]annot find).*$")
_ABSOLUTE_PATH = lazy.regex(r"""(?<![\w.])/[^\s'":,)]+""")


def hint(command: str, output: str, *, failed: bool, hidden: Iterable[str]) -> str:
    """Empty if nothing points to the sandbox. `hidden` are the names of the files and variables that it hides.

    The plainest signs count even without a failure, as `pytest | tail` never fails.
    """
    output = output[-CHECKED_CHARS:]
    if _READ_ONLY.search(output):
        cause = "it cannot change protected files, dependencies, large ignored files or anything outside the workspace"
    elif _OFFLINE.search(output):
        cause = "it cannot reach the network"
    elif _NO_SOCKET.search(output):
        cause = "it cannot use Unix sockets"
    elif not failed:
        return ""
    elif "uv run" in command and _NOT_INSTALLED.search(output):
        return "In the sandbox, `uv run` installs nothing. If a dependency is missing, run `uv sync` first."
    elif _REFUSED.search(output) or (_LOOPBACK.search(command) and _SILENTLY_REFUSED.search(output)):
        cause = "it can only reach servers that were started in the sandbox too"
    elif _FORBIDDEN.search(output):
        cause = "it cannot use Unix sockets, devices or keys"
    elif name := next((name for name in hidden if name in output), None) or _out_of_sight(output):
        cause = f"it cannot see {name}"
    else:
        return ""
    return f"The command ran in a sandbox, where {cause}. {_REMEDY}"


def hint_outside(command: str) -> str:
    """For a command that failed outside the sandbox while something runs in it."""
    is_related = _LOOPBACK.search(command)
    return "The command ran outside the sandbox, and so cannot reach a server that runs in it." if is_related else ""


def names_behind(workspace: str, hidden: Sequence[str]) -> Iterator[str]:
    """The hidden files, and the variables in those like .env, as a program misses these and not the file."""
    yield from hidden
    for name in hidden:
        if ".env" in name:
            yield from _VARIABLE.findall(small_text(os.path.join(workspace, name)) or "")


def _out_of_sight(output: str) -> str:
    """A path that the command did not find, though it is there."""
    paths = (path for line in _MISSING.findall(output) for path in _ABSOLUTE_PATH.findall(line))
    return next((path for path in paths if not path.startswith(("/bin", "/usr")) and os.path.isfile(path)), "")
