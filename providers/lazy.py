"""Regular expressions that are compiled on first use. Compiling them all would be a sixth of the start."""

import re
from typing import Any, AnyStr, cast


class _Regex:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)  # Later uses do not come here.
        return value


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Like `re.compile`, for constants. Use its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[AnyStr], _Regex(pattern, flags))
