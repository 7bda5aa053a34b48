"""Counting tokens without a tokenizer: an estimate from the kinds of characters, corrected by the server's counts."""

import math
import string
from typing import NamedTuple

from sluice.providers.messages import AssistantMessage, Message

IMAGE_TOKENS = 1200
FRAME_TOKENS = 8  # The role and the delimiters around a message.
CALL_TOKENS = 36  # The ids and the tags around a call and its result.
BYTES_PER_TOKEN = 4  # English prose. Nothing is estimated to be cheaper.
MAX_TOKENS_PER_CHARACTER = 3  # Nothing is estimated to be dearer.
LOWEST_SCALE, HIGHEST_SCALE = 0.4, 3.0
CREDIBLE_SHARE = 0.25  # No tokenizer gets this far under the estimate.
CLEAR_GROWTH = 64  # Fewer new tokens than this say more about the chat template than about the text.

LATER_BYTES = range(0x80, 0xC0)  # In UTF-8, those that follow the first byte of a character.
# Each byte of a text is replaced by the letter of its kind, and the letters are counted. "." is any other byte.
_KINDS = {
    "a": string.ascii_lowercase.encode(),
    "A": string.ascii_uppercase.encode(),
    "0": string.digits.encode(),
    " ": b" \t",
    "\n": b"\r\n",
    "+": LATER_BYTES,
    "2": range(0xC0, 0xE0),  # The first of two, three or four bytes.
    "3": range(0xE0, 0xF0),
    "4": range(0xF0, 0x100),
}
_KIND_BY_BYTE = {byte: kind for kind, members in _KINDS.items() for byte in members}
_TO_KINDS = "".join(_KIND_BY_BYTE.get(byte, ".") for byte in range(256)).encode()
# Tokens for each occurrence.
_COSTS = {
    "a": 0.21,
    "A": 0.45,
    "0": 0.9,
    " ": 0.1,
    "\n": 0.8,
    ".": 0.8,
    "2": 0.7,
    "3": 1.5,
    "4": 2.5,
    # A change of kind within a word ends a token, which is what makes hashes and base64 dear.
    "aA": 1.0,
    "0a": 0.7,
    "0A": 0.6,
    "..": -0.6,  # Runs of signs merge.
}


def estimate(text: str) -> int:
    kinds = text.encode(errors="replace").translate(_TO_KINDS).decode()
    tokens = 0.0
    for kind, cost in _COSTS.items():
        if kind in kinds:  # Much quicker than a count of none.
            tokens += cost * kinds.count(kind)
    return math.ceil(max(tokens, len(kinds) / BYTES_PER_TOKEN))


def weigh(message: Message) -> int:
    """The estimate for a whole message."""
    weight = FRAME_TOKENS + (estimate(message.text) if message.text else 0)
    if not isinstance(message, AssistantMessage):
        return weight + IMAGE_TOKENS * len(message.images)
    if message.reasoning and (message.calls or message.replay):  # Other reasoning is not sent back, as a rule.
        weight += estimate(message.reasoning)
    for call in message.calls:
        weight += CALL_TOKENS + estimate(call.name + call.arguments)
    return weight


class Scales(NamedTuple):
    """The server's tokens for each unit of weight."""

    overall: float = 1.0  # Over the whole prompt.
    highest: float = 1.0  # The most that `overall` has been.
    recent: float = 1.0  # Over the prompt's latest growth.


class Gauge:
    """Turns the weight of a growing prompt, which is its estimate, into the server's own tokens."""

    def __init__(self, scales: Scales | None = None) -> None:
        self.scale, self._highest, self._recent = scales or Scales()
        self._weight = 0  # Of the part that the server has seen.
        self.counted = 0  # The server's count of that part, if it gave one.
        self.has_risen = False  # Its counts have been seen to follow the prompt.

    @property
    def scales(self) -> Scales:
        """What holds for another prompt of the same conversation and model."""
        return Scales(self.scale, self._highest, self._recent)

    @property
    def cautious(self) -> float:
        """The scale for text that the server has not seen, which may be in another script."""
        return max(self._highest, self._recent)

    def count(self, weight: int) -> int:
        seen = self.counted or self._weight * self.scale
        unseen = (weight - self._weight) * self.cautious
        return math.ceil(seen + unseen)

    def assume(self, weight: int) -> None:
        """The server has seen this much, but in another prompt or without a count."""
        if not self.counted:
            self._weight = weight

    def observe(self, weight: int, tokens: int, *, only_grows: bool = True) -> bool:
        """Learn from the server's count of a prompt. False if it cannot be a count of the whole."""
        growth = weight - self._weight if self.counted else 0
        has_stalled = only_grows and growth >= CLEAR_GROWTH and tokens <= self.counted
        if has_stalled or tokens < weight * CREDIBLE_SHARE:
            return False
        if growth >= CLEAR_GROWTH:
            self._recent = min((tokens - self.counted) / growth, HIGHEST_SCALE)
            self.has_risen = True
        self.scale = min(max(tokens / weight, LOWEST_SCALE), HIGHEST_SCALE)
        self._highest = max(self._highest, self.scale)
        self._weight, self.counted = weight, tokens
        return True
