"""Noticing a model that makes the same failing call over and over."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from sluice.core.context.cutting import cut
from sluice.core.context.view import View
from sluice.core.entries import Result
from sluice.core.tools.tool import Tool
from sluice.providers.messages import ToolCall

WARN_AT, STOP_AT = 3, 5  # Failures of the same kind.
CAUSE_BYTES = 600


def _canonical(arguments: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        return json.dumps(json.loads(arguments), sort_keys=True)
    return arguments


class Repeats:
    """The failures of one turn since its last successful change."""

    def __init__(self, find_tool: Callable[[str], Tool[Any] | None]) -> None:
        self._find_tool = find_tool
        self.stuck = False
        self._counts: Counter[int] = Counter()  # By the hash of a call and its error.
        self._warned_in: dict[int, int] = {}  # The step in which each was first warned of.

    def reset(self) -> None:
        self.stuck = False
        self._counts.clear()
        self._warned_in.clear()

    def notice(self, result: Result, view: View, size: int) -> str:
        """Take note of a result. If it is a failure once too often, returns at most `size` bytes to show instead."""
        if not result.is_error:
            if self._changed_something(result):
                self.reset()
            return ""
        call = next((call for call in view.calls if call.id == result.call_id), None)
        return self._count_failure(call, result, view.unread_from, size) if call else ""

    def _changed_something(self, result: Result) -> bool:
        tool = self._find_tool(result.tool)
        only_reads = tool and tool.concurrent  # No other kind of tool may run side by side.
        return bool(result.diff or result.child or not only_reads)

    def _count_failure(self, call: ToolCall, result: Result, step: int, size: int) -> str:
        key = hash((call.name, _canonical(call.arguments), result.text))
        self._counts[key] += 1
        if (times := self._counts[key]) < WARN_AT:
            return ""
        has_read_warning = self._warned_in.setdefault(key, step) < step
        if times >= STOP_AT and has_read_warning:
            self.stuck = True
        warning = f"[You are repeating yourself: this call failed {times} times in the same way. Do something else.]\n"
        # An error names its cause first and its repair last, and the cut keeps both ends.
        return warning + cut(result.text, min(CAUSE_BYTES, size - len(warning)))
