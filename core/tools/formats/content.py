"""What some bytes are, told by the bytes. A file's name and a server's label are often wrong."""

import re

from msgspec import Struct

from sluice.core.errors import ToolError
from sluice.core.tools.formats.notebook import Notebook
from sluice.providers import lazy
from sluice.providers.messages import Image

MAX_BYTES = 64 * 2**20
SNIFFED_BYTES = 8192  # Enough to tell what a file is.
_SIGNATURES = lazy.regex(
    rb"(?P<image>\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.*?\0|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|\0...ftypavi[fs])"
    rb"|(?:\xef\xbb\xbf)?\s*(?:(?P<PDF>%PDF-\d)|(?P<notebook>\{\s*\"(?:cells|metadata|nbformat\w*)\"\s*:))",
    re.DOTALL,
)


class Content(Struct, frozen=True):
    kind: str
    text: str  # Of an image, only its size.
    image: Image | None = None


def kind_of(start: bytes | bytearray) -> str:
    """One of "image", "PDF" and "notebook", which is any JSON that starts like one. Otherwise empty."""
    return found.lastgroup or "" if (found := _SIGNATURES.match(start, 0, SNIFFED_BYTES)) else ""


def notebook_in(data: bytes) -> Notebook | None:
    return Notebook.parse(data) if kind_of(data) == "notebook" and len(data) <= MAX_BYTES else None


def converted(data: bytes, name: str) -> Content | None:
    """None for anything but an image, a PDF or a notebook. It can take seconds. Raises `ToolError`."""
    if notebook := notebook_in(data):
        return Content("notebook", notebook.text())
    if (kind := kind_of(data)) not in ("image", "PDF"):
        return None
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
        if kind == "PDF":
            from sluice.core.tools.formats.pdf import pdf_text

            return Content(kind, pdf_text(data))
        from sluice.core.tools.formats.images import fitted

        return Content(kind, *fitted(data))
    except ValueError as error:
        raise ToolError(f"The {kind} {name} cannot be read: {error}.") from error
