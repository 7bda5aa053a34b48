"""What an agent is and may use: its definition, narrowed by those of the agents that it answers to."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from sluice.core.instructions.definition import ARCHIVIST, MAIN, Confinement, Definition, strictest
from sluice.core.tools.tool import Tool

MAX_DEPTH = 2


class Role(Struct):
    definition: Definition
    parent: Role | None = None
    is_fork: bool = False  # It starts with its parent's prompt and history.
    toolkit: str = ""  # The one connection whose tools it may use.

    @property
    def is_main(self) -> bool:
        return self.definition.id == MAIN

    @property
    def is_archivist(self) -> bool:
        return self.definition.id == ARCHIVIST

    @property
    def name(self) -> str:
        """As cards and transcripts show it. Empty for the main agent."""
        return "" if self.is_main else self.definition.id

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def origin(self) -> Role:
        """The agent whose prompt and history it has: itself, unless it is a fork."""
        return self.parent.origin if self.parent and self.is_fork else self

    @property
    def confinement(self) -> Confinement:
        return strictest(self.definition.sandbox, self.parent.confinement if self.parent else "none")

    def excludes(self, tool: Tool[Any]) -> str:
        """Why this agent may not use the tool. Empty if it may."""
        name, definition = tool.spec.name, self.definition
        is_selected = tool.is_bridge or tool.is_plumbing or definition.selects(name, tool.connection)
        is_selected = is_selected or (name == "job" and definition.selects("shell", ""))  # It can start one.
        if definition.disallows(name) or not is_selected:
            return f"{name} is not among the tools of the {definition.id} agent."
        if self.toolkit and tool.connection not in ("", self.toolkit):
            return f"The {definition.id} agent is bound to {self.toolkit}."
        if definition.sandbox == "read_only" and tool.writes:
            return f"The {definition.id} agent is read-only."
        if tool.delegates and self.depth >= MAX_DEPTH:
            return f"Sub-agents nest {MAX_DEPTH} deep at most. Do the task yourself."
        return self.parent.excludes(tool) if self.parent else ""
