"""One conversation in an editor: its prompts, modes, commands and cards."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import acp
from acp import schema

from sluice.core.admin import attach
from sluice.core.api import Conversation, SluiceError, UsageError
from sluice.core.entries import Logged, TurnEnd
from sluice.core.frontend import answer_card, command_in, commands, is_command, submit
from sluice.core.protocol import (
    Allow,
    Announcement,
    Answer,
    ApprovalRequested,
    ApprovalResolved,
    Card,
    Deny,
    Event,
    Option,
    SetMode,
    StateChanged,
)
from sluice.tui.acp.buffers import EditorFiles
from sluice.tui.acp.content import escaped
from sluice.tui.acp.dialogs import EditorDialogs
from sluice.tui.acp.outbox import Outbox
from sluice.tui.acp.permissions import request_permission
from sluice.tui.acp.prompts import Block, Supplied, read_prompt
from sluice.tui.acp.updates import Narrator, plan_of

GREETING_SECONDS = 0.05  # An editor drops updates that come before the response that names their session.
# A session is one conversation, and the editor has its own ways to manage those, to search and to copy.
LEFT_TO_THE_EDITOR = frozenset(
    ("new", "switch", "fork", "delete", "import", "edit", "queue", "history", "copy", "find", "theme", "stop", "quit")
)
_STOP_REASONS: dict[str, schema.StopReason] = {
    "length": "max_tokens",
    "refusal": "refusal",
    "blocked": "refusal",
    "interrupted": "cancelled",
    "step_limit": "max_turn_requests",
    "cost_limit": "max_turn_requests",
}


class Mode(NamedTuple):
    description: str
    switches: SetMode


MODES = {
    "ask": Mode("Every call asks first", SetMode(auto_accept=False, plan=False)),
    "auto-accept": Mode("Reads inside the workspace run unasked", SetMode(auto_accept=True, work=False, plan=False)),
    "work": Mode("Edits and sandboxed commands run unasked, and can be undone", SetMode(work=True, plan=False)),
    "plan": Mode("Nothing can be changed", SetMode(plan=True)),
}


class Session:
    def __init__(
        self, session_id: str, chat: Conversation, client: acp.Client, offers: schema.ClientCapabilities
    ) -> None:
        self.id = session_id
        self._chat = chat
        self._runtime = runtime = chat.runtime
        self._client = client
        self._outbox = Outbox(client, session_id)
        self._narrator = Narrator(self._outbox, runtime.workspace)
        self._dialogs = EditorDialogs(self._outbox, self._request_permission)
        self._work: asyncio.Task[None] | None = None  # All that one message leads to. It can outlast its prompt.
        self._asking: dict[str, asyncio.Task[None]] = {}  # By card.
        self._published: dict[type, object] = {}
        self._end: TurnEnd | None = None
        self._is_cancelled = False
        self._is_prompting = False
        if offers.fs and offers.fs.read_text_file:
            runtime.buffers.connect(EditorFiles(client, session_id, can_write=bool(offers.fs.write_text_file)))
        chat.subscribe(self._on_event)
        runtime.announcer.subscribe(self._announce)
        runtime.background(self._greet())

    async def _greet(self) -> None:
        await asyncio.sleep(GREETING_SECONDS)
        self._publish_commands()
        self._runtime.announcer.repeat_unheard()
        await self._runtime.warm_up()

    @property
    def _mode(self) -> str:
        state = self._chat.state
        return "plan" if state.plan else "work" if state.work else "auto-accept" if state.auto_accept else "ask"

    @property
    def modes(self) -> schema.SessionModeState:
        known = [
            schema.SessionMode(id=name, name=name.capitalize(), description=MODES[name].description) for name in MODES
        ]
        return schema.SessionModeState(current_mode_id=self._mode, available_modes=known)

    def set_mode(self, name: str) -> None:
        if name not in MODES:
            raise UsageError(f"There is no mode {name!r}. The modes are {', '.join(MODES)}.")
        self._chat.apply(MODES[name].switches)

    async def replay(self) -> None:
        self._narrator.replay(self._chat.log)
        self._publish_state()
        await self._outbox.flush()

    async def prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        """Returns when the message has been dealt with, or a question waits for the next one."""
        text, files = read_prompt(blocks, partial(is_command, self._runtime))
        if self._is_prompting:
            raise UsageError("This session is still working on a prompt. Wait for it, or cancel it.")
        self._is_prompting, self._is_cancelled, self._end = True, False, None
        try:
            if not self._dialogs.take(None if files or self._is_command(text) else text):
                self._work = asyncio.create_task(self._handle(text, files, self._work))
            await self._until_done_or_asking()
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            self._is_prompting = False
            self._runtime.announcer.flush()
            # A message that was stopped or blocked before it was stored must not go along with the next one.
            if undelivered := self._chat.take_undelivered():
                self._dialogs.set_draft(undelivered)
        self._publish_commands()
        await self._outbox.flush()
        return self._stop_reason()

    def _is_command(self, text: str) -> bool:
        """A command is never the answer to a question, but a path such as `/tmp` can be."""
        try:
            return bool(command_in(self._runtime, text))
        except UsageError:
            return False

    async def _handle(self, text: str, files: Sequence[Supplied], earlier: asyncio.Task[None] | None) -> None:
        if earlier and earlier.cancel():  # A command whose question this message has closed.
            await asyncio.wait([earlier])
        if text.strip() != "/trust":  # Before the lookup, as trust brings commands.
            await self._chat.trust_check.offer()
        if (command := command_in(self._runtime, text)) and command.name in LEFT_TO_THE_EDITOR:
            raise UsageError(f"/{command.name} is not offered here, as the editor has its own way to do that.")
        await self._runtime.guard_stored_keys()
        attached = [await attach(name, data, self._runtime) for name, data in files]
        await submit(self._chat, self._dialogs, text, attached=attached)
        await self._chat.settle()

    async def _until_done_or_asking(self) -> None:
        assert self._work
        asking = asyncio.create_task(self._dialogs.is_asking.wait())
        try:
            await asyncio.wait([self._work, asking], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        if self._is_cancelled:
            await self._chat.wait()
        elif self._work.done():
            self._work.result()

    def _stop_reason(self) -> schema.StopReason:
        if self._is_cancelled:
            return "cancelled"
        if self._end and self._end.stop_reason == "error":
            raise SluiceError(self._end.error)
        return _STOP_REASONS.get(self._end.stop_reason if self._end else "", "end_turn")

    def cancel(self) -> None:
        self._is_cancelled = True
        self._chat.interrupt()
        for card in () if self._chat.busy else self._chat.cards.waiting:  # Such as a plan's, which no turn takes down.
            self._chat.apply(Answer(card.id, Deny()))
        if self._work:
            self._work.cancel()

    async def close(self) -> None:
        self.cancel()
        await self._runtime.close()

    def _on_event(self, event: Event) -> None:
        self._narrator.on_event(event)
        match event:
            case ApprovalRequested(card=card):
                self._asking[card.id] = self._runtime.background(self._ask(card))
            case ApprovalResolved(card=card) if task := self._asking.pop(card.id, None):
                task.cancel()  # The SDK then tells the editor to take the question down.
            case Logged(entry=TurnEnd() as end):
                self._end = end
            case StateChanged():
                self._publish_state()

    async def _ask(self, card: Card) -> None:
        with contextlib.suppress(ConnectionError):  # The editor has gone, and closing will stop the turn.
            while card in self._chat.cards.waiting and not self._is_cancelled:
                option = await self._request_permission(card)
                if option and option.needs_input and isinstance(option.choice, Allow):
                    await answer_card(self._chat, self._dialogs, card, option.key)
                elif not self._is_cancelled:
                    self._chat.apply(Answer(card.id, option.choice if option else Deny()))

    async def _request_permission(self, card: Card) -> Option | None:
        await self._outbox.flush()
        call_id = self._narrator.id_of(card.call_id) or self._narrator.new_id()
        return await request_permission(self._client, self.id, call_id, card, self._runtime.workspace)

    def _announce(self, said: Announcement) -> None:
        """What is only of passing interest during a turn goes where editors fold it away."""
        is_aside = not said.assertive and (self._chat.busy or not self._is_prompting)
        if not said.of_card:
            kind = "agent_thought_chunk" if is_aside else "agent_message_chunk"
            self._outbox.paragraph(f"> {escaped(' '.join(said.text.split()))}", kind)

    def _publish(self, update: object) -> None:
        """Send a statement of the session's state, unless it is what the editor was last told."""
        if self._published.get(type(update)) != update:
            self._published[type(update)] = update
            self._outbox.put(update)

    def _publish_state(self) -> None:
        state = self._chat.state
        self._publish(schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=self._mode))
        if self._chat.tasks or schema.AgentPlanUpdate in self._published:
            self._publish(plan_of(self._chat.tasks))
        if state.title:
            self._publish(schema.SessionInfoUpdate(session_update="session_info_update", title=state.title))
        if state.window:
            cost = None if state.spent.cost is None else schema.Cost(amount=state.spent.cost, currency="USD")
            self._publish(
                schema.UsageUpdate(
                    session_update="usage_update", used=state.context_tokens, size=state.window, cost=cost
                )
            )

    def _publish_commands(self) -> None:
        offered = [
            schema.AvailableCommand.model_validate(
                {"name": name, "description": each.help} | ({"input": {"hint": each.argument}} if each.argument else {})
            )
            for name, each in commands(self._runtime).items()
            if name not in LEFT_TO_THE_EDITOR
        ]
        self._publish(
            schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=offered)
        )
