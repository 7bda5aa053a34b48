"""Reasoning that the server left in the text, between <think> tags."""

import re

from sluice.providers import lazy
from sluice.providers.small.forms import ends_in_argument
from sluice.providers.small.quoting import Quoting

_CLOSERS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}
_TAGS = (*_CLOSERS, "</think>")
_LONGEST_TAG = max(map(len, _CLOSERS.values()))
_TAG = lazy.regex("|".join(map(re.escape, _TAGS)))


def _partial(text: str, tags: tuple[str, ...]) -> int:
    """Where an ending begins that more text could make into one of the tags."""
    for start in range(max(0, len(text) - _LONGEST_TAG + 1), len(text)):
        if text[start] in "<[" and any(tag.startswith(text[start:]) for tag in tags):
            return start
    return len(text)


class Thoughts:
    """Splits a stream of text into (reasoning, answer)."""

    def __init__(self) -> None:
        self.unopened = False  # Set by a closing tag alone: the answer given out before it was reasoning.
        self._quoting = Quoting()
        self._held = ""  # What may be the start of a tag.
        self._closer = ""  # Within a thought, the tag that will end it.
        self._tagged = False  # There has been a tag, real or only talked about.
        self._trim = False  # White space is dropped until something else comes.
        self._thought: list[str] = []
        self._answer: list[str] = []
        self._said: list[str] = []  # The answer since the last thought.

    def feed(self, piece: str, *, last: bool = False) -> tuple[str, str]:
        text, at = self._held + piece, 0
        self._thought, self._answer = [], []
        while found := self._next_tag(text, at):
            start, tag = found
            self._give(text[at:start])
            at = start + len(tag)
            if self._closer:
                self._closer, self._trim = "", not self._quoting.begun
            elif at == len(text) and not last:  # The next character tells whether the tag is meant.
                end = start
                break
            else:
                self._meet(tag, after=text[at : at + 1])
        else:
            awaited = (self._closer,) if self._closer else _TAGS
            end = len(text) if last else max(at, _partial(text, awaited))
            self._give(text[at:end])
        self._held = text[end:]
        return "".join(self._thought), "".join(self._answer)

    def _next_tag(self, text: str, at: int) -> tuple[int, str] | None:
        if self._closer:
            start = text.find(self._closer, at)
            return (start, self._closer) if start >= 0 else None
        tag = _TAG.search(text, at)
        return (tag.start(), tag[0]) if tag else None

    def _give(self, part: str) -> None:
        if self._trim:
            part = part.lstrip()
            self._trim = not part
        if self._closer:
            self._thought.append(part)
        else:
            self._answer.append(part)
            self._said.append(part)
            self._quoting.read(part)

    def _meet(self, tag: str, after: str) -> None:
        """A tag outside any thought."""
        opens, closes = self._opens(tag, after), self._closes(tag)
        if (opens or closes) and ends_in_argument("".join(self._said)):  # As in a file that a call is to write.
            self._give(tag)
        elif opens:
            self._said = []
            self._closer, self._trim = _CLOSERS[tag], True
        elif closes:
            self._thought, self._answer, self._said = self._answer, [], []
            self._quoting = Quoting()
            self.unopened = self._trim = True
        else:
            self._give(tag)
        self._tagged = True

    def _opens(self, tag: str, after: str) -> bool:
        """Once the answer has begun, a tag that is only talked about is commoner than a real one."""
        quoting = self._quoting
        if tag not in _CLOSERS or quoting.inside:
            return False
        return not quoting.begun or (
            tag == "<think>" and (after == "\n" or after.isalnum()) and not quoting.example_follows
        )

    def _closes(self, tag: str) -> bool:
        """Some templates put the opening tag in the prompt."""
        return tag == "</think>" and not (self._tagged or self._quoting.inside or self._quoting.line.endswith(" "))
