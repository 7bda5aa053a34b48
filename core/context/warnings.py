"""Warnings about the prompt, which would otherwise come again with every request."""

from collections.abc import Callable


class Warnings:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._topics: set[str] = set()

    def once(self, text: str, topic: str = "") -> None:
        """Tell the user, unless they have had a warning on this topic, or with this text."""
        if (topic or text) not in self._topics:
            self._topics.add(topic or text)
            self._notify(text)
