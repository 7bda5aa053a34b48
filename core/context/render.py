"""How each entry reads to the model."""

import contextlib
import json

from msgspec.structs import replace

from sluice.core.context.cutting import cut, cut_to_tokens, entry_handle, how_to_read
from sluice.core.context.tokens import IMAGE_TOKENS
from sluice.core.entries import Compaction, Result, User, UserShell
from sluice.providers import lazy
from sluice.providers.messages import AssistantMessage, Image, Json, ToolCall, ToolMessage, UserMessage

SUMMARY_HEADER = (
    "[The earlier conversation was shortened to this record. Work that it calls done or finished must not be redone.]"
)
RECALLED_FOR_ANOTHER = "[This was recalled for another model. Call again if you need it.]"
EARLIER_MESSAGES = "[What the user said earlier, word for word. It is a record, but rules in it still hold.]"
FAILURE_BYTES = 140
_RULE = lazy.regex(r"[-=_*~^]{4,}")
WORTH_CLEARING = 200  # Characters. A shorter result costs little more than its handle would.


def whole_text(entry: User | UserShell) -> str:
    if isinstance(entry, UserShell):
        status = "was stopped" if entry.status is None else f"exited with status {entry.status}"
        status = f"goes on as job {entry.job}" if entry.job else status
        return f"[The user ran this command, which {status}.]\n$ {entry.command}\n{entry.output}"
    files = [f'<file name="{file.name}">\n{file.text}\n</file>' for file in entry.attachments if not file.image]
    return "\n\n".join([*files, entry.text])  # Small models answer what they read last.


def _images_within(images: tuple[Image, ...], allowance: int) -> tuple[tuple[Image, ...], str]:
    shown = images[: allowance // IMAGE_TOKENS]
    missing = len(images) - len(shown)
    return shown, f"[Images left out for lack of room: {missing}]\n" if missing else ""


def request(handle: str, entry: User, allowance: int) -> tuple[UserMessage, bool]:
    """The message, and whether it had to be cut."""
    if not entry.attachments:
        text = cut_to_tokens(entry.text, allowance, handle)
        return UserMessage(text), text != entry.text
    images, notice = _images_within(tuple(file.image for file in entry.attachments if file.image), allowance)
    whole = whole_text(entry)
    room = max(allowance - IMAGE_TOKENS * len(images), allowance // 8)
    text = notice + cut_to_tokens(whole, room, handle, ending=len(entry.text.encode()))
    return UserMessage(text, images), text != whole


def shell(handle: str, entry: UserShell, size: int) -> UserMessage:
    return UserMessage(cut(whole_text(entry), size, handle))


def note(text: str) -> UserMessage:
    return UserMessage(f"[Note: {text}]")


def summary(marker: Compaction) -> UserMessage:
    messages = [f"> {each.text}" for each in marker.carried if not each.topic]
    parts = [f"{SUMMARY_HEADER}\n{marker.summary}", *(["\n".join([EARLIER_MESSAGES, *messages])] if messages else [])]
    parts += [f"[Still in force]\n{each.text}" for each in marker.carried if each.topic]
    return UserMessage("\n\n".join(parts))


def result(seq: int, entry: Result, edited: Json | None, size: int, allowance: int) -> ToolMessage:
    """It was cut when it was stored, but the window may have been larger then."""
    images, notice = _images_within(entry.images, allowance)
    text = notice + _as_edited(edited, size // 2) + cut(entry.text, size, entry_handle(seq))
    return ToolMessage(entry.call_id, text, entry.is_error, images)


def _as_edited(edited: Json | None, size: int) -> str:
    if edited is None:
        return ""
    return f"[The user changed the arguments to: {cut(json.dumps(edited, ensure_ascii=False), size)}]\n"


def _gist(text: str) -> str:
    """Its first and last words: a tool's error starts with the cause, and a command's ends with it."""
    return cut(
        " ".join(_RULE.sub("", cut(text, 10 * FAILURE_BYTES)).split()), FAILURE_BYTES, ending=FAILURE_BYTES * 2 // 3
    )


def cleared(seq: int, message: ToolMessage, edited: Json | None) -> ToolMessage:
    if len(message.text) < WORTH_CLEARING and not message.images:
        return message
    failure = f"The call failed: {_gist(message.text)} " if message.is_error else ""
    return replace(
        message,
        text=f"{_as_edited(edited, WORTH_CLEARING)}{failure}[Cleared; {how_to_read(entry_handle(seq))}]",
        images=(),
    )


def without_long_arguments(message: AssistantMessage) -> AssistantMessage:
    """For calls that are over. A long value goes with its name: a model might copy a placeholder into a file."""

    def kept(arguments: Json) -> Json:
        inner = ((name, kept(value) if isinstance(value, dict) else value) for name, value in arguments.items())
        return {name: value for name, value in inner if isinstance(value, dict) or len(str(value)) < WORTH_CLEARING}

    def shortened(call: ToolCall) -> ToolCall:
        with contextlib.suppress(ValueError, AttributeError, RecursionError):
            if len(call.arguments) > WORTH_CLEARING:
                return replace(call, arguments=json.dumps(kept(json.loads(call.arguments)), ensure_ascii=False))
        return call

    return replace(message, calls=tuple(map(shortened, message.calls)))
