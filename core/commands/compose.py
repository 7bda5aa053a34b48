"""From what the user typed to a message, with the files that it names."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from sluice.core import disk
from sluice.core.decoding import text_of
from sluice.core.diff import count_lines
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Attachment, User
from sluice.core.errors import ToolError, UsageError
from sluice.core.patterns.paths import is_credential, small_text
from sluice.core.secrets.filter import SecretFilter
from sluice.core.text import count, one_line
from sluice.core.tools.builtin.attached import Lines, excerpt, split_lines
from sluice.core.tools.formats.content import MAX_BYTES, SNIFFED_BYTES, converted, kind_of
from sluice.providers import lazy

SLOW_SECONDS = 0.5
FILE_BYTES = 16 * 2**20
# Terminals write a file that is dropped on them in quotes, with escapes, or as a URL. The narrow space that macOS
# puts in the name of a screenshot is never escaped.
_WORD = r"(?:\\ |(?![,;\u3000-\uffef]@)[\S\u202f]){1,1024}"
# A pattern that starts with "@", and only then looks behind it, is many times quicker over a long paste.
_MENTION = lazy.regex(
    rf"""@(?<![^\s(\[,;\u3000-\uffef]@)(?:(['"])((?:(?!\1).){{1,1024}})\1([:#]L?\d\S{{0,24}})?|({_WORD}))"""
)
_RESOURCE = lazy.regex(r"(@(?<!\S@)([\w-]{1,64}):(\S{1,2048}))")
_FILE_LIKE = lazy.regex(r"\.\w{1,4}$")  # Unlike a person's handle, a package's scope or most decorators.
_SUFFIX = r"\.(?i:png|jpe?g|gif|webp)"
_IMAGE_PATH = lazy.regex(
    rf"""(?<!\S)(?:(['"])((?:~|file://)?/(?:(?!\1).){{1,1024}}{_SUFFIX})\1"""
    rf"|((?:~|file://)?/{_WORD}{_SUFFIX})|^(~?/(?:(?! ~?/).){{1,1024}}?{_SUFFIX}))(?=[.,;:!?]?(?!\S))",
    re.MULTILINE,
)
_AFTER_A_NAME = lazy.regex(r"(\.[A-Za-z\d:-]+)(?:['’,;—]|[^\0-\u2fff]).*")  # As in "@a.py's", or in Chinese.
_PUNCTUATION = ".,;:!?)]。，、）\u202f"


async def attachments_in(typed: str, chat: Conversation, line: str = "") -> tuple[Attachment, ...]:
    """Reading a large file takes a while. `line` is all that the user wrote, if that is more."""
    slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, chat.notify, "Reading the attachments.")
    try:
        async with chat.inbox.in_hand(line or typed):
            return (await compose(typed, chat.runtime, chat.inbox.returned_images)).attachments
    finally:
        slow.cancel()


async def compose(typed: str, runtime: Runtime, gone: Mapping[str, Attachment] = {}) -> User:
    """`@path` attaches a file, `@path:10-20` those lines, `@SERVER:URI` a resource, and an image's path that image.

    `gone` stands in for files that no longer exist.
    """
    resources, rest = [], typed
    for mention, server, uri in dict.fromkeys(_RESOURCE.findall(typed)):
        if found := await _resource(runtime, server, uri.rstrip(".,;!?)")):
            resources += found
            rest = rest.replace(mention, "")
    return User(typed, (*await _files(rest, runtime, gone), *resources))


async def _resource(runtime: Runtime, server: str, uri: str) -> list[Attachment]:
    """Empty if there is no connection of that name."""
    from sluice.core.connections.resources import read_resource

    runtime.connections.refresh()
    named = (each for each in runtime.connections.by_name.values() if server in (each.name, each.prefix))
    if not (connection := next(named, None)):
        return []
    output, name = await read_resource(connection, uri), f"{server}:{uri}"
    return [Attachment(name, output.text), *(Attachment(name, image=image) for image in output.images)]


async def _files(typed: str, runtime: Runtime, gone: Mapping[str, Attachment]) -> list[Attachment]:
    attachments: dict[tuple[Path, Lines | None], Attachment] = {}
    missing = []
    for written in _written(typed):
        name, lines = _meant(runtime.workspace, written)
        if os.path.isfile(path := locate(name, runtime)):
            if (path, lines) not in attachments:
                await runtime.buffers.refresh([path])
                if (data := runtime.buffers.unsaved(path)) is None:
                    data = await asyncio.to_thread(_contents, name, path)
                whole = await attach(name, data, runtime)
                attachments[path, lines] = await asyncio.to_thread(_part, whole, lines, runtime.store.secrets)
        elif name in gone:
            attachments[path, None] = gone[name]
        elif _FILE_LIKE.search(name) and not os.path.exists(path):
            missing.append(name)
    if missing:
        runtime.announcer.say(f"Not attached, as there is no such file: {one_line(', '.join(missing))}")
    return list(attachments.values())


def _written(typed: str) -> Iterator[str]:
    for found in _MENTION.finditer(typed):
        yield found[4] or found[2] + (found[3] or "")
    for found in _IMAGE_PATH.finditer(typed) if re.search(_SUFFIX, typed) else ():
        yield found[2] or found[3] or found[4]


def _meant(workspace: Path, written: str) -> tuple[str, Lines | None]:
    """The first reading that names something, or else the plainest."""
    if written.startswith("file:///"):
        written = unquote(written.removeprefix("file://"))
    unescaped = re.sub(r"\\(.)", r"\1", written)
    bare = unescaped.rstrip(_PUNCTUATION)
    for spelling in written, unescaped, bare, _AFTER_A_NAME.sub(r"\1", bare):
        name, lines = split_lines(workspace, spelling)
        for each in name, re.sub(r"(?<=\d) (?=[AP]M\b)", "\u202f", name):  # Typed, that space is a plain one.
            if os.path.exists(disk.locate(workspace, each)):
                return each, lines
    return split_lines(workspace, bare)


def attaching_nothing(quoted: str) -> str:
    """Text that the user did not write, cut short before anything that would attach a file."""
    starts = [found.start() for pattern in (_MENTION, _IMAGE_PATH) if (found := pattern.search(quoted))]
    return f"{quoted[: min(starts)]}…" if starts else quoted


def locate(name: str, runtime: Runtime) -> Path:
    """A path as the user typed it."""
    return runtime.workspace / os.path.expanduser(name)


def _contents(name: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(SNIFFED_BYTES)
            return start + file.read(MAX_BYTES if kind_of(start) else FILE_BYTES)
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from error


async def attach(name: str, data: bytes, runtime: Runtime) -> Attachment:
    """A file with these contents, from the disk or from an editor."""
    path = locate(split_lines(runtime.workspace, name)[0], runtime)
    if is_credential(path, runtime.settings.policy.credentials):  # Pasted text can name one too.
        raise UsageError(f"{name} holds credentials, so @ does not attach it. The model can ask for it.")
    await asyncio.to_thread(runtime.known_secrets.refresh)
    try:  # By content: a service would refuse every later request over a false name.
        if content := await asyncio.to_thread(converted, data, name):
            return Attachment(name, image=content.image) if content.image else Attachment(name, content.text)
    except ToolError as error:
        raise UsageError(str(error)) from error
    if len(data) > FILE_BYTES:
        raise UsageError(f"{name} is larger than {FILE_BYTES // 2**20} MiB. Ask the model to read it instead.")
    if "\0" in (text := text_of(data)):
        raise UsageError(f"{name} is neither text, an image nor a PDF, so it cannot be attached.")
    saved = small_text(str(path))
    if saved and saved != text:  # An editor may have sent only its selection.
        runtime.store.secrets.learn_for_excerpt(text, saved)
    return Attachment(name, text)


def _part(whole: Attachment, lines: Lines | None, secrets: SecretFilter) -> Attachment:
    if whole.image or not lines:
        return whole
    if lines[0] > (total := count_lines(whole.text)):
        raise UsageError(f"{whole.name} has {count(total, 'line')}, so there is no line {lines[0]:,} to attach.")
    text = excerpt(whole.text, lines)
    secrets.learn_for_excerpt(text, whole.text)
    return Attachment(f"{whole.name}:{lines[0]}-{min(lines[1], total)}", text)
