"""How a window is shared out. Every figure is a fraction of it, so that 4,096 works as well as a million."""

import math
from collections.abc import Sequence

from msgspec import Struct

from sluice.core.context.cutting import fair_limit

MAX_RESULT_BYTES = 128 * 1024
MIN_RESULT_BYTES = 256
MAX_SUMMARY_TOKENS = 2000
SMALL_WINDOW = 16_384
MIN_FREE = 64  # Tokens. With less room than this, no conversation is possible.


def result_bytes(window: int) -> int:
    """The most for one tool result: in prose, an eighth of the window."""
    return min(MAX_RESULT_BYTES, window // 2)


class Budget(Struct, frozen=True):
    """In the server's tokens."""

    window: int
    fixed: int  # The system prompt and the tools.
    live: int = 0  # The requests that stay word for word.
    max_output: int | None = None
    max_input: int | None = None  # Where a price tier or a rate limit starts.
    has_thinking_budget: bool = False  # The model is told how long to think, by the room for its reply.

    @property
    def limit(self) -> int:
        """The largest request. The rest is for the reply."""
        limit = self.window - min(self.window // 8, self.max_output or self.window)
        if self.max_input and self.fixed + self.live <= self.max_input * 3 // 4:  # Or else compaction cannot help.
            return min(limit, self.max_input)
        return limit

    @property
    def has_room(self) -> bool:
        return self.limit - self.fixed >= MIN_FREE

    @property
    def free(self) -> int:
        """The room for history that compaction can win back."""
        return max(MIN_FREE, self.limit - self.fixed - self.live)

    @property
    def threshold(self) -> int:
        """Compaction starts above this."""
        return self.limit - self.free // 4

    @property
    def target(self) -> int:
        """It has worked if it gets below this."""
        return self.limit - self.free * 2 // 5

    @property
    def after_clearing(self) -> int:
        """Clearing stops here. Each time costs the server's cache, so it goes a little below the target if it can."""
        return self.limit - self.free // 2

    @property
    def summary(self) -> int:
        """The size that a summary should keep to."""
        return min(MAX_SUMMARY_TOKENS, self.free // 5)

    @property
    def carried(self) -> int:
        """For what stands beside a summary word for word."""
        return self.free // 6

    @property
    def recent_after_summary(self) -> int:
        """How much of the latest history a summary leaves as it is."""
        return self.free // 5

    @property
    def recent_after_clearing(self) -> int:
        """How much of the latest history keeps its tool results."""
        return self.free * 3 // 10

    @property
    def reasoning_chars(self) -> float:
        """For one reply. On a small window, about half of it."""
        return self.window * 2 if self.window <= SMALL_WINDOW else math.inf

    @property
    def allowance(self) -> int:
        """For one message of the user's. It leaves room for a summary and a step."""
        return max(MIN_FREE, min(self.window // 2, (self.limit - self.fixed) * 5 // 6))

    def bytes_per_result(self, sizes: Sequence[int], used: int, scale: float) -> int:
        """The results of one reply must fit together, beside the live request. Small ones leave room for large ones.

        `sizes` are the most that those to come will need, and `used` is what the earlier ones took.
        """
        # A byte is seldom more than two thirds of a token, so together they may have 1.5 bytes for each free one.
        free = int(self.free / scale)
        return max(MIN_RESULT_BYTES, min(result_bytes(self.window), free, fair_limit(sizes, free * 3 // 2 - used)))
