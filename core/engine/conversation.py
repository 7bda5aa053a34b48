"""A conversation as frontends see it: operations in, events out."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sluice.core.cards import Cards
from sluice.core.engine.activity import Activity
from sluice.core.engine.checks import checked
from sluice.core.engine.inbox import Inbox
from sluice.core.engine.options import state_changes
from sluice.core.engine.spending import Spending
from sluice.core.engine.trust_check import TrustCheck
from sluice.core.entries import (
    Decision,
    DiffStat,
    FilesChanged,
    Logged,
    Note,
    Rewind,
    Task,
    TaskList,
    TurnEnd,
    User,
)
from sluice.core.errors import MessageBlocked, UsageError
from sluice.core.gate.rules import Rulebook
from sluice.core.instructions.main_agent import find_agent
from sluice.core.process.jobs import Job, Jobs
from sluice.core.protocol import (
    Announcement,
    Answer,
    Event,
    Interrupt,
    Operation,
    RuleScope,
    Send,
    SetMode,
    SetModel,
    SetOptions,
    Spent,
    StateChanged,
    innermost,
)
from sluice.core.signals import Signal
from sluice.core.store.database import storable
from sluice.core.store.log import END, Log
from sluice.core.store.recovery import is_in_turn
from sluice.core.text import one_line, printable, some
from sluice.providers.errors import ProviderError
from sluice.providers.secrets import redact

if TYPE_CHECKING:
    from sluice.core.engine.agent import Agent
    from sluice.core.engine.idle_tasks import IdleTasks
    from sluice.core.engine.plan import PlanOffer
    from sluice.core.engine.runtime import Runtime
    from sluice.core.engine.turn_hooks import TurnHooks
    from sluice.core.engine.work import Work
    from sluice.core.snapshots.history import ChangeHistory

MESSAGE_CHARS = 16_000_000
WORK_FOLDER = "work mode in"  # A fact: the folder for which work mode was switched on.
_METERS = {"context_tokens", "window", "spent"}  # They move at each step, and are stored with its next entry.


def _require_event_loop() -> None:
    """From another thread, an answer would not wake the turn that waits for it."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise UsageError("From another thread, use loop.call_soon_threadsafe(chat.apply, operation).") from None


class Conversation(Signal[Event]):
    def __init__(self, runtime: Runtime, log: Log) -> None:
        super().__init__(runtime.report)
        self.runtime = runtime
        self.log = log
        self.id = log.id
        self.state = log.state
        self.cards = Cards(self.emit)
        self.rules = Rulebook(
            runtime.config, lambda: runtime.allow, runtime.store, runtime.workspace, self.id, self._rules_changed
        )
        self.inbox = Inbox(log, runtime.store, self._changed)
        self.jobs = Jobs(self._on_job)
        self.activity = Activity(log, runtime.background, self._activity_changed, self._came_to_rest)
        self.trust_check = TrustCheck(runtime, runtime.apply_trust, runtime.record_trust, self.cards, self.notify)
        self._spending = Spending(self.state, runtime.is_local, self.notify)
        log.on_append = self.emit
        self.subscribe(self._observe)
        self.inbox.recover()

    @cached_property
    def agent(self) -> Agent:
        from sluice.core.engine.wiring import build_main_agent

        agent = build_main_agent(self)
        agent.before_step = self._before_step
        agent.before_end = self._hooks.before_end
        return agent

    @cached_property
    def idle_tasks(self) -> IdleTasks:
        from sluice.core.engine.idle_tasks import IdleTasks

        return IdleTasks(self.agent, self.runtime.archivist, self.runtime.background)

    @cached_property
    def work(self) -> Work:
        from sluice.core.engine.work import Work

        return Work(self.runtime.snapshots, self.runtime.home, self.log, self.jobs, self.notify)

    @property
    def changes(self) -> ChangeHistory:
        """What it has changed in the workspace."""
        return self.work.changes

    @cached_property
    def _hooks(self) -> TurnHooks:
        from sluice.core.engine.turn_hooks import TurnHooks

        return TurnHooks(self.runtime.hooks, self.log, self.notify, self.runtime.capabilities.can_ask)

    @cached_property
    def _plan_offer(self) -> PlanOffer:
        from sluice.core.engine.plan import PlanOffer

        runtime = self.runtime
        cards = self.cards if runtime.capabilities.can_ask else None
        return PlanOffer(self.log, runtime.store, cards, self.activity, runtime.background, self._carry_out_plan)

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        """The model's task list."""
        return last.entry.tasks if (last := self.log.last(TaskList)) else ()

    def _on_job(self, job: Job) -> None:
        if not job.is_running:
            self.notify(str(job))
            if not self.busy:  # From here on, what changes is the user's own work.
                self.runtime.background(self.work.catch_up())
        self.emit(StateChanged())

    @property
    def busy(self) -> bool:
        return self.activity.busy

    def _rules_changed(self) -> None:
        self.runtime.reconsider_cards()
        self.emit(StateChanged())

    def apply(self, operation: Operation) -> None:
        """Carry out an operation. If this raises `SluiceError` or `ProviderError`, nothing has changed."""
        _require_event_loop()
        if not isinstance(operation, Operation):
            raise UsageError(f"{one_line(repr(operation), 80)} is not an operation, such as Send(User(text)).")
        match operation := checked(operation, type(operation), type(operation).__name__):
            case Send():
                self.send(operation.message, after_turn=operation.after_turn)
            case Answer():
                self.cards.answer(operation)
            case Interrupt():
                self.interrupt()
            case SetModel():
                self.set_model(operation.model)
            case SetOptions():
                self.set_options(operation)
            case SetMode():
                if operation.auto_accept is not None:
                    self.set_auto_accept(operation.auto_accept)
                if operation.work is not None:
                    self.set_work(operation.work)
                if operation.plan is not None:
                    self.set_plan(operation.plan)

    def notify(self, text: str, *, assertive: bool = False) -> None:
        self.emit(Announcement(printable(redact(text)), assertive))

    def send(self, message: User, *, after_turn: bool = False) -> None:
        """Store the message and start a turn, or queue it for the running one. If this raises, keep the draft."""
        if self.runtime.conversations.get(self.id) is not self:
            raise UsageError("This conversation has been closed or deleted.")
        if not self.state.model:
            raise UsageError("No model is chosen. Choose one with /model.")
        if len(message.text) > MESSAGE_CHARS:
            raise UsageError(f"The message has more than {MESSAGE_CHARS:,} characters. Put it in a file instead.")
        if self.busy:
            if (
                not after_turn
                and message.output_schema is None
                and is_in_turn(self.log)
                and (last := self.log.last(User))
            ):
                message = replace(message, output_schema=last.entry.output_schema)  # It is still the same turn.
            self.inbox.put(message, after_turn=after_turn)
            return
        self.runtime.config.refresh()
        self.runtime.roster.require_main()
        if self.state.agent:
            find_agent(self.state.agent, self.runtime.roster.definitions)
        self.agent.model()  # A wrong model must fail before the message is taken.
        self.note_move()
        if self._hooks.check_messages or self.trust_check.has_lapsed:  # Nothing is stored before hooks have passed it.
            self.inbox.put(message)
        else:
            self.inbox.deliver(message)
        self.start_turn()

    async def stream(self, message: str | User) -> AsyncIterator[Event]:
        """Send the message, and yield every event until the conversation is idle. Leaving early does not stop it."""
        await self.runtime.guard_stored_keys()
        if self.activity.is_stopping:  # Or the message would be queued for a turn that is ending.
            await self.wait()
        events: asyncio.Queue[Event] = asyncio.Queue()
        unsubscribe = self.subscribe(events.put_nowait)
        try:
            self.send(User(message) if isinstance(message, str) else checked(message, User, "The message"))
            while self.busy or not events.empty():  # `StateChanged` always follows the end of work.
                yield await events.get()
        finally:
            unsubscribe()

    def note_move(self) -> None:
        """A conversation can be resumed from another folder, which is then its workspace."""
        if (last := self.log.header.workspace) != (here := storable(str(self.runtime.workspace))):
            self.log.move_to(here)
            self.runtime.archivist.skip(self.log)
            self.log.append(Note(news := f"The workspace is now {here}.", "workspace"))
            if rules := self.rules.saved("conversation"):
                self.rules.save("conversation", ())
            dropped = f" Its rules were made for that folder, and are dropped: {some(rules)}." if rules else ""
            self.notify(f"This conversation was last in {last}. {news}{dropped}")

    def start_turn(self) -> None:
        self.runtime.clear_up_after_kills()  # Another Sluice may have been at work here.
        self.activity.occupy(self._turn)

    async def _turn(self) -> None:
        from sluice.core.engine.turn import run_turn

        async def tally(since: int) -> tuple[DiffStat, ...] | None:
            return await self.work.tally(min(since, began)) if "work" in vars(self) else ()

        # After /retry the turn goes on, with the changes that it has made so far.
        message, last_end = self.log.last(User), self.log.last(TurnEnd)
        began = message.seq if message and not (last_end and last_end.seq > message.seq) else END
        self._hooks.begin_turn()
        self.trust_check.expire()
        if self.state.work or self.log.last(Decision):  # Otherwise no file can change before a call, which loads it.
            self.work.begin_turn()
        try:
            end = await run_turn(self.agent, tally if self.state.tools else None)
        finally:
            if "work" in vars(self):
                await self.work.end_turn()
        if end.stop_reason != "error":
            self._start_idle_tasks()
        if end.stop_reason == "finished" and not self.runtime.capabilities.can_ask:
            await self.idle_tasks.drain()

    def offer_waiting_plan(self) -> None:
        """Bring back the card of a plan that was left unanswered. Call when the conversation comes on screen."""
        if self.state.plan:
            self._plan_offer.renew()

    def _carry_out_plan(self, approval: User, mode: str) -> None:
        self.set_plan(False)
        if mode == "work":
            self.set_work(True)
        elif mode:
            self.update(work=False)
            self.set_auto_accept(mode != "ask")
        self.send(approval)

    async def _before_step(self) -> None:
        was_queued = bool(self.inbox.queue)
        with self.inbox.checking():
            await self.trust_check.check()  # First, as it decides whose hooks there are.
            while self.inbox.queue and self._hooks.check_messages:
                await self.inbox.deliver_checked(self._hooks.before_message)
        self.inbox.deliver()
        if was_queued and not is_in_turn(self.log):
            raise MessageBlocked("You took the message back, so nothing was sent.")
        await self.idle_tasks.preempt()

    def _start_idle_tasks(self) -> None:
        if self.runtime.capabilities.can_ask and not self.inbox.queue:
            self.idle_tasks.start()

    def compact(self, focus: str = "") -> None:
        """Start to summarise the history."""

        async def work() -> None:
            await self.idle_tasks.stop()
            if not await self.agent.context.compact(focus):
                self.notify("There is nothing to compact yet.")
            self._start_idle_tasks()

        self.activity.occupy(work)

    def _activity_changed(self) -> None:
        self.cards.reconsider()
        self.emit(StateChanged())

    def _came_to_rest(self, seq_before: int, was_stopped: bool) -> None:
        may_go_on = self.inbox.follow_ups or self.state.plan
        end = next(self.log.forwards(TurnEnd, after=seq_before), None) if may_go_on else None
        if not end or end.entry.stop_reason == "finished":
            self.inbox.advance()
        # After work that stored nothing, another turn would only fail in the same way.
        if self.inbox.queue and not was_stopped and self.log.last_seq > seq_before:
            self.start_turn()
        elif self.state.plan and end and end.entry.stop_reason == "finished":
            self._plan_offer.make(end)  # It asks before a frontend reads on.
        self.emit(StateChanged())

    def take_undelivered(self) -> str:
        """The messages that wait, if no turn is left to read them. A frontend calls it after `StateChanged`."""
        return "" if self.busy else self.inbox.take()

    def _changed(self, *, lazily: bool = False) -> None:
        self.log.save_state(lazily=lazily)
        self.emit(StateChanged())

    def interrupt(self) -> None:
        """Stop the user's command, or else the turn. The frontend takes queued messages with `take_undelivered`."""
        self.inbox.stop_composing()
        self.activity.interrupt()

    async def wait(self) -> None:
        await self.activity.wait()

    async def settle(self) -> None:
        """Like `wait`, but also for the card that ends a plan, and for the work that it starts."""
        await self.wait()
        while "_plan_offer" in vars(self) and (offer := self._plan_offer.open):
            await asyncio.wait([offer])
            await self.wait()

    def update(self, **changes: object) -> None:
        """Change fields of `state`, and store it."""
        if "work" in changes and self.log.stored:
            self.runtime.store.set_fact(self.id, WORK_FOLDER, str(self.runtime.workspace) if changes["work"] else "")
        changes = {name: value for name, value in changes.items() if getattr(self.state, name) != value}
        cost = self.state.spent.cost  # The spending limit rests on it, so it is never put off.
        for name, value in changes.items():
            setattr(self.state, name, value)
        if changes:
            self._changed(lazily=changes.keys() <= _METERS and self.state.spent.cost == cost)
        if changes.get("draft"):
            self.read_ahead()

    def keep_draft(self, text: str) -> None:
        """Store the draft as it is typed. No event follows, as whoever calls this is showing it already."""
        if text != self.state.draft:
            self.state.draft = text
            self.log.save_state()
            if text:
                self.read_ahead()

    def read_ahead(self) -> None:
        """Have a local server read the next request now, as far as it is known."""
        runtime = self.runtime
        if runtime.is_warm and runtime.capabilities.can_ask and runtime.current is self and not self.busy:
            with contextlib.suppress(ProviderError):  # Sending reports a wrong model.
                if self.state.model and runtime.providers.model(self.state.model).local:
                    self.idle_tasks.prefill.start(self.state.draft)

    def set_auto_accept(self, on: bool) -> None:
        """Off takes work mode with it."""
        words = "on: reads inside the workspace run unasked" if on else "off: every call asks"
        also = ", and so is work mode" if self.state.work else ""
        self.update(auto_accept=on, work=on and self.state.work)
        self.notify(f"Auto-accept is {words.replace(':', also + ':')}.")
        self.cards.reconsider()

    def set_work(self, on: bool, scope: RuleScope = "conversation") -> None:
        """With the scope "workspace", it holds for new conversations there too."""
        store, workspace = self.runtime.store, self.runtime.workspace
        is_new_default = scope == "workspace" and on != bool(store.fact(workspace, "work", bool))
        if is_new_default:
            store.set_fact(workspace, "work", on)
        self.update(work=on, auto_accept=on or self.state.auto_accept)
        words = "on: edits and sandboxed commands run unasked, and /undo takes them back" if on else "off"
        default = f" New conversations here {'' if on else 'no longer '}start in it." if is_new_default else ""
        offer = " `/work always` keeps it for this workspace." if on and scope == "conversation" else ""
        self.notify(f"Work mode is {words}.{default}{offer}")
        self.cards.reconsider()
        if on:
            self.runtime.background(self.work.tell_limits())

    def set_plan(self, on: bool) -> None:
        self.update(plan=on)
        self.notify("Plan mode is on: nothing can be changed." if on else "Plan mode is off.")
        self.cards.reconsider()

    def set_model(self, ref: str) -> None:
        """Takes effect at the next request."""
        self.update(model=self.runtime.providers.model(ref).ref)

    def set_options(self, options: SetOptions) -> None:
        changes = state_changes(options, lambda: self.runtime.roster.definitions, self.runtime.settings.tiers)
        if model := changes.get("model"):
            changes["model"] = self.runtime.providers.model(str(model)).ref
        self.update(**changes)

    @property
    def effort(self) -> str:
        """The level in force: its own, or else that of the model's options. Empty for the model's default."""
        has_providers = self.runtime.is_warm or "providers" in vars(self.runtime)  # The first screen does not wait.
        if has_providers and not self.state.effort:
            with contextlib.suppress(ProviderError):
                return self.runtime.providers.model(self.state.model).options.effort or ""
        return self.state.effort

    def _observe(self, event: Event) -> None:
        elsewhere = self.runtime.current is not self
        self.runtime.announcer.on_event(event, f"In “{one_line(self.state.title, 24)}”: " if elsewhere else "")
        if isinstance(event, Logged) and isinstance(event.entry, TaskList | Rewind):
            vars(self).pop("tasks", None)
            self.cards.reconsider()
            self.emit(StateChanged())
        if isinstance(event, Logged) and isinstance(event.entry, FilesChanged):
            self.trust_check.expire()
        if isinstance(spent := innermost(event)[1], Spent):
            self.update(spent=self._spending.total_with(spent))

    async def close(self) -> None:
        while task := self.activity.foremost:
            self.interrupt()
            await asyncio.wait([task])
        if self.inbox.stop_composing():
            self.update(draft="\n\n".join(filter(None, [self.inbox.take(), self.state.draft])))
        await self.jobs.close()
        if "work" in vars(self):
            await self.work.close()
        if "agent" in vars(self):
            await self.idle_tasks.stop()
