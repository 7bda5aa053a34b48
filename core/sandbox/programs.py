"""Finding the programs that Sluice itself starts outside the sandbox."""

import os
import shutil
from functools import cache

from sluice.core.files import absolute_path

_SYSTEM = "/usr/local/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin"


@cache
def program(name: str) -> str:
    """The system's own comes first: the PATH may lead into the workspace, where a sandboxed command can leave one."""
    return shutil.which(name, path=os.pathsep.join([*_SYSTEM, absolute_path()])) or name
