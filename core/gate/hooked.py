"""The hooks that run before and after a call."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from sluice.core import disk
from sluice.core.errors import ToolError
from sluice.core.gate.calls import Call
from sluice.core.process.hooks import Hooks
from sluice.core.tools.tool import Output


def _names(call: Call) -> list[str]:
    names = call.tool.spec.name, *call.tool.aliases
    return [*names, *(name.replace("_", "") for name in names)]  # `WebFetch`


def _details(call: Call) -> dict[str, object]:
    return {
        "conversation": call.ctx.conversation_log.id,
        "agent": call.ctx.caller.name,
        "tool": call.tool.spec.name,
        "arguments": call.arguments,
        "paths": [str(path) for path in (*call.effects.writes, *call.effects.reads)],
    }


async def before_call(hooks: Hooks, call: Call) -> bool:
    """Run the hooks that have not seen the call with its present arguments. False if there are none."""
    if call.hooked_arguments == call.arguments or not hooks.matching("before_tool", _names(call)):
        return False
    call.hooked_arguments = call.arguments
    call.hooked = await hooks.run("before_tool", _names(call), **_details(call))
    return True


async def after_call(
    hooks: Hooks, call: Call, output: Output, on_start: Callable[[], Awaitable[None]] | None
) -> Output:
    """The output, with what the hooks have to say. `on_start` is called first, if there are any."""
    said, changed = [call.hooked.feedback], []
    if hooks.matching("after_tool", _names(call)):
        if on_start:
            await on_start()
        said += await hooks.run(
            "after_tool", _names(call), **_details(call), result=output.text, failed=output.is_error
        )
        changed = [] if output.is_error else await _note_changed_files(call)
    lines = [f"[A hook says: {text}]" for text in said if text] + [f"[A hook then changed {name}.]" for name in changed]
    return replace(output, text="\n".join([output.text, *lines])) if lines else output


async def _note_changed_files(call: Call) -> list[str]:
    """A file that the call wrote and a hook reformatted still counts as known to the model. Returns their names."""
    changed = []
    ctx = call.ctx
    for path in map(Path.resolve, call.effects.writes):
        with contextlib.suppress(ToolError):
            _, digest = await asyncio.to_thread(disk.version, path)
            if ctx.files.digest(path) not in ("", digest):
                ctx.files.note_change(path, digest, ctx.log.last_seq, ctx.reply_seq)
                changed.append(disk.label(ctx.workspace, path))
    return changed
