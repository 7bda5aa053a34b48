"""From a key on a card to an `Answer`, by way of the dialogs that some choices need."""

import asyncio
import json
from collections.abc import Callable

from sluice.core.dialogs import Dialogs, Menu, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.errors import InvalidArguments, UsageError
from sluice.core.gate.rules import SCOPES, parse_rules
from sluice.core.protocol import (
    AddRule,
    Allow,
    Answer,
    ApprovalRequested,
    ApprovalResolved,
    Batch,
    Card,
    Choice,
    Deny,
    Edit,
    Event,
)
from sluice.core.text import revealed
from sluice.providers.messages import Json

Respond = Callable[[Choice], None]


async def answer_card(chat: Conversation, ui: Dialogs, card: Card, key: str) -> None:
    """If the user backs out of a dialog, the card still waits."""
    option = next((option for option in card.options if option.key == key), None)
    if not option or card not in chat.cards.waiting:
        return

    def respond(choice: Choice) -> None:
        chat.apply(Answer(card.id, choice))

    match option.choice:
        case Batch(together=True):
            respond(option.choice)
            await _until_covered(chat, card)
        case choice if not option.needs_input:
            respond(choice)
        case Allow():
            from sluice.core.commands.forms import fill_in

            if (values := await fill_in(ui, card.form or {})) is not None:
                respond(Allow(values))
        case Deny():
            if (reason := await ui.ask("What should the model be told?")) is not None:
                respond(Deny(reason))
        case AddRule(rules=proposed):
            await _add_rule(ui, proposed, respond)
        case Edit(arguments=arguments):
            await _edit(ui, arguments, respond, is_command=card.syntax == "shell" and "command" in arguments)


async def _until_covered(chat: Conversation, card: Card) -> None:
    """Wait until the card for all the similar calls is up, so that the next key cannot answer the old one."""
    is_covered = asyncio.Event()

    def on_event(event: Event) -> None:
        if isinstance(event, ApprovalRequested | ApprovalResolved) and event.card.call_id == card.call_id:
            is_covered.set()

    unsubscribe = chat.subscribe(on_event)
    try:
        await is_covered.wait()
    finally:
        unsubscribe()


async def _add_rule(ui: Dialogs, proposed: tuple[str, ...], respond: Respond) -> None:
    several = len(proposed) > 1
    question = "Allow by these rules, one on each line" if several else "Allow by this rule"
    problem, text = "", "\n".join(proposed)
    while typed := await (ui.edit if several else ui.ask)(f"{problem} {question}".strip(), text):
        text, rules = typed, tuple(line.strip() for line in typed.split("\n") if line.strip())
        try:
            parse_rules(rules, "Not saved")
        except UsageError as error:
            problem = str(error)
            continue
        rows = [Row(scope, f"This {scope}") for scope in SCOPES]
        picked = rules and await ui.choose(Menu("Keep it for", rows, revealed("\n".join(rules))))
        if picked and picked.row:
            respond(AddRule(rules, SCOPES[rows.index(picked.row)]))
        return


async def _edit(ui: Dialogs, arguments: Json, respond: Respond, *, is_command: bool) -> None:
    title = "Edit the command" if is_command else "Edit the arguments, as JSON"
    as_json = json.dumps(arguments, ensure_ascii=False, indent=2 if len(arguments) > 1 else None)
    problem, text = "", arguments["command"] if is_command else as_json
    while (text := await ui.edit(f"{problem} {title}".strip(), text)) is not None:
        try:
            return respond(Edit(_edited(arguments, text, is_command)))
        except InvalidArguments as error:
            problem = str(error)
    return None


def _edited(arguments: Json, text: str, is_command: bool) -> Json:
    """Raises `InvalidArguments`. A JSON object always stands for all the arguments."""
    try:
        if isinstance(edited := json.loads(text), dict):
            return edited
        problem = "That is not a JSON object."
    except (ValueError, RecursionError) as error:
        problem = f"That is not JSON: {error}."
    if is_command:
        return arguments | {"command": text.strip()}
    raise InvalidArguments(problem)
