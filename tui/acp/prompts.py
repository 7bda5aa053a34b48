"""From the blocks of an editor's prompt to text and attachments."""

import base64
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from acp import schema

from sluice.core.api import UsageError
from sluice.providers import lazy

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_SAVED_FILES_ONLY = "A slash command takes only files that are saved. Send the rest in a message of its own."
_LINES = lazy.regex(r"L(\d{1,9})(?:[:-]L?(\d{1,9}))?")  # The fragment of a link to a selection.


class Supplied(NamedTuple):
    """A file whose contents came with the prompt."""

    name: str
    data: bytes


def _name(uri: str) -> str:
    return unquote(urlsplit(uri).path) if uri.startswith("file:") else uri


def _lines(uri: str) -> str:
    """Those of a selection, as they follow a file's name."""
    lines = _LINES.fullmatch(urlsplit(uri).fragment) if uri.startswith("file:") else None
    return f":{lines[1]}-{lines[2] or lines[1]}" if lines else ""


def _mention(uri: str) -> str:
    """A link to a file as the user would type it, so that it is attached from the disk."""
    name = _name(uri)
    written = f"file://{quote(name)}" if '"' in name or "\n" in name else name
    return f'@"{written}"{_lines(uri)}'


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError as error:
        raise UsageError(f"An attachment is not valid base64: {error}.") from error


def _contents(resource: schema.TextResourceContents | schema.BlobResourceContents) -> bytes:
    if isinstance(resource, schema.TextResourceContents):
        return resource.text.encode(errors="replace")
    return _decoded(resource.blob)


def read_prompt(blocks: Sequence[Block], is_command: Callable[[str], bool]) -> tuple[str, list[Supplied]]:
    """A block that is not text leaves its name in its place, as the sentence around it refers to it."""
    words, files = [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock(uri=uri):
                words.append(f" {_mention(uri) if uri.startswith('file:') else uri} ")
            case schema.EmbeddedResourceContentBlock(resource=resource) if is_command("".join(words)):
                if not (resource.uri.startswith("file:") and os.path.isfile(_name(resource.uri))):
                    raise UsageError(_SAVED_FILES_ONLY)
                words.append(f" {_mention(resource.uri)} ")  # A command is given nothing but text.
            case schema.ImageContentBlock():
                files.append(Supplied(_name(block.uri or "image"), _decoded(block.data)))
            case schema.EmbeddedResourceContentBlock(resource=resource):
                files.append(Supplied(_name(resource.uri) + _lines(resource.uri), _contents(resource)))
                words.append(f" {files[-1].name} ")
            case _:
                raise UsageError("Sluice cannot take audio.")
    if is_command(text := "".join(words).rstrip()) and files:
        raise UsageError(_SAVED_FILES_ONLY)
    return text, files
