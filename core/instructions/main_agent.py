"""What a conversation's main agent is: its definition, with the conversation's own choices laid over it."""

from collections.abc import Mapping

from msgspec.structs import replace

from sluice.core.entries import State
from sluice.core.errors import UsageError
from sluice.core.instructions.definition import ARCHIVIST, FORK, MAIN, Definition, normal_id, strictest

PLAIN_PROMPT = "You are Sluice, an assistant in the user's terminal. Be brief."


def find_agent(name: str, definitions: Mapping[str, Definition]) -> Definition:
    """The definition of that name, if it can be a main agent."""
    choices = {key: definition for key, definition in definitions.items() if key not in (ARCHIVIST, FORK)}
    if normal_id(name) not in choices:
        raise UsageError(
            f"There is no agent {name!r} to talk to. Choose one of {', '.join(choices)}. "
            "A workspace's own agents need /trust."
        )
    return choices[normal_id(name)]


def main_definition(state: State, definitions: Mapping[str, Definition]) -> Definition:
    """A chosen agent stays within the limits that the user has put on the usual one. One that is gone has no tools."""
    usual = definitions[MAIN]
    chosen = definitions.get(state.agent or MAIN)
    has_tools = state.tools and chosen is not None
    chosen = chosen or usual
    return replace(
        chosen,
        id=MAIN,
        system_prompt=state.system or (chosen.system_prompt if has_tools or state.agent else PLAIN_PROMPT),
        disallowed_tools=(*chosen.disallowed_tools, *usual.disallowed_tools) if has_tools else ("*",),
        sandbox=strictest(chosen.sandbox, usual.sandbox),
    )
