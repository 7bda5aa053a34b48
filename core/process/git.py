"""Sluice's own questions to git."""

import os
import subprocess
from pathlib import Path

from sluice.core.sandbox.programs import program

SECONDS = 10
_OPTIONS = "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "core.splitIndex=false", "--no-pager"
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}


class GitFailed(Exception):
    """Git gave no answer, or none in time."""


def ask_git(folder: str, *arguments: str, given: bytes = b"", index: Path | None = None) -> bytes:
    """Only for subcommands that, with these settings, start no program of the repository's choosing."""
    environment = os.environ | _VARIABLES | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        command = program("git"), "-C", folder, *_OPTIONS, *arguments
        return subprocess.run(
            command, input=given, capture_output=True, check=True, timeout=SECONDS, env=environment
        ).stdout
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise GitFailed from error
