"""From the blocks of an editor's prompt to text and attachments."""

import base64
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from acp import schema

from sluice.core.api import UsageError

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


class Supplied(NamedTuple):
    """A file whose contents came with the prompt."""

    name: str
    data: bytes


def _name(uri: str) -> str:
    return unquote(urlsplit(uri).path) if uri.startswith("file:") else uri


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError as error:
        raise UsageError(f"An attachment is not valid base64: {error}.") from error


def _contents(resource: schema.TextResourceContents | schema.BlobResourceContents) -> bytes:
    if isinstance(resource, schema.TextResourceContents):
        return resource.text.encode(errors="replace")
    return _decoded(resource.blob)


def read_prompt(blocks: Sequence[Block]) -> tuple[str, list[Supplied]]:
    """A block that is not text leaves its name in its place, as the sentence around it refers to it."""
    words, files = [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock(uri=uri):
                words.append(f' @"{_name(uri)}" ' if uri.startswith("file:") else uri)
            case schema.ImageContentBlock():
                files.append(Supplied(_name(block.uri or "image"), _decoded(block.data)))
            case schema.EmbeddedResourceContentBlock(resource=resource):
                files.append(Supplied(_name(resource.uri), _contents(resource)))
                words.append(f" {files[-1].name} ")
            case _:
                raise UsageError("Sluice cannot take audio.")
    return "".join(words).rstrip(), files
