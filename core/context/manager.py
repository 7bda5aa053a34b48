"""An agent's next request, made to fit the window, and room for what goes into it."""

import contextlib
import sys
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.context.budget import MIN_FREE, Budget
from sluice.core.context.compactor import Compactor
from sluice.core.context.cutting import cut
from sluice.core.context.egress import Egress
from sluice.core.context.epochs import Epochs
from sluice.core.context.history import History
from sluice.core.context.lookahead import STEP_TOPIC, Lookahead
from sluice.core.context.prompt import PAGEABLE, Prompt
from sluice.core.context.repeats import Repeats
from sluice.core.context.sizing import Sizing
from sluice.core.context.steering import Step
from sluice.core.context.tokens import weigh
from sluice.core.context.view import View
from sluice.core.entries import Entry, Logged, Note, Reply, Result, User
from sluice.core.errors import SluiceError
from sluice.core.protocol import Emit, Notify, Spent
from sluice.core.store.database import storable
from sluice.core.store.log import Log
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.messages import Finished, Notice, Request
from sluice.providers.model import Model
from sluice.providers.output_limit import room_for_reply

FULL = 0.95  # Of the window. The output limit, and servers themselves, stop a reply a little short of its end.


class Observers(Struct, frozen=True):
    """Whom a context tells what it does."""

    emit: Emit
    notify: Notify
    on_size: Callable[[int, int], None]  # The prompt's tokens, and the window.


class ContextManager:
    def __init__(
        self,
        log: Log,
        model: Callable[[], Model],
        toolbox: Toolbox,
        prompt: Prompt,
        sizing: Sizing,
        observers: Observers,
        egress: Egress,
        cache_key: str,
        lookahead: Lookahead | None = None,
    ) -> None:
        self._log = log
        self._model = model
        self._toolbox = toolbox
        self._observers = observers
        self._cache_key = cache_key
        self._own_lookahead = lookahead
        self._may_change_tools = False
        self.egress = egress
        self.prompt = prompt
        self.sizing = sizing
        self.history = history = History(log, sizing)
        self.epochs = Epochs(log, history, sizing, toolbox, prompt, model)
        self.compactor = Compactor(log, history, sizing, self._complete, observers.emit, observers.notify, self.publish)
        self.repeats = Repeats(toolbox.get)

    @property
    def _lookahead(self) -> Lookahead | None:
        return None if self.prompt.is_plain else self._own_lookahead

    @property
    def view(self) -> View:
        return self.history.view

    @property
    def window(self) -> int:
        return self.sizing.window

    @property
    def budget(self) -> Budget:
        return self.history.budget

    def view_start(self) -> int:
        """The entries after this one are all that the next request is built from."""
        view = self.view
        kept = view.summary.entry.kept if view.summary else ()
        return max(0, min(view.through + 1, view.epoch.seq, *kept) - 1)

    @property
    def at_boundary(self) -> bool:
        """The next request starts an epoch, so the server's cache is of no more use."""
        return bool(self.epochs.reason_to_start())

    @property
    def result_budget(self) -> int:
        """The most UTF-8 bytes that one tool result may put into the history."""
        return self.room_for_each([None] * len(self.view.calls))

    def room_for_each(self, sizes: Sequence[int | None], used: int = 0) -> int:
        """Likewise, for results of these sizes, where known, after `used` bytes of others in the same reply."""
        most = [sys.maxsize if size is None else size for size in sizes]
        return self.budget.bytes_per_result(most, used, self.view.gauge.cautious)

    def admit(self, result: Result, size: int | None = None) -> Result:
        """The result as it enters the history: cut to `size` bytes or the budget, with the whole stored."""
        result = replace(result, text=storable(result.text))  # Before the cut: half a key would not be recognised.
        size = size or self.result_budget
        warning = self.repeats.notice(result, self.view, size)
        if not warning and len(result.text.encode()) <= size:
            return result
        whole = self._log.put_text(result.text)
        return replace(result, text=warning or cut(result.text, size, whole), whole=whole)

    def begin_turn(self, *, may_change_tools: bool) -> None:
        self.repeats.reset()
        self._may_change_tools = may_change_tools

    async def request(self, *, overflowed: bool = False) -> Request:
        """The next request, made to fit. `overflowed` if the last one did not, or left no room for its reply."""
        await self._prepare()
        if (step := self._next_step()).note:
            self._log.append(Note(step.note, STEP_TOPIC))
        await self._fit_window(overflowed=overflowed)
        try:
            return await self.egress.release(replace(self._request_for(self.view), call_schema=step.schema))
        finally:
            self.publish()  # Last, so that the request does not wait for the meter to be stored.

    def _next_step(self) -> Step:
        return self._lookahead.next_step(self.view) if self._lookahead else Step()

    @property
    def owes_a_step(self) -> bool:
        """Whether the model, which has answered, is to be sent back to work."""
        return bool(self._next_step().calls)

    async def draft_request(self, draft: str) -> Request | None:
        """What sending the draft would ask, unless room would have to be made first. No entry is made."""
        await self.sizing.refresh()
        if self._lookahead:
            await self._lookahead.read_draft(draft)
        reason, seq = self.epochs.reason_to_start(may_change_tools=True), self._log.last_seq
        view = self.history.load(Logged(seq + 1, 0, self.epochs.next(reason)) if reason else self.history.epoch)
        entries: list[Entry] = [User(draft), *self.prompt.due_reminders(view)]
        for place, entry in enumerate(entries, seq + 2):
            view.add(Logged(place, 0, entry))
        if view.tokens > self.sizing.budget(view).limit or not (model := self._model()).local:
            return None
        return self.egress.withhold(self._request_for(view), model)

    def _request_for(self, view: View) -> Request:
        epoch = view.epoch.entry
        return Request(
            epoch.system,
            view.messages,
            epoch.tools,
            max_tokens=room_for_reply(self.window, view.tokens),
            prompt_tokens=view.tokens,
            cache_key=self._cache_key,
            other_tools=() if self.prompt.is_plain else self._toolbox.unadvertised(epoch.tools),
            effort=self._log.state.effort,
        )

    async def _prepare(self) -> None:
        """Learn the model's window, and bring the epoch up to date with it and the tools."""
        await self.egress.require_consent()
        async for waiting in self._model().ready():  # A model that is still loading tells no window.
            self._observers.emit(waiting)
        await self.sizing.refresh()
        if not self.prompt.is_plain:
            await self._toolbox.ready()
        if self._lookahead:
            await self._lookahead.read_request()
        self.epochs.renew(may_change_tools=self._may_change_tools)
        self._may_change_tools = False
        await self.sizing.refresh_max_input(self.view)

    async def _fit_window(self, *, overflowed: bool) -> None:
        """Each measure is taken only if those before it left too little room."""
        if not self.budget.has_room:
            self.epochs.refit()  # The user may have mended the cause since.
        if not self.budget.has_room:
            self.sizing.warn_if_guessed()
            raise self._too_large()
        if await self.compactor.run("overflow" if overflowed else "step"):
            self.epochs.renew()
        if self.history.is_over_limit:
            self.epochs.refit()
        if self.history.is_over_limit and await self.compactor.run("last resort"):
            self.epochs.renew()
        if self.view.tokens > self.window - MIN_FREE:
            raise self._too_large()
        self._announce_cuts()

    def _announce_cuts(self) -> None:
        view = self.view
        for request in view.open_requests:
            if request.seq in view.cut_requests and request.progress == "live":
                size = round(request.weight * view.gauge.cautious)
                why = "The whole does not fit the window." if self.prompt.is_plain else PAGEABLE
                self.prompt.warnings.once(f"Your message was cut to {size:,} tokens. {why}", f"cut {request.seq}")
                self.sizing.warn_if_guessed()

    def _too_large(self) -> SluiceError:
        weights, scale = self.prompt.fixed_weights(self.view.epoch.entry), self.view.gauge.scale
        sizes = "; ".join(f"{name} {round(weight * scale):,}" for name, weight in weights.items() if weight)
        return SluiceError(
            f"The fixed part of the prompt is too large for the model's window of {self.window:,} tokens "
            f"({sizes}). Load the model with a larger window, choose another with /model, "
            'or advertise fewer tools (`disclosure = "auto"` and fewer pins, under [tools]).'
        )

    def was_crowded_out(self, reply: Reply) -> bool:
        """Whether the reply was cut off by the end of the window, in which compaction can make more room."""
        if reply.stop != "length":
            return False
        prompt_tokens = reply.usage.input or self.view.tokens
        total = prompt_tokens + (reply.usage.output or weigh(reply.message))
        return prompt_tokens > self.budget.target and total >= int(self.window * FULL)

    def learn_from_reply(self) -> None:
        """Call once a reply is in the log, with the server's count of its prompt."""
        self.sizing.learn_from_reply(self.view)
        self.publish()

    async def compact(self, focus: str) -> bool:
        """Summarise now. False if there is nothing to summarise."""
        if not self.view.parts:
            return False
        await self._prepare()
        return await self.compactor.run("command", focus)

    async def _complete(self, request: Request) -> Finished:
        """A request whose reply is not shown, such as one for a summary."""
        request, model = await self.egress.release(request), self._model()
        request = replace(request, cache_key=self._cache_key, effort=request.effort or self._log.state.effort)
        deltas = model.stream(request, lambda usage: self._observers.emit(Spent(model.ref, usage)))
        async with contextlib.aclosing(deltas):
            async for delta in deltas:
                if isinstance(delta, Finished):
                    finished = delta
                elif isinstance(delta, Notice):  # A model gives each one only once.
                    self._observers.notify(delta.text)
        self._observers.emit(Spent(model.ref, finished.usage))
        return finished

    async def preview(self) -> View:
        """The view that the next request would start from. No entry is made."""
        await self.sizing.refresh()
        if reason := self.epochs.reason_to_start():
            return self.history.load(Logged(self._log.last_seq + 1, 0, self.epochs.next(reason)))
        return self.view

    def publish(self) -> None:
        """Bring the meter up to date."""
        self._observers.on_size(self.view.tokens, self.view.epoch.entry.window)
