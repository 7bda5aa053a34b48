"""The one way for a call to run: it is judged, asked about if need be, logged, and confined."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from sluice.core.entries import Decision, Result
from sluice.core.errors import ToolError
from sluice.core.gate import hooked
from sluice.core.gate.approval import Approver
from sluice.core.gate.calls import Call
from sluice.core.gate.judge import PolicyInputs
from sluice.core.gate.masks import notice_for
from sluice.core.gate.policy import decide
from sluice.core.gate.proposals import flags_that_allow
from sluice.core.gate.redaction import Redactor
from sluice.core.gate.runner import NotReady, Prepared, Runner
from sluice.core.process.hooks import Hooks
from sluice.core.store.log import STEP_SECONDS, Log
from sluice.core.text import coloured_end, one_line
from sluice.core.tools.tool import Output, ToolContext
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.messages import ToolCall

NO_WORKAROUND = "Do not try it another way unless they ask."


class Gate:
    def __init__(
        self,
        log: Log,
        toolbox: Toolbox,
        inputs: PolicyInputs,
        approver: Approver | None,
        runner: Runner,
        hooks: Hooks,
        redactor: Redactor,
        check_trust: Callable[[], Awaitable[None]],
    ) -> None:
        """Without an `approver`, a call that needs a card is denied."""
        self._log = log
        self._toolbox = toolbox
        self._runner = runner
        self._hooks = hooks
        self._redactor = redactor
        self._check_trust = check_trust
        self.inputs = inputs
        self.approver = approver

    def resolve(self, request: ToolCall, ctx: ToolContext) -> Call:
        """Raises `ToolError` if the name or the JSON is wrong."""
        return Call(request, ctx, self._toolbox, self.inputs, self._redactor)

    async def redact(self, result: Result, call: Call | None) -> Result:
        """Every result passes here on its way to the log, whatever came of its call."""
        if not call:
            return await self._redactor.redact(result)
        parts, connection = call.judgement.parts, call.tool.connection
        return await self._redactor.redact(result, parts, approved=call.ctx.approved, connection=connection)

    async def process(self, call: Call, later: Sequence[Call]) -> Result:
        """Decide on a call that has been described, and run it if it may. `later` follow it in its reply."""
        output = None
        while output is None:
            decision, told = await self._decide(call, later)
            if decision.decision != "run":
                self._log.append(decision)
                return Result(call.id, decision.tool, told, "denied", decision.subject, kind=call.tool.kind)
            async with self._runner.lock_for(call):
                if prepared := await self._prepare(call, approved=decision.by == "user"):
                    self._log.append(decision, within=STEP_SECONDS)
                    # After a crash, the log must show that the call may have run, unless that leaves no trace.
                    await (self._log.catch_up() if call.only_looks else self._log.flush())
                    call.ctx.approved = decision.by == "user"
                    output = await self._run(call, prepared)
        if not output.is_error:
            self._toolbox.mark_promotable(call.tool)
        return Result(
            call.id,
            decision.tool,
            output.text,
            "failed" if output.is_error else "ok",
            decision.subject,
            output.summary,
            diff=output.diff,
            images=output.images,
            protected=call.touches_protected or output.protected,
            child=output.child,
            colours=coloured_end(self._log.partial(call.id), output.text) if call.effects.command else "",
            topic=output.topic,
            kind=call.tool.kind,
            indexed=call.tool.indexed,
            recalled=call.tool.recalls,
        )

    async def _prepare(self, call: Call, *, approved: bool) -> Prepared | None:
        """None if the call must be judged again: it cannot be confined or undone, or the mode has changed meanwhile."""
        if unsaved := await call.ctx.buffers.to_save(call.effects.writes):
            await self._runner.write_for_user(unsaved, call.ctx.buffers.save)
        if not (call.only_looks or call.effects.writes):
            await call.ctx.buffers.note_versions()
        await self._redactor.prepare(call.judgement.parts)
        try:
            prepared = await self._runner.prepare(call, approved=approved)
        except NotReady as problem:
            if approved:
                raise
            call.obstacle = str(problem)
            return None
        return prepared if call.is_judged_alike() else None

    async def _decide(self, call: Call, later: Sequence[Call]) -> tuple[Decision, str]:
        """The decision, and what the model is told if the call may not run. After each card it is judged afresh."""

        def decided(decision: Literal["run", "deny", "refuse"], by: str, reason: str) -> Decision:
            edited = call.arguments if call.edited else None
            return Decision(call.id, call.effects.tool, call.effects.subject, decision, by, reason, edited)

        while True:
            await self._check_trust()
            verdict = await call.weigh()
            answer = call.answer if call.answer and call.answer.holds_for(call.judgement) else None
            if verdict.decision == "refuse":
                return decided("refuse", "policy", verdict.reason), verdict.reason
            if answer and not answer.allowed:
                why = f"Their reason: {answer.reason}" if answer.reason else NO_WORKAROUND
                return decided("deny", "user", answer.reason or "You denied it."), f"The user denied this call. {why}"
            if await hooked.before_call(self._hooks, call):
                if call.hooked.objection:
                    why = call.hooked.objection
                    return decided("refuse", "hook", one_line(why, 200)), f"A hook blocked this call: {why}"
                continue  # The files or the mode may have changed while it ran.
            if verdict.decision == "run":
                where = " It runs in the sandbox." if verdict.sandboxed and call.effects.command else ""
                return decided("run", verdict.by, verdict.reason + where), ""
            if answer:
                return decided("run", "user", f"You allowed it once. {verdict.reason}"), ""
            self._runner.refuse_if_only_in_sandbox(call)
            if not self.approver:
                told = "This call needs the user's approval and nobody can be asked, so it was denied."
                return decided("deny", "unattended", f"{verdict.reason} {_remedy(call)}"), f"{told} {verdict.reason}"
            call.answer = None
            self._toolbox.mark_promotable(call.tool)
            self._runner.expect(call)
            try:
                await self.approver.ask(call, later)
                self.inputs.config.refresh()  # A rule may have been written there while the card waited.
                call.describe()
            except ToolError as error:
                if not call.edited:
                    raise
                # Only a decision tells the model that the arguments were no longer its own.
                return decided("refuse", "policy", "It cannot run with your changes."), str(error)

    async def _run(self, call: Call, prepared: Prepared) -> Output:
        ctx = call.ctx
        ctx.is_protected = call.judge.inspector.is_protected
        ctx.is_restricted = call.judge.is_restricted
        try:
            with self._redactor.streaming(ctx.progress) as ctx.progress:
                output = await self._runner.run(call, prepared, self._hooks)
        finally:  # It may have been interrupted after it wrote.
            await ctx.buffers.show(call.effects.writes)
        parts, verdict = call.judgement
        notice = notice_for(parts, str(ctx.workspace)) if verdict.sandboxed and not ctx.approved else ""
        return replace(output, text=f"{output.text.rstrip()}\n{notice}") if notice else output


def _remedy(call: Call) -> str:
    """For a run with nobody to ask."""
    parts, mode = call.judgement.parts, call.judge.mode
    if waiver := call.effects.waived_by:
        parts = [part._replace(must_ask="") for part in parts]
        if decide(parts, mode).decision == "run":
            return f"{waiver} would allow it."
    if flags := flags_that_allow(parts, mode):
        return f"{waiver} with {flags} would allow it." if waiver else f"{flags} would allow it."
    return "No flag allows it: approve it in a chat."
