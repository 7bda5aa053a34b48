"""What goes to a model and what comes back, in no service's own format."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any, ClassVar, Literal

from msgspec import Struct

Json = dict[str, Any]
Stop = Literal["finished", "length", "refusal", "interrupted", "error", "repeating"]


class Record(Struct, frozen=True, omit_defaults=True):
    """An immutable value that can be stored as JSON."""


class Image(Record, frozen=True):
    """A picture in a message."""

    media_type: str
    base64: str


class ToolCall(Record, frozen=True):
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: str  # As the model wrote them, so not always valid JSON.


class Replay(Record, frozen=True):
    """Signed reasoning and the like: sent back unchanged, and only to the model that made it."""

    model: str
    items: tuple[Json, ...]


class UserMessage(Record, frozen=True):
    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Record, frozen=True):
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    replay: Replay | None = None
    images: ClassVar[tuple[Image, ...]] = ()


class ToolMessage(Record, frozen=True):
    """The result of a call."""

    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage


def images_in(messages: Iterable[Message]) -> list[Image]:
    """Oldest first."""
    return [image for images in filter(None, map(attrgetter("images"), messages)) for image in images]


class ToolSpec(Record, frozen=True):
    """A tool as a model is told of it."""

    name: str
    description: str
    schema: Json


class Request(Record, frozen=True):
    """All that a model is sent for one reply. What it leaves unset comes from the model's options."""

    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    max_tokens: int | None = None
    cache_key: str = ""
    other_tools: tuple[str, ...] = ()  # Names that are not advertised, but count in a call written as text.
    prompt_tokens: int = 0  # The caller's count of the prompt, if it has one.
    effort: str = ""  # One of `options.Effort`.
    temperature: float | None = None
    top_p: float | None = None
    output_schema: Json | None = None  # A JSON Schema for the reply, enforced where the service can do that.
    call_schema: Json | None = None  # Of the call that the reply must be, if the model `can_be_forced`.
    extra_body: Json = {}  # Merged into the body last. A None removes a field.


class Usage(Record, frozen=True):
    """The tokens and the cost of one reply, or of several."""

    input: int = 0  # The whole prompt, cached tokens included.
    cached: int = 0
    output: int = 0
    cost: float | None = None  # US dollars, where the price is known.


class ChatTemplate(Record, frozen=True):
    """How a model's own file says that a conversation becomes its prompt."""

    source: str  # Jinja.
    bos_token: str = ""
    eos_token: str = ""
    adds_bos: bool = False  # The tokenizer puts `bos_token` first by itself.


class ModelInfo(Record, frozen=True):
    """What a service says of a model. None means that it did not say."""

    name: str
    window: int | None = None  # The one in force, not the one that the model was trained for.
    max_output: int | None = None
    tools: bool | None = None
    images: bool | None = None
    loaded: bool | None = None
    thinking: Literal["adaptive", "enabled", "none"] | None = None  # Which of Anthropic's modes it takes.
    parameters: int | None = None  # The model's size.
    tool_history: bool | None = None  # Whether its chat template shows it the calls that it made earlier.
    can_be_forced: bool | None = None  # Whether its server, given tools, can hold a reply to the schema of a call.
    shutdown_date: str | None = None  # When the service will retire it, as YYYY-MM-DD.
    is_unanswered: bool = False  # The service had a passing fault, and may say more next time.
    served_window: int | None = None  # The server's own figure, where a setting may outrank it in `window`.
    chat_template: ChatTemplate | None = None  # Set if the server cannot apply it, so that we must.


class Text(Record, frozen=True):
    """A piece of the reply."""

    text: str


class Reasoning(Record, frozen=True):
    """A piece of the model's reasoning."""

    text: str


class Waiting(Record, frozen=True):
    """Why there is no text to show just now, such as "Reading the prompt, 40%"."""

    status: str


class Retrying(Record, frozen=True):
    """The attempt failed: whatever it streamed is void, and another starts after `seconds`."""

    reason: str
    seconds: float
    attempt: int
    attempts: int


class Notice(Record, frozen=True):
    """A warning for the user, never for the model."""

    text: str


class Finished(Record, frozen=True):
    """The last delta of every stream that does not raise."""

    message: AssistantMessage
    stop: Stop = "finished"
    usage: Usage = Usage()


Delta = Text | Reasoning | Waiting | Retrying | Notice | Finished
