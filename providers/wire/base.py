"""What every wire has: a request body out, and a reply that is built up from events."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from msgspec import Struct, field

from sluice.providers import lazy
from sluice.providers.dialect import Dialect
from sluice.providers.messages import Image, Json, ModelInfo, Request, Stop, ToolSpec
from sluice.providers.wire.encoding import EncodedHistory
from sluice.providers.wire.events import Unreadable

MAX_INDEX = 256
MAX_CALLS = MAX_INDEX + 1
WRITING_CALL = "Writing a tool call"

# The reasons that services give for the end of a reply, in lower case. The first match counts.
_PASSING_FAULT = lazy.regex(
    r"malformed|unexpected_tool_call|capacity|^(error|abort|insufficient_system_resource|network_error)$"
)
_STOPS: dict[Stop, re.Pattern[str]] = {
    "finished": lazy.regex(r"^(stop|stop_sequence|end_turn|eos|eos_token|tool_calls?|tool_use|function_call)$"),
    "length": lazy.regex(r"^((model_)?length|max_(output_)?tokens|model_context_window_exceeded)$"),
    "refusal": lazy.regex(r"filter|refusal|safety|recitation|prohibited|blocklist|spii|sensitive|guardrail"),
}


class Unfinished(Exception):
    """The reply ended for a reason that is a fault, or that is not known to be anything else."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.transient = bool(_PASSING_FAULT.search(reason.lower()))


class StreamError(Exception):
    """The server put an error, `args[0]`, where an event was due."""


class Tokens(Struct, frozen=True):
    """The counts that came with a reply."""

    input: int = 0  # The whole prompt.
    cached: int = 0
    cache_written: int = 0
    output: int = 0
    cost: float | None = None


class DraftCall(Struct):
    """A tool call that is still arriving."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def add(self, arguments: Any) -> None:
        if arguments:
            self.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False))


def stop_for(reason: object) -> Stop:
    """What a finish reason means. An unknown one is never a success: it raises `Unfinished`."""
    word = str(reason).strip().lower()
    stop = next((stop for stop, pattern in _STOPS.items() if pattern.search(word)), None)
    if stop is None or _PASSING_FAULT.search(word):
        raise Unfinished(str(reason))
    return stop


def sampling(request: Request) -> Json:
    """The sampling options that are set, under the names that every wire gives them."""
    options = {"temperature": request.temperature, "top_p": request.top_p}
    return {name: value for name, value in options.items() if value is not None}


def count(counts: Json | None, *names: str) -> int:
    """The first of the named token counts that is there and makes sense."""
    values = (counts.get(name) for name in names) if isinstance(counts, dict) else ()
    return next((int(value) for value in values if isinstance(value, int | float) and 0 < value < 1e12), 0)


def checked_index(index: Any) -> Any:
    if isinstance(index, int) and not 0 <= index <= MAX_INDEX:
        raise Unreadable(f"a tool-call index of {index}, outside the limit of 0 to {MAX_INDEX}")
    return index


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def function(tool: ToolSpec) -> Json:
    """A tool as OpenAI's formats and Ollama's describe it."""
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def non_empty(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value}


class Wire(ABC):
    """One exchange. The request has been repaired, and its tools fitted to the service, by the time it gets here."""

    path: ClassVar[str]
    optional: ClassVar[tuple[str, ...]] = ()  # Fields that can be left out if the server refuses them.
    images_in_results: ClassVar[bool] = True
    max_tools: int | None = None
    ignores_effort = False  # An effort was asked for, and it is known to change nothing.
    schemas: ClassVar[str] = ""  # The style of schema, where the wire itself limits it.

    def __init__(self, info: ModelInfo, dialect: Dialect) -> None:
        self.info = info
        self.dialect = dialect
        self.text: list[str] = []  # `Reply` empties this and `reasoning` as it takes from them.
        self.reasoning: list[str] = []
        self.status = ""
        self.calls: list[DraftCall] = []
        self.tokens = Tokens()
        self.stop: Stop | None = None  # Set once the reply is whole.
        self.closed = False  # Nothing more will follow, not even token counts.

    @abstractmethod
    def body(self, request: Request, history: EncodedHistory) -> Json: ...

    @abstractmethod
    def read(self, event: Json) -> None:
        """Take in one event of the stream. One of the wrong shape may raise whatever its use does."""

    def replay(self) -> list[Json]:
        """What has to go back with this reply in later requests."""
        return []

    def new_call(self, call_id: Any = None, name: Any = None) -> DraftCall:
        if len(self.calls) >= MAX_CALLS:
            raise Unreadable(f"more than {MAX_CALLS} tool calls in one reply")
        self.calls.append(DraftCall(str(call_id or ""), str(name or "")))
        self.status = WRITING_CALL
        return self.calls[-1]
