"""The card that asks about a call, and what each choice on it does."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Sequence
from functools import partial

from sluice.core.cards import Cards
from sluice.core.errors import ToolError
from sluice.core.gate.calls import Call, UserDecision
from sluice.core.gate.judge import Judgement
from sluice.core.gate.policy import Line
from sluice.core.gate.proposals import auto_accept_would_run, propose, work_mode_would_run, would_run
from sluice.core.gate.reasons import plain_reason
from sluice.core.gate.rules import EDITS, READS, Rulebook
from sluice.core.protocol import (
    AddRule,
    Allow,
    Batch,
    Card,
    Choice,
    Deny,
    Edit,
    Notify,
    Option,
    RuleScope,
    StartWork,
    Syntax,
)
from sluice.core.text import count, one_line, revealed, some

TITLE_CHARS = 200
SHORT_SUBJECT_CHARS = 40  # So much of a title is sure to be seen.
_ONE_KEY_RULES = (
    ("w", "allow reads inside the workspace", f"{READS}(**)"),
    ("f", "allow edits inside the workspace", f"{EDITS}(**)"),
)
_BATCH_OPTIONS = (
    Option("y", "allow all", Allow()),
    Option("n", "deny all", Deny()),
    Option("t", "answer one by one", Batch(together=False)),
)


def call_title(tool: str, subject: str) -> str:
    start = subject[: 10 * TITLE_CHARS]  # A subject can be huge. This leaves room for spaces that are dropped.
    return f"{tool} {one_line(revealed(start), TITLE_CHARS)}".strip()


def _title(call: Call) -> str:
    return call_title(call.effects.tool, call.effects.subject)


def _body(call: Call) -> tuple[str, Syntax]:
    if diff := call.tool.preview(call.args, call.ctx):
        return revealed(diff), "diff"
    if call.effects.command:
        return revealed(call.effects.command), "shell"
    subject = call.effects.subject
    if list(call.on_card.values()) == [subject] and one_line(subject, SHORT_SUBJECT_CHARS) == subject:
        return "", "text"  # The title says it all.
    return revealed(_as_json(call)), "json"


def _as_json(call: Call) -> str:
    return json.dumps(call.on_card, ensure_ascii=False, indent=2 if len(call.on_card) > 1 else None)


async def _in_full(call: Call) -> str:
    """All that the call's own card would show."""
    previewed = call.ctx.previewed
    try:
        body, _ = await asyncio.to_thread(_body, call)
    except ToolError:  # It may build on an edit before it.
        body = revealed(_as_json(call))
    if call.started:  # Its own card still shows the earlier diff.
        call.ctx.previewed = previewed
    asker = f"{call.ctx.caller.name}: " if call.ctx.caller.name else ""
    return f"{asker}{_title(call)}\n{_reason(call)}\n{body.rstrip()}"


def _options(call: Call, *, has_similar: bool) -> tuple[Option, ...]:
    (parts, verdict), mode = call.judgement, call.judge.mode
    options = [Option("y", "allow once", Allow())]
    if proposed := propose(parts, mode):
        options.append(Option("a", "allow by a rule", AddRule(tuple(proposed)), needs_input=True, brief="rule"))
    options += [
        Option("n", "deny", Deny()),
        Option("r", "deny with a reason", Deny(), needs_input=True, brief="say why"),
        Option("e", "edit", Edit(call.arguments), needs_input=True),
    ]
    for key, label, rule in _ONE_KEY_RULES:
        if would_run(parts, mode, [rule]):
            options.append(Option(key, label, AddRule((rule,)), brief=f"all {rule.partition('(')[0]}"))
    if verdict.line is Line.OTHER and has_similar:
        options.append(Option("t", "answer similar calls too", Batch(), brief="batch"))
    if work_mode_would_run(parts, mode):  # Last, as scripts for --plain answer by the others' numbers.
        options.append(Option("s", "start work mode: sandboxed, and /undo covers it", StartWork(), brief="work mode"))
    return tuple(options)


def _reason(call: Call) -> str:
    parts, verdict = call.judgement
    exposed = [touch for part in parts for touch in part.below if touch.reach == "search" and touch.protected]
    also = f" If you allow it, it can also read {count(len(exposed), 'protected file')} there." if exposed else ""
    unsaved = list(dict.fromkeys(name for part in parts for name in part.unsaved))
    lost = f" No snapshot holds {some(unsaved)}, so /undo cannot bring that back." if unsaved else ""
    task = call.ctx.log.state.title.partition(": ")[2] if call.ctx.caller.name else ""  # Several of a kind may ask.
    return revealed(plain_reason(verdict.reason, parts) + also + lost + (task and f" The agent's task: “{task}”"))


def _is_settled(call: Call) -> bool:
    return bool(call.answer) or call.has_gained_consent() or not call.still_asks()


def _record(call: Call, shown: Judgement, choice: Allow | Deny) -> None:
    reason = choice.reason.strip() if isinstance(choice, Deny) else ""
    call.answer = call.answer or UserDecision(isinstance(choice, Allow), shown, reason)


class Approver:
    """Asks the user about the calls of all the agents of one conversation."""

    def __init__(self, cards: Cards, rules: Rulebook, notify: Notify, start_work: Callable[[RuleScope], None]) -> None:
        self._start_work = start_work
        self._cards = cards
        self._rules = rules
        self._notify = notify
        self._waiting: list[Call] = []

    async def ask(self, call: Call, later: Sequence[Call]) -> None:
        """Returns when the call should be judged again. `later` are the calls that follow it in its reply."""
        body, syntax = await asyncio.to_thread(_body, call)
        if _is_settled(call):
            return
        options = _options(call, has_similar=bool(self._similar(call, later)))
        helps = auto_accept_would_run(call.judgement.parts, call.judge.mode)
        card = Card(_title(call), body, _reason(call), options, syntax, call.ctx.caller.name, call.id, helps)
        batch: asyncio.Task[None] | None = None

        def on_choice(choice: Choice) -> bool:
            nonlocal batch
            if not isinstance(choice, Batch):
                return self._apply(call, choice)
            if batch:
                batch.cancel()
            batch = asyncio.create_task(self._ask_together(call, self._similar(call, later)))
            return False  # This card waits on, behind the one for them all.

        self._waiting.append(call)
        try:
            await self._cards.ask(card, on_choice=on_choice, is_moot=partial(_is_settled, call))
        finally:
            self._waiting.remove(call)
            if batch:
                batch.cancel()

    def _similar(self, call: Call, later: Sequence[Call]) -> list[Call]:
        return [each for each in (*self._waiting, *later) if each.tool is call.tool and each is not call]

    def _apply(self, call: Call, choice: Choice) -> bool:
        """Whether the card is done with. A rule closes it only by covering the call, as it does any other card."""
        match choice:
            case Allow() | Deny():
                _record(call, call.judgement, choice)
            case Edit():
                call.edit(choice.arguments)
            case StartWork():
                self._start_work(choice.scope)
            case AddRule():
                self._rules.add(choice.scope, choice.rules)
                self._notify(f"Allowed in this {choice.scope}: {', '.join(choice.rules)}. /rules takes it back.")
                if call.still_asks():
                    self._notify("The rule is saved, but it does not cover this call.")
                return False
        return True

    async def _ask_together(self, first: Call, similar: Sequence[Call]) -> None:
        """One card shows each call in full. A call that always asks keeps a card of its own."""
        shown: dict[Call, Judgement] = {}
        bodies = []
        for call in dict.fromkeys([first, *similar]):
            with contextlib.suppress(Exception):  # It fails in its turn, where that becomes its result.
                if not call.started:
                    call.describe()
                    await call.weigh()
                if call.judgement.verdict.line is Line.OTHER and not call.answer:
                    bodies.append(await _in_full(call))
                    shown[call] = call.judgement
        title, reason = count(len(shown), f"{first.effects.tool} call"), "Each is shown in full, with why it asks."
        syntax: Syntax = "shell" if first.effects.command else "diff"
        card = Card(title, "\n\n".join(bodies), reason, _BATCH_OPTIONS, syntax, first.ctx.caller.name, first.id)
        choice = await self._cards.ask(card, first=True)
        if isinstance(choice, Allow | Deny):
            for call, judgement in shown.items():
                _record(call, judgement, choice)
            self._cards.reconsider()
