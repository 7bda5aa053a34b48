"""What a service's list of models says about each. Any field may be missing, or of another type."""

import re
from typing import Any, TypeVar

from msgspec.structs import replace

from sluice.providers import lazy
from sluice.providers.local.machine import parameter_count
from sluice.providers.messages import ModelInfo

T = TypeVar("T")

_WINDOWS = (
    "max_model_len",
    "loaded_context_length",
    "meta.n_ctx",
    "top_provider.context_length",
    "context_length",
    "context_window",
    "max_input_tokens",
    "max_context_length",
)
_OUTPUTS = (
    "top_provider.max_completion_tokens",
    "max_output_tokens",
    "max_output_length",
    "max_completion_tokens",
    "max_tokens",
)
_SHUTDOWN_DATES = ("shutdown_date", "retires_at")
_NOT_FOR_CHAT = lazy.regex(
    r"embed|whisper|tts|dall-e|moderation|realtime|transcribe|audio|image|sora|veo-|davinci|babbage"
    r"|computer-use|banana|-live\b|imagine"
)
_SIZE_IN_NAME = lazy.regex(r"(?<![a-z\d.])(?:(?:\d+x)?\d+(?:\.\d+)?b|\d{3}m)(?![a-z\d])", re.IGNORECASE)
_TYPES_NOT_FOR_CHAT = ("embedding", "image", "video", "audio", "transcribe", "moderation", "rerank")


class Listed(ModelInfo, frozen=True):
    """A model in a service's list."""

    trained: int | None = None  # The largest window that it could be loaded with.
    aliases: tuple[str, ...] = ()  # Other names that the server answers to.

    @property
    def names(self) -> tuple[str, ...]:
        """Every way to write it. Ollama's usual tag may be left out."""
        return self.name, self.name.removesuffix(":latest"), *self.aliases


def dig(data: object, path: str, kind: type[T]) -> T | None:
    """The value at a dotted path, if it is there and of this type."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data if type(data) is kind else None


def items(data: object, path: str, kind: type[T]) -> list[T]:
    return [item for item in dig(data, path, list) or () if isinstance(item, kind)]


def size(data: object, *paths: str) -> int | None:
    """The first of these that is a positive number."""
    return next((value for path in paths if (value := dig(data, path, int)) and value > 0), None)


def offers(data: object, feature: str, *paths: str) -> bool | None:
    """Whether a list of features has this one. None if there is no such list."""
    features = [feature for path in paths for feature in items(data, path, str)]
    return feature in features if features else None


def _parameters_in(name: str) -> int | None:
    """A model's size, where its name gives it, as Qwen3-4B-Instruct does."""
    found = _SIZE_IN_NAME.search(name.rpartition("/")[2])
    return parameter_count(found[0]) if found else None


def from_entry(entry: Any) -> Listed:
    """One of `data` in OpenAI's list, with the fields that each service adds to it."""
    images = (
        offers(entry, "image", "architecture.input_modalities", "input_modalities"),
        dig(entry, "capabilities.image_input.supported", bool),
        dig(entry, "supports_image_in", bool),
        dig(entry, "capabilities.vision", bool),
    )
    tools = offers(entry, "tools", "supported_parameters", "supported_features")
    dates = (re.match(r"\d{4}-\d\d-\d\d", dig(entry, field, str) or "") for field in _SHUTDOWN_DATES)
    name = dig(entry, "id", str) or ""
    if dig(entry, "owned_by", str) == "google":
        name = name.removeprefix("models/")
    info = Listed(
        name,
        window=size(entry, *_WINDOWS),
        max_output=size(entry, *_OUTPUTS),
        tools=dig(entry, "capabilities.function_calling", bool) if tools is None else tools,
        shutdown_date=next((date[0] for date in dates if date), None),
        images=next((answer for answer in images if answer is not None), None),
        parameters=size(entry, "meta.n_params") or _parameters_in(name),
        trained=size(entry, "meta.n_ctx_train", "max_context_length"),
        aliases=tuple(items(entry, "aliases", str)),
    )
    if dig(entry, "capabilities.thinking.types.adaptive.supported", bool):
        return replace(info, thinking="adaptive")
    if (enabled := dig(entry, "capabilities.thinking.types.enabled.supported", bool)) is not None:
        return replace(info, thinking="enabled" if enabled else "none")
    return info


def chats(kind: str, entry: Any) -> bool:
    """Whether an entry is a model to chat with. Some services list every sort, and only the name tells which."""
    if dig(entry, "capabilities.completion_chat", bool) is False or dig(entry, "type", str) in _TYPES_NOT_FOR_CHAT:
        return False
    by_name = kind in ("openai", "azure", "gemini", "groq", "xai")
    return not (by_name and _NOT_FOR_CHAT.search(dig(entry, "id", str) or ""))
