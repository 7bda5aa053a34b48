"""Regular expressions that are compiled on first use. Compiling them all would be a sixth of the start."""

import re
from functools import partial
from re import compile
from typing import Any, AnyStr, cast


class _Regex:
    __class__ = re.Pattern  # type: ignore[assignment]  # So that the functions of `re` take it.

    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        if name in ("match", "search"):  # Libraries keep these methods, which is not yet a use.
            return partial(self._call, name)
        return self._compiled(name)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(method)(*args, **kwargs)

    def _compiled(self, name: str) -> Any:
        if name not in vars(self):  # Later uses find it there, and do not come here.
            setattr(self, name, getattr(compile(self.pattern, self._flags), name))
        return vars(self)[name]


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Like `re.compile`, for constants."""
    return cast(re.Pattern[AnyStr], _Regex(pattern, flags))
