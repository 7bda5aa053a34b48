"""Entries and cards in words, which every frontend and the export share."""

from collections.abc import Iterable

from sluice.core.entries import Compaction, StopReason, Task, TurnEnd
from sluice.core.protocol import Card
from sluice.core.text import count

_STOPS: dict[StopReason, str] = {
    "finished": "",
    "length": "The reply reached the model's length limit. {go_on} for the rest.",
    "refusal": "The model refused. Reword the request, or choose another model with {model}.",
    "interrupted": "Stopped. {resume}",
    "error": "Your message is kept: {retry}.",
    "step_limit": "The turn reached its step limit (max_steps). {go_on} to go on.",
    "cost_limit": "The spending limit is reached. {raise_limit}.",
    "repeating": "Stopped, because the model kept repeating itself. Give it a hint, or try {model}.",
    "blocked": "",
    "timeout": "The time limit ran out. Try a smaller task.",
}
_IN_A_CHAT = {
    "go_on": "Say “continue”",
    "model": "/model",
    "raise_limit": "/max-cost DOLLARS raises it, and “continue” goes on",
    "resume": "Send a message to go on, or /retry.",
    "retry": "/retry sends it again",
}
_IN_A_SHELL = {
    "go_on": "Run `sluice run -c continue`",
    "model": "--model",
    "raise_limit": "`sluice run -c --max-cost DOLLARS continue` raises it and goes on",
    "resume": "`sluice run -c PROMPT` goes on.",
    "retry": "`sluice run -c continue` tries again",
}
_COMPACTIONS = {
    "microcompact": "Old tool results cleared",
    "summary": "Earlier messages summarised",
    "digest": "Earlier messages cut to a digest",
    "undone": "Compaction undone",
}


def describe_stop(end: TurnEnd, *, headless: bool = False) -> str:
    words = _STOPS[end.stop_reason].format_map(_IN_A_SHELL if headless else _IN_A_CHAT)
    return f"{end.error} {words}".strip()


def describe_changes(end: TurnEnd) -> str:
    """Nothing if they are not known, or if an error already says that nothing came of the turn."""
    if end.changes is None or (end.stop_reason in ("error", "blocked") and not end.changes):
        return ""
    return f"Changed {count(len(end.changes), 'file')}" if end.changes else "No files changed"


def describe_asker(card: Card) -> str:
    return f"{card.agent} asks" if card.agent else "Waiting for you"


def describe_compaction(marker: Compaction) -> str:
    return f"{_COMPACTIONS[marker.kind]}: {marker.tokens_before:,} → {marker.tokens_after:,} tokens"


def describe_tasks(tasks: Iterable[Task]) -> str:
    return "\n".join(f"[{task.status}] {task.text}" for task in tasks)
