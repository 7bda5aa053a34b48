"""What import-linter's contracts cannot say. Imports for types and inside functions count too."""

import grimp
import pytest

from sluice.core.engine.builtin_tools import builtin_tools
from sluice.core.gate.rules import READ_TOOLS, WRITE_TOOLS

MAX_CYCLE = 4
FOR_FRONTENDS = {"admin", "api", "entries", "errors", "files", "frontend", "protocol", "text"}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("sluice.core", "sluice.providers", "sluice.tui", cache_dir=None)


def test_no_import_cycle_is_large(graph):
    for module in graph.modules:
        cycle = graph.find_upstream_modules(module) & graph.find_downstream_modules(module) | {module}
        assert len(cycle) <= MAX_CYCLE, sorted(cycle)


def test_frontends_import_only_the_facades_and_the_data(graph):
    for module in graph.find_descendants("sluice.tui"):
        imported = graph.find_modules_directly_imported_by(module)
        of_core = {name.removeprefix("sluice.core.") for name in imported if name.startswith("sluice.core")}
        assert of_core <= FOR_FRONTENDS, module


async def test_the_rule_words_for_reads_and_edits_agree_with_the_tools_traits(runtime):
    """Rules are checked at start-up, before any tool is imported, so their grammar spells these names out."""
    tools = builtin_tools(runtime)
    assert {tool.spec.name for tool in tools if tool.kind == "edit"} == set(WRITE_TOOLS)
    assert {tool.spec.name for tool in tools if tool.kind in ("read", "search")} == set(READ_TOOLS)
