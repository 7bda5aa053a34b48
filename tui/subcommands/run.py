"""`sluice run`: one turn, with no UI and nobody to ask."""

import argparse
import asyncio
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from sluice.core.api import UNATTENDED, Runtime
from sluice.core.entries import Compaction, Decision, Logged, Reply, Result, TurnEnd, User
from sluice.core.errors import UsageError
from sluice.core.frontend import MESSAGE_CHARS, as_output, describe_changes, read_schema, send_prompt
from sluice.core.protocol import Announcement, CallStarted, Event, Spent, innermost
from sluice.core.text import one_line, printable, some
from sluice.providers.messages import Json, Reasoning, Retrying, Text
from sluice.tui.cli import add_chat_options, open_chat, prompt_of
from sluice.tui.console import Console

FINISHED, FAILED, DENIED = 0, 1, 3
MAX_LISTED_FILES = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_chat_options(parser)
    parser.add_argument("--json", action="store_true", help="print events, one JSON object per line")
    parser.add_argument("--final", action="store_true", help="print only the last reply, and only if the turn finishes")
    parser.add_argument("--schema", metavar="FILE", type=Path, help="like --final, as JSON that fits this JSON Schema")
    # Whoever joins the text events of --json cannot take any back.
    parser.set_defaults(capabilities=lambda args: msgspec.structs.replace(UNATTENDED, can_retract=not args.json))


def _as_json(event: Event) -> Json | None:
    match event.entry if isinstance(event, Logged) else event:
        case Text(text=text):
            return {"type": "text", "text": text}
        case Reasoning(text=text):
            return {"type": "reasoning", "text": text}
        case Retrying() as retry:
            return {"type": "retry", **msgspec.structs.asdict(retry)}
        case CallStarted() as call:
            return {"type": "tool_call", "id": call.call_id, "name": call.tool, "arguments": call.arguments}
        case Decision() as made:
            return {"type": "approval", "id": made.call_id, "decision": made.decision, "reason": made.reason}
        case Result() as result:
            return {"type": "tool_result", "id": result.call_id, "is_error": result.is_error, "text": result.text}
        case Compaction(kind=kind, tokens_before=before, tokens_after=after):
            return {"type": "compaction", "kind": kind, "tokens_before": before, "tokens_after": after}
        case Spent() as spent:
            return {"type": "usage", "model": spent.model, **msgspec.structs.asdict(spent.usage)}
    return None


def _print_json(fields: Json) -> None:
    print(json.dumps(fields), flush=True)


class _Printer:
    def __init__(self, ui: Console, as_json: bool, final: bool, restore: Callable[..., str]) -> None:
        """`restore` puts the secrets that were piped in back into a reply."""
        self._ui = ui
        self._restore = restore
        self._final = final
        self._as_json = as_json
        self._line_open = False
        self.denied = self.used_tools = False
        self.end = TurnEnd("interrupted")

    def announcement(self, said: Announcement) -> None:
        if self._as_json:
            _print_json({"type": "announcement", "text": said.text, "assertive": said.assertive})
        else:
            self._end_line()
            self._ui.write(said.text)

    def event(self, wrapped: Event) -> None:
        agent, event = innermost(wrapped)
        entry = event.entry if isinstance(event, Logged) else None
        self.denied |= isinstance(entry, Decision) and entry.decision != "run"
        self.used_tools |= isinstance(entry, Result)
        if isinstance(entry, TurnEnd) and not agent:
            self.end = entry
        if self._as_json:
            if fields := _as_json(event):
                _print_json(fields | ({"agent": agent} if agent else {}))
        elif isinstance(entry, Result) and entry.outcome != "denied":
            outcome = entry.summary or (one_line(entry.text) if entry.is_error else entry.outcome)
            speaker = f"{agent}: " if agent else ""
            self._ui.write(f"{speaker}{entry.tool} {one_line(entry.subject)}: {outcome}")
        elif not (agent or self._final):
            self._answer(entry or event)

    def _answer(self, part: object) -> None:
        # What went down a pipe cannot be taken back after a retry, so a pipe gets each reply when it is whole.
        if sys.stdout.isatty():
            if isinstance(part, Text):
                print(printable(part.text), end="", flush=True)
                self._line_open = not part.text.endswith("\n")
            elif isinstance(part, Reply | Retrying):
                self._end_line()
        elif isinstance(part, Reply) and part.message.text:
            _print_whole(self.restored(part.message.text))

    def restored(self, reply: str, *, is_json: bool = False) -> str:
        text = self._restore(reply, spelled=(lambda value: json.dumps(value)[1:-1]) if is_json else str)
        if "[redacted:" in text:
            self._ui.write("The reply has a [redacted:…] placeholder where a secret was hidden from the model.")
        return text

    def _end_line(self) -> None:
        if self._line_open:
            print(flush=True)
        self._line_open = False


def _print_whole(reply: str) -> None:
    """It may be going into a file, so Windows line endings stay."""
    print("\r\n".join(map(printable, reply.split("\r\n"))).removesuffix("\n"), flush=True)


def _print_final(reply: str, args: argparse.Namespace) -> None:
    if args.schema:
        value = as_output(reply)
        print(f'{{"type": "answer", "value": {value}}}' if args.json else value, flush=True)
    elif args.json:
        _print_json({"type": "answer", "value": reply})
    elif reply:
        _print_whole(reply)


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    piped = "" if sys.stdin.isatty() else await ui.read_all(MESSAGE_CHARS)
    if not (prompt := prompt_of(args)).strip() and not piped.strip():
        raise UsageError("There is nothing to send. Give a PROMPT, or pipe one in.")
    schema, final = read_schema(args.schema) if args.schema else None, bool(args.final or args.schema)
    chat = open_chat(args, runtime)
    if not chat.state.model:
        raise UsageError("No model is chosen. Pass --model PROVIDER/MODEL (`sluice models` lists them).")
    printer = _Printer(ui, args.json, final, partial(chat.log.secrets.restore, source=piped))
    chat.subscribe(printer.event)

    def listen() -> None:
        runtime.announcer.subscribe(printer.announcement)
        runtime.announcer.repeat_unheard()

    if not args.json:  # There the id comes first.
        listen()
    await runtime.connections.start()
    await send_prompt(chat, prompt, piped, schema)
    if args.json:
        _print_json({"type": "conversation", "id": chat.id})
        listen()
    try:
        await chat.wait()
    finally:
        await asyncio.shield(chat.close())
        chat.take_undelivered()  # A prompt that a hook has blocked is not kept.
        if printer.end.stop_reason == "blocked" and not chat.log.last(User):  # Or the next `-c` would go on with it.
            await runtime.store.delete(chat.id)
        runtime.announcer.flush()
        if final and printer.end.stop_reason == "finished" and (last := chat.log.last(Reply)):
            _print_final(printer.restored(last.entry.message.text, is_json=bool(args.schema)), args)
        if args.json:
            end = printer.end
            how = {"stop_reason": end.stop_reason, "error": end.error or None}
            _print_json({"type": "turn_end", **how, "changes": msgspec.to_builtins(end.changes)})
        # A mere question leaves stderr empty.
        elif (changes := describe_changes(printer.end)) and (printer.used_tools or chat.state.work or args.allow):
            files = [f"{one_line(each.label, 200)} +{each.added} -{each.removed}" for each in printer.end.changes or ()]
            ui.write(f"{changes}: {some(files, MAX_LISTED_FILES)}." if files else f"{changes}.")
    if printer.end.stop_reason != "finished":
        return FAILED
    return DENIED if printer.denied else FINISHED
