"""One call on its way through the gate."""

from __future__ import annotations

import asyncio
import contextlib
import os
from typing import Any, NamedTuple

from msgspec.structs import replace

from sluice.core.errors import InvalidArguments, ToolError
from sluice.core.gate.judge import Judge, Judgement, PolicyInputs, runs_command
from sluice.core.gate.parts import Part
from sluice.core.gate.policy import Line, Verdict, decide
from sluice.core.gate.redaction import Redactor
from sluice.core.process.hooks import HookResult
from sluice.core.text import one_line
from sluice.core.tools.tool import Effects, Tool, ToolContext
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.messages import Json, ToolCall


class UserDecision(NamedTuple):
    """What the user said, and to what."""

    allowed: bool
    shown: Judgement
    reason: str = ""

    def holds_for(self, judgement: Judgement) -> bool:
        """A yes does not cover a path that has since become a link, a wider match, or a new reason to ask."""

        def reached(parts: list[Part]) -> set[tuple[str, str]]:
            reasons = {("", part.must_ask) for part in parts if part.must_ask}
            return reasons | {(touch.real, touch.protected) for part in parts for touch in part.touches}

        # A plain word counts as a path only once it exists, as `out` does after an earlier call's `mkdir out`.
        touches = (touch for part in judgement.parts for touch in part.touches if touch.inside)
        words = {word for part in self.shown.parts for word in part.words}
        plain = {
            (each.real, "") for each in touches if each.real == each.named and os.path.basename(each.real) in words
        }
        return not self.allowed or reached(judgement.parts) - plain <= reached(self.shown.parts)


class Call:
    """A model's request, resolved to a real tool. Making one raises `ToolError` if the name or the JSON is wrong."""

    args: Any
    effects: Effects
    judge: Judge
    on_card: Json  # The arguments, with the value of a secret that they would pass on.

    def __init__(
        self, request: ToolCall, ctx: ToolContext, toolbox: Toolbox, inputs: PolicyInputs, redactor: Redactor
    ) -> None:
        self.id = request.id
        self.ctx = ctx
        self.toolbox = toolbox
        self._inputs = inputs
        self._redactor = redactor
        self.tool: Tool[Any]
        self.tool, self.arguments = toolbox.resolve(request, ctx.result_budget)
        self.arguments = self.tool.with_defaults(self.arguments)  # So that the card shows them.
        self.started = self.edited = False
        self.note = ""  # Tells the model how its call was corrected, if it runs.
        self.obstacle = ""  # Why it turned out that it cannot run unasked.
        self.judgement = Judgement([], Verdict(Line.REFUSED, "It has not been judged."))
        self.answer: UserDecision | None = None
        self.hooked = HookResult()  # What the hooks said of it,
        self.hooked_arguments: Json | None = None  # with these arguments.

    @property
    def touches_protected(self) -> bool:
        """Whether its result may hold a protected file: one that it names, or one that the sandbox did not mask."""
        parts, verdict = self.judgement
        touches = [touch for part in parts for touch in part.touches]
        if self.ctx.approved or not verdict.sandboxed:
            touches += [touch for part in parts for touch in part.below]
        return any(touch.protected for touch in touches)

    @property
    def only_looks(self) -> bool:
        """Whether it only reads the user's files, so that it could as well be made again."""
        return self.tool.kind in ("read", "search")

    def edit(self, arguments: Json) -> None:
        """Raises `InvalidArguments`, and then nothing has changed."""
        self.tool.validate(arguments)
        self.arguments, self.edited, self.ctx.previewed = arguments, True, None

    def describe(self) -> None:
        """Validate the arguments and work out the effects. Raises `ToolError`."""
        try:
            self.args = self.tool.validate(self.arguments)
        except InvalidArguments as error:
            if excluded := self.toolbox.excludes(self.tool):
                raise ToolError(excluded) from error
            raise ToolError(self.toolbox.explain_invalid(self.tool, error, self.ctx.result_budget)) from error
        self.effects, self.on_card = self.tool.effects(self.args, self.ctx), self.arguments
        if self.tool.keeps_placeholders:
            return
        # `arguments`, which are shown and logged, keep their placeholders. What is judged and run has the values.
        if restored := self._redactor.restore(self.arguments, self.effects, self.tool.connection):
            self.args = self.tool.validate(restored.arguments)
            effects = self.tool.effects(self.args, self.ctx)
            if (effects.reads, effects.writes) != (self.effects.reads, self.effects.writes):
                raise ToolError("A placeholder stands for a secret, and cannot be part of a path.")
            self.on_card = restored.arguments if restored.must_ask else self.arguments
            must_ask = f"{effects.must_ask} {restored.must_ask}".strip()
            self.effects = replace(effects, subject=self.effects.subject, must_ask=must_ask)

    async def prepare(self) -> None:
        """Describe it, with any path that misses put right, so that what is judged is what will run."""
        self.describe()
        self.ctx.is_hidden = lambda path: Judge(self._inputs, for_commands=False).inspector.is_hidden(path)
        if corrections := await self.tool.corrections(self.args, self.ctx):
            read_as = ", ".join(f"{name}={one_line(value, 200)}" for name, value in corrections.items())
            self.note = f"[Corrected to {read_as}]\n"
            self.arguments, self.ctx.previewed = self.arguments | corrections, None
            self.ctx.result_budget -= len(self.note.encode())
            self.describe()
        await self.ctx.buffers.refresh((*self.effects.reads, *self.effects.writes))

    async def weigh(self, judge: Judge | None = None) -> Verdict:
        """Judge it as things are now, or by a judge that is used for many calls."""
        self.judge = judge or Judge(self._inputs, for_commands=runs_command(self.effects))
        self.ctx.is_hidden = self.judge.inspector.is_hidden
        self.effects = replace(self.effects, must_ask=self.effects.must_ask or self.obstacle)
        if excluded := self.toolbox.excludes(self.tool):
            self.judgement = Judgement([], Verdict(Line.REFUSED, excluded))
        elif judge or not (self.effects.command or self.effects.arguments):
            self.judgement = self.judge.judge(self.effects)
        else:  # It may search a large tree, and meanwhile the user may change the mode.
            parts = await asyncio.to_thread(self.judge.examine, self.effects)
            self.judge.refresh()
            self.judgement = Judgement(parts, decide(parts, self.judge.mode))
        return self.judgement.verdict

    def still_asks(self) -> bool:
        """With the rules and switches as they are now, and the files as they were."""
        self.judge.refresh()
        return decide(self.judgement.parts, self.judge.mode).decision == "ask"

    def has_gained_consent(self) -> bool:
        """Whether it asked for something that the user has since allowed on another call's card."""
        if not self.effects.waived_by:
            return False
        with contextlib.suppress(ToolError):
            self.describe()
        return not self.effects.waived_by

    def is_judged_alike(self) -> bool:
        """Likewise: whether the verdict still holds."""
        self.judge.refresh()
        return decide(self.judgement.parts, self.judge.mode).line is self.judgement.verdict.line
