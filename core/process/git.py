"""Sluice's own questions to git."""

import os
import subprocess

from sluice.core.sandbox.programs import program

SECONDS = 10


class GitFailed(Exception):
    """Git gave no answer, or none in time."""


def ask_git(folder: str, *arguments: str, given: bytes = b"") -> bytes:
    """Only for subcommands that, with these settings, start no program of the repository's choosing."""
    try:
        return subprocess.run(
            [program("git"), "-C", folder, "-c", "core.fsmonitor=false", "--no-pager", *arguments],
            input=given,
            capture_output=True,
            check=True,
            timeout=SECONDS,
            env=os.environ | {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"},
        ).stdout
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise GitFailed from error
