"""Names for files that are about to replace one of the user's."""

import contextlib
import os
import re
from pathlib import Path

_PREFIX = ".sluice-"
_SPARE = re.compile(rf"{re.escape(_PREFIX)}([1-9]\d{{0,8}})-[0-9a-f]{{12}}")


def spare_in(folder: Path) -> Path:
    """The name says which process it belongs to."""
    return folder / f"{_PREFIX}{os.getpid()}-{os.urandom(6).hex()}"


def sweep(folder: Path) -> None:
    """Removes those that a killed Sluice left there."""
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if (found := _SPARE.fullmatch(name)) and _has_ended(int(found[1])):
                (folder / name).unlink()


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
