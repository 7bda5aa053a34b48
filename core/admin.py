"""What the subcommands need beyond the API, to manage models, connections and the policy. It is slow to import."""

from sluice.core.commands.compose import attach
from sluice.core.commands.policy import PolicyCheck
from sluice.core.commands.setup import install_starter, starter_row
from sluice.core.connections.connection import Connection
from sluice.core.connections.manage import (
    add_server,
    connection_facts,
    import_servers,
    remove,
    settings_for,
    sign_in,
    sign_out,
    why_it_cannot_start,
)
from sluice.core.connections.mcp_json import MAX_BYTES, parse_servers, read_servers
from sluice.core.engine.models import (
    chosen_models,
    facts,
    in_use,
    key_source,
    load,
    parse_window,
    survey,
    unload,
    worth_telling,
)
from sluice.core.engine.undo import Move, plan_redo, plan_undo, unsure_changes
from sluice.core.patterns.tables import source
from sluice.core.sandbox import bubblewrap
from sluice.core.sandbox import work as work_sandbox
from sluice.core.settings import Scope, choice
from sluice.core.tools.arguments import as_object
from sluice.core.tools.schemas import total_tokens

__all__ = [
    "MAX_BYTES",
    "Connection",
    "Move",
    "PolicyCheck",
    "Scope",
    "add_server",
    "as_object",
    "attach",
    "bubblewrap",
    "choice",
    "chosen_models",
    "connection_facts",
    "facts",
    "import_servers",
    "in_use",
    "install_starter",
    "key_source",
    "load",
    "parse_servers",
    "parse_window",
    "plan_redo",
    "plan_undo",
    "read_servers",
    "remove",
    "settings_for",
    "sign_in",
    "sign_out",
    "source",
    "starter_row",
    "survey",
    "total_tokens",
    "unload",
    "unsure_changes",
    "why_it_cannot_start",
    "work_sandbox",
    "worth_telling",
]
