"""Every slash command. A handler's module is imported when the command is first used."""

from __future__ import annotations

import pkgutil
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from sluice.core.commands.frontend import Frontend
    from sluice.core.engine.conversation import Conversation
    from sluice.core.engine.runtime import Runtime
    from sluice.core.entries import User

    Handler = Callable[[Conversation, Frontend, str], Awaitable[User | None]]  # It may give a message to send.


class Command(Struct, frozen=True):
    name: str
    argument: str
    help: str
    run: Handler


def _command(usage: str, help: str, handler: str) -> Command:
    async def run(chat: Conversation, ui: Frontend, argument: str) -> User | None:
        loaded: Handler = pkgutil.resolve_name(f"sluice.core.commands.{handler}")
        return await loaded(chat, ui, argument)

    name, _, argument = usage.partition(" ")
    return Command(name, argument, help, run)


BUILT_IN = (
    _command("help", "List the keys and commands", "general:show_help"),
    _command("new", "Start a conversation", "conversations:new"),
    _command("switch [QUERY]", "Search, open, rename or delete conversations", "conversations:switch"),
    _command("rename [TITLE]", "Rename this conversation", "conversations:rename"),
    _command("fork", "Go on in a copy of this conversation", "conversations:fork"),
    _command("delete", "Delete this conversation", "conversations:delete"),
    _command("export [FILE]", "Save this conversation as .md or .json", "conversations:export"),
    _command("import FILE", "Open a conversation that was exported as JSON", "conversations:import_file"),
    _command("retry", "Ask for the last reply again", "messages:retry"),
    _command("edit", "Change an earlier message, in a fork", "messages:edit"),
    _command("later TEXT", "Queue a message for after the running turn", "submit:later"),
    _command("queue", "Edit the messages that wait for the model", "messages:edit_queue"),
    _command("history", "Put an earlier message into the draft", "messages:history"),
    _command("copy", "Copy a message or code block as its source", "messages:copy"),
    _command("details", "Read a tool's whole output, reasoning or a summary", "messages:details"),
    _command("find [TEXT]", "Search this transcript", "general:find"),
    _command("model [PROVIDER/MODEL]", "Choose, load or unload a model", "models:choose"),
    _command("effort [LEVEL]", "Set how much the model reasons", "options:effort"),
    _command("max-cost [DOLLARS|off]", "Show or set the spending limit", "options:max_cost"),
    _command("system [TEXT|default]", "Edit the system prompt", "options:system"),
    _command("tools [on|off]", "Switch tools; without them it is a plain chat", "options:tools"),
    _command("setup", "Set up a starter model, a server or a key", "setup:setup"),
    _command("auto [on|off]", "Switch auto-accept", "general:auto"),
    _command("work [on|off|always]", "Switch work mode: edits and sandboxed commands run unasked", "general:work"),
    _command(
        "plan [on|off|TEXT]", "Switch plan mode, in which nothing can be changed, or ask for a plan", "general:plan"
    ),
    _command("rules", "List and remove approval rules", "approvals:rules"),
    _command("audit", "Show each decision on a call, and who made it", "approvals:audit"),
    _command("trust", "Trust this workspace's own configuration, or stop", "approvals:trust"),
    _command("diff [turn]", "Review the changed files: read, revert, comment", "undo:diff"),
    _command("undo [files|conversation]", "Take back the last turn and its file changes", "undo:undo"),
    _command("rewind [files|conversation]", "Go back to an earlier message, files included", "undo:rewind"),
    _command("redo", "Bring back what was undone", "undo:redo"),
    _command("compact [FOCUS]", "Summarise the history now", "context:compact"),
    _command("uncompact", "Undo the last compaction", "context:uncompact"),
    _command("context", "Show what fills the model's window", "context:show"),
    _command("memory [undo]", "Read or edit this workspace's memory", "memory:memory"),
    _command("init [TEXT]", "Have the model draft an AGENTS.md", "instructions:init"),
    _command("instructions", "Show the instructions, skills, commands and hooks in force", "instructions:show"),
    _command("import-setup", "Import other programs' instructions and MCP servers", "import_setup:import_setup"),
    _command("jobs", "Read or stop background commands", "jobs:jobs"),
    _command("background", "Send the running command to the background", "jobs:background"),
    _command("tasks", "Show the model's task list", "jobs:tasks"),
    _command("connections", "Manage MCP servers, their scopes and sync", "connections:connections"),
    _command("agents [NAME|reload]", "List agents, and open sub-agents' transcripts", "agents:agents"),
    _command("usage", "Show the branch, modes, rules, tokens and cost", "general:usage"),
    _command("announcements", "Show what has been announced", "general:announcements"),
    _command("theme [NAME]", "Choose a theme", "general:theme"),
    _command("stop", "Interrupt the turn", "general:stop"),
    _command("quit", "Leave Sluice", "general:leave"),
)
ALIASES = {"exit": "quit", "clear": "new", "resume": "switch", "models": "model", "mcp": "connections"}
BUILT_IN_NAMES = {command.name for command in BUILT_IN}


def commands(runtime: Runtime) -> dict[str, Command]:
    """The built-in commands, the user's own, and servers' prompts. Each call reads a few folders."""
    from sluice.core.commands.custom import custom_commands

    found = {command.name: command for command in (*BUILT_IN, *custom_commands(runtime))}
    if "connections" in vars(runtime):  # Until then, no server is known.
        from sluice.core.commands.server_content import prompt_commands

        found |= {command.name: command for command in prompt_commands(runtime) if command.name not in found}
    return found
