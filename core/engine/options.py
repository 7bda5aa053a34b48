"""Checking a conversation's own options."""

import math
from collections.abc import Callable, Mapping

from msgspec.structs import asdict

from sluice.core.errors import UsageError
from sluice.core.instructions.definition import MAIN, Definition
from sluice.core.instructions.main_agent import find_agent
from sluice.core.protocol import SetOptions
from sluice.core.settings import TierSettings, choice
from sluice.providers.options import Effort


def state_changes(
    options: SetOptions, definitions: Callable[[], Mapping[str, Definition]], tiers: TierSettings
) -> dict[str, object]:
    """The fields of `State` that the options set. An agent may bring its model. Raises `UsageError`."""
    changes = {name: value for name, value in asdict(options).items() if value is not None}
    if options.effort:
        changes["effort"] = choice(options.effort, Effort, "effort")
    if not 0 <= (options.max_cost or 0) < math.inf:
        raise UsageError("The spending limit must be a number of US dollars, or 0 for none.")
    if options.agent:
        definition = find_agent(options.agent, definitions())
        changes["agent"] = "" if definition.id == MAIN else definition.id
        model = definition.model if "/" in definition.model else getattr(tiers, definition.model, "")
        if changes["agent"] and model:
            changes["model"] = model
    return changes
