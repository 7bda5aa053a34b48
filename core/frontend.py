"""What an interactive frontend needs beyond the API: commands, dialogs and reading a log. It is quick to import."""

from typing import TYPE_CHECKING

from sluice.core.commands.answers import answer_card
from sluice.core.commands.completion import Files, Suggestion, Word, suggest_commands, word_before
from sluice.core.commands.frontend import Frontend, Opening
from sluice.core.commands.navigation import edit_from
from sluice.core.commands.options import parse_cost, parse_effort
from sluice.core.commands.overview import Standing, home_relative, loaded, standing
from sluice.core.commands.review import Review, Spot
from sluice.core.commands.submit import (
    before_draft,
    command_in,
    farewell,
    is_command,
    send_message,
    send_prompt,
    shell_line,
    submit,
    welcome,
)
from sluice.core.commands.table import BUILT_IN, commands
from sluice.core.crash import explain
from sluice.core.dialogs import Action, Menu, Picked, Progress, Report, Row
from sluice.core.engine.conversation import MESSAGE_CHARS
from sluice.core.store.log import END, REASONING, TEXT, USER_OUTPUT, Log, searchable
from sluice.core.store.timing import turn_seconds
from sluice.core.wording import describe_asker, describe_changes, describe_compaction, describe_stop

if TYPE_CHECKING:
    from sluice.core.snapshots.diffs import FileDiff as FileDiff
from pathlib import Path

from sluice.providers.messages import Json

__all__ = [
    "BUILT_IN",
    "END",
    "MESSAGE_CHARS",
    "REASONING",
    "TEXT",
    "USER_OUTPUT",
    "Action",
    "Files",
    "Frontend",
    "Log",
    "Menu",
    "Opening",
    "Picked",
    "Progress",
    "Report",
    "Review",
    "Row",
    "Spot",
    "Standing",
    "Suggestion",
    "Word",
    "answer_card",
    "as_output",
    "before_draft",
    "command_in",
    "commands",
    "describe_asker",
    "describe_changes",
    "describe_compaction",
    "describe_stop",
    "edit_from",
    "explain",
    "farewell",
    "home_relative",
    "is_command",
    "loaded",
    "parse_cost",
    "parse_effort",
    "read_schema",
    "searchable",
    "send_message",
    "send_prompt",
    "shell_line",
    "standing",
    "submit",
    "suggest_commands",
    "turn_seconds",
    "welcome",
    "word_before",
]


def read_schema(path: Path) -> Json:
    """The JSON Schema in this file, for a message's `output_schema`."""
    from sluice.core import output_schema  # jsonschema is slow to import.

    return output_schema.read_schema(path)


def as_output(reply: str) -> str:
    """The JSON in a reply that was held to a schema."""
    from sluice.core import output_schema

    return output_schema.as_output(reply)
