"""Noticing a reply that has degenerated: it repeats one piece of text, and would do so until the window is full."""

MIN_RUN_CHARS, MAX_RUN_CHARS = 4000, 16_000
MIN_REPEATS = 12
CUT_SHORT = "\n[Cut short: from here on it only repeated itself.]"


def _period(text: str) -> int:
    """The length of the piece that the text repeats throughout, or 0 if there is none."""
    period = text.find(text[: len(text) // 2], 1)
    return period if 0 < period <= len(text) // MIN_REPEATS and text[period:] == text[:-period] else 0


class RepetitionGuard:
    """Follows a stream of text. It takes a long run, as tables and code repeat themselves for good reasons."""

    def __init__(self, window: int | None) -> None:
        self._run_chars = max(MIN_RUN_CHARS, min(window // 2, MAX_RUN_CHARS)) if window else MAX_RUN_CHARS
        self._pieces: list[str] = []  # The end of the text.
        self._unchecked = 0  # Characters.
        self.tripped = False

    def feed(self, piece: str) -> None:
        self._pieces.append(piece)
        self._unchecked += len(piece)
        if self._unchecked >= self._run_chars // 4:
            tail = "".join(self._pieces)[-self._run_chars :]
            self._pieces, self._unchecked = [tail], 0
            self.tripped = self.tripped or (len(tail) == self._run_chars and bool(_period(tail)))

    def without_repeats(self, text: str) -> str:
        """The text as far as the first of its repeats, if it ends in a run of them."""
        start = len(text) - self._run_chars
        if start < 0 or not (period := _period(text[start:])):
            return text
        while start and text[start - 1] == text[start - 1 + period]:
            start -= 1
        return text[: start + period].rstrip() + CUT_SHORT
