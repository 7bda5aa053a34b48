"""What a GGUF file's header says of its model. The format is described in ggml's docs/gguf.md."""

import math
import mmap
import struct
from pathlib import Path
from typing import Any, NamedTuple

from sluice.providers.errors import ProviderError
from sluice.providers.messages import ChatTemplate

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))  # By type.
_STRING, _ARRAY = 8, 9
_MAX_COUNT = 2**22  # Of anything. The largest vocabularies have a few hundred thousand tokens.


class Header(NamedTuple):
    """What is known of a model without loading it."""

    template: ChatTemplate | None = None
    window: int | None = None  # The one that it was trained for.
    parameters: int | None = None


class _Reader:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self.at = 0

    def number(self, code: str) -> Any:
        [value] = struct.unpack_from(f"<{code}", self._data, self.at)
        self.at += struct.calcsize(code)
        return value

    def count(self) -> int:
        count: int = self.number("Q")
        if count > _MAX_COUNT:
            raise ValueError
        return count

    def tensor_size(self) -> int:
        self.string()  # Its name.
        size: int = math.prod(self.number("Q") for _ in range(min(self.number("I"), 8)))
        self.at += 12  # Its type and offset.
        return size

    def string(self) -> str:
        length = self.number("Q")
        self.at += length
        if self.at > len(self._data):
            raise ValueError
        return self._data[self.at - length : self.at].decode(errors="replace")

    def value(self) -> Any:
        """Of an array of strings, only where each one starts. Other arrays are passed over."""
        kind = self.number("I")
        if kind != _ARRAY:
            return self.string() if kind == _STRING else self.number(_NUMBERS[kind])
        kind, count = self.number("I"), self.count()
        if kind != _STRING:
            self.at += count * struct.calcsize(_NUMBERS[kind])
            return []
        starts, length_at = [], struct.Struct("<Q").unpack_from
        for _ in range(count):
            starts.append(self.at)
            self.at += 8 + length_at(self._data, self.at)[0]
        return starts


def _header(reader: _Reader) -> Header:
    if reader.number("4s") != b"GGUF" or reader.number("I") not in (2, 3):
        raise ValueError
    tensors = reader.count()
    values = {reader.string(): reader.value() for _ in range(reader.count())}
    parameters = sum(reader.tensor_size() for _ in range(tensors))

    def token(kind: str) -> str:
        if (index := values.get(f"tokenizer.ggml.{kind}_token_id")) is None:
            return ""
        reader.at = values["tokenizer.ggml.tokens"][index]
        return reader.string()

    template = None
    if isinstance(source := values.get("tokenizer.chat_template"), str) and source:
        adds_bos = values.get("tokenizer.ggml.add_bos_token") is not False
        template = ChatTemplate(source, token("bos"), token("eos"), adds_bos)
    window = values.get(f"{values.get('general.architecture')}.context_length")
    return Header(template, window if isinstance(window, int) and window > 0 else None, parameters or None)


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _header(_Reader(data))
    except OSError as error:
        raise ProviderError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, OverflowError, struct.error):
        raise ProviderError(f"{path} is not a GGUF file, or is cut short.") from None
