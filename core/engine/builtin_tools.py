"""The built-in tools, in the order in which they are advertised."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sluice.core.context.disclosures import Disclosures
from sluice.core.context.paging import ResultRead
from sluice.core.engine.spawn import SpawnSubagent
from sluice.core.engine.subagents import delegate
from sluice.core.instructions.skill_search import SkillSearch
from sluice.core.instructions.skills import find_skills
from sluice.core.memory.tools import MemoryRead, MemorySearch, MemoryWrite
from sluice.core.tools.builtin.ask_user import AskUser
from sluice.core.tools.builtin.edit import EditFile, WriteFile
from sluice.core.tools.builtin.grep import Grep
from sluice.core.tools.builtin.job import JobControl
from sluice.core.tools.builtin.read import ListDir, ReadFile
from sluice.core.tools.builtin.search import GlobFiles
from sluice.core.tools.builtin.shell import Shell
from sluice.core.tools.builtin.task_list import SetTaskList
from sluice.core.tools.builtin.web import WebFetch
from sluice.core.tools.tool import Tool

if TYPE_CHECKING:
    from sluice.core.engine.runtime import Runtime


def builtin_tools(runtime: Runtime) -> tuple[Tool[Any], ...]:
    """Each is constructed with what it needs beyond a `ToolContext`."""

    @lru_cache(32)
    def stored(log_id: str) -> Disclosures:
        return Disclosures(runtime.store.open(log_id), runtime.is_local)

    def without_shown(log_id: str, text: str) -> str:
        agent = runtime.agents.get(log_id)
        return (agent.context.egress.disclosures if agent else stored(log_id)).hide(text)

    return (
        ReadFile(),
        ListDir(),
        GlobFiles(),
        Grep(),
        EditFile(),
        WriteFile(),
        Shell(),
        JobControl(),
        SetTaskList(),
        *([AskUser()] if runtime.capabilities.can_ask else []),
        WebFetch(),
        ResultRead(lambda log, result_id: runtime.agents[log.id].context.egress.shown_to(result_id)),
        MemorySearch(runtime.memory, runtime.store.db, lambda: runtime.connections.synced(), without_shown),
        MemoryRead(runtime.memory),
        MemoryWrite(runtime.memory, without_shown),
        SkillSearch(lambda: find_skills(runtime.sources).for_model),
        SpawnSubagent(
            runtime.roster,
            lambda: runtime.providers,
            lambda name: runtime.connections.named(name).name,
            runtime.agents,
            runtime.send_to,
            runtime.reconsider_cards,
            lambda job, parent, call_id: delegate(job, parent, call_id, runtime.store, runtime.catalog),
        ),
    )
