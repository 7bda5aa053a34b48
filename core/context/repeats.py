"""Noticing a model that makes the same call over and over, and gets nowhere."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from sluice.core.context.cutting import cut
from sluice.core.context.view import View
from sluice.core.entries import Result
from sluice.core.tools.tool import Tool

WARN_AT, STOP_AT = 3, 5  # Times that a call has had the same result.
DRIFT = 0.25  # What a result counts for if only its numbers have changed: those may be a clock, or progress.
_NO_DIGITS = str.maketrans("", "", "0123456789")
CAUSE_BYTES = 600


def _canonical(arguments: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        return json.dumps(json.loads(arguments), sort_keys=True)
    return arguments


class _Run(Struct):
    """The times in a row that one call has had much the same result."""

    shape: int  # The hash of that result without its numbers.
    exact: int = 0  # The hash of the last one.
    times: int = 0
    weight: float = 0
    warned_in: int | None = None  # The step.


class Repeats:
    """The calls of one turn since it last made progress, which takes a new call that changes something."""

    def __init__(self, find_tool: Callable[[str], Tool[Any] | None]) -> None:
        self._find_tool = find_tool
        self.stuck = False
        self._made: set[int] = set()  # The hash of each call that has succeeded.
        self._runs: dict[int, _Run] = {}

    def reset(self) -> None:
        self.stuck = False
        self._made.clear()
        self._runs.clear()

    def notice(self, result: Result, view: View, size: int) -> str:
        """Take note of a result. If it has come once too often, returns at most `size` bytes to show instead."""
        if not (call := next((call for call in view.calls if call.id == result.call_id), None)):
            return ""
        if (result.tool, result.summary) == ("job", "is running") and result.subject.startswith("wait"):
            return ""  # A quiet build takes as many waits as it takes.
        key = hash((call.name, _canonical(call.arguments)))
        if not result.is_error and key not in self._made:
            self._made.add(key)
            if self._may_have_changed_something(result):
                self.stuck = False
                self._runs.clear()
        run = self._count(key, result)
        if run.weight < WARN_AT:
            return ""
        if run.warned_in is None:
            run.warned_in = view.unread_from
        self.stuck |= run.weight >= STOP_AT and run.warned_in < view.unread_from
        if result.is_error:
            advice = f"failed {run.times} times in the same way. Do something else."
        else:
            advice = f"gave the same result {run.times} times. Use that result, or do something else."
        warning = f"[You are repeating yourself: this call {advice}]\n"
        # An error names its cause first and its repair last, and the cut keeps both ends.
        return warning + cut(result.text, min(CAUSE_BYTES if result.is_error else size, size - len(warning)))

    def _may_have_changed_something(self, result: Result) -> bool:
        tool = self._find_tool(result.tool)
        only_reads = tool and tool.concurrent  # No other kind of tool may run side by side.
        return bool(result.diff or result.child or not only_reads)

    def _count(self, key: int, result: Result) -> _Run:
        exact, shape = hash((result.text, result.images)), hash((result.text.translate(_NO_DIGITS), result.images))
        if not (run := self._runs.get(key)) or run.shape != shape:
            run = self._runs[key] = _Run(shape, exact)
        run.weight += 1 if run.exact == exact else DRIFT
        run.times, run.exact = run.times + 1, exact
        return run
