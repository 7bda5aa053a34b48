"""A file's tags and access list, which are extended attributes. Python can reach those only on Linux."""

import contextlib
import os
import sys
from pathlib import Path

Attributes = dict[bytes, bytes]

_KEPT = "user.", "system.posix_acl_access"  # The others are the system's to give.


def attributes_of(path: str) -> Attributes:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            names = (name for name in os.listxattr(path, follow_symlinks=False) if name.startswith(_KEPT))
            return {os.fsencode(name): os.getxattr(path, name, follow_symlinks=False) for name in names}
    return {}


def set_attributes(path: Path, attributes: Attributes) -> None:
    if sys.platform == "linux":
        for name in sorted(attributes, reverse=True):  # The access list comes last, as it may forbid writing.
            with contextlib.suppress(OSError):
                os.setxattr(path, name, attributes[name])
