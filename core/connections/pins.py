"""The definitions under which a server's tools were allowed. A server can change a tool at any time."""

import difflib
import json
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sluice.core.connections.cache import ListedTool
from sluice.core.store.database import storable
from sluice.core.store.store import Store

_FACT = "pinned tools"


class Pins:
    """A tool is pinned when it is first listed, and again when the user allows it after a change."""

    def __init__(self, store: Store, identity: str, folder: Path | None) -> None:
        """`folder` is the workspace, if the server is pointed at it. Its name in a definition is no change."""
        self._folder = folder
        self._store = store
        self._owner = f"server {identity}"
        self._pinned: dict[str, ListedTool] | None = None

    def _load(self) -> dict[str, ListedTool]:
        self._pinned = self._store.fact(self._owner, _FACT, dict[str, ListedTool]) or {}
        return self._pinned

    def _anywhere(self, tool: ListedTool) -> ListedTool:
        if not self._folder:
            return tool
        folder = json.dumps(str(self._folder))[1:-1]
        return msgspec.json.decode(
            json.dumps(msgspec.to_builtins(tool)).replace(folder, "${workspaceFolder}"), type=ListedTool
        )

    def add(self, tools: Iterable[ListedTool]) -> None:
        """Pin those that have no pin yet."""
        pinned = self._load()
        if new := {tool.name: self._anywhere(tool) for tool in tools if tool.name not in pinned}:
            self._save(pinned | new)

    def accept(self, tool: ListedTool) -> None:
        self._save(self._load() | {tool.name: self._anywhere(tool)})

    def _save(self, pinned: dict[str, ListedTool]) -> None:
        self._store.set_fact(self._owner, _FACT, pinned)
        self._pinned = pinned

    def change_in(self, tool: ListedTool) -> str:
        """A unified diff from its pinned definition. Empty if that still holds."""
        pinned = (self._load() if self._pinned is None else self._pinned).get(tool.name, tool)
        if pinned in (tool, self._anywhere(tool)):
            return ""
        return "\n".join(
            difflib.unified_diff(_lines(pinned), _lines(self._anywhere(tool)), "as allowed", "now", lineterm="")
        )


def _lines(tool: ListedTool) -> list[str]:
    """The store has hidden any key in the pinned one."""
    schema = json.dumps(tool.schema, indent=1, ensure_ascii=False, sort_keys=True)
    text = f"read-only: {'yes' if tool.read_only else 'no'}\ndescription: {tool.description}\nparameters: {schema}"
    return storable(text).splitlines()
