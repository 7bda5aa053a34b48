"""The wire formats by name, and the ways in which a service departs from its format."""

from typing import Literal

from msgspec import Struct, field

from sluice.providers.messages import Json

Api = Literal["openai-chat", "openai-responses", "anthropic", "ollama"]


class Dialect(Struct, frozen=True):
    """How a service departs from its wire's usual form. `learned_quirks` adds to it from what the service refuses."""

    extra: Json = {}  # More fields for every Chat Completions request.
    without: frozenset[str] = frozenset()  # Optional fields that it refuses.
    limit_field: str = "max_tokens"
    cache_key: bool = False  # It takes `prompt_cache_key`.
    reasoning: Literal["own", "always", "never"] = "own"  # Which messages go back with their reasoning.
    # Reasoning effort in Chat Completions: the dotted fields that take the level, and what else turns it on or off.
    effort_fields: tuple[str, ...] = ("reasoning_effort",)
    effort_on: Json = {}
    effort_off: Json = field(default_factory=lambda: {"reasoning_effort": "none"})
    greedy_top_p: bool = False  # At temperature 0 it wants `top_p` to be 1, whatever the model's default.
    signs_calls: bool = False  # It wants a thought signature on the first call of every message.
    signed_models: str = ""  # A regex for those that want one among the message's `reasoning_details` instead.
    empty_text: bool = True  # It takes empty `content` beside calls.
    call_ids: str = "[A-Za-z0-9_-]{1,40}"
    schemas: Literal["any", "typed", "basic"] = "any"
    tools: bool = True
    tool_history: bool = True  # Its chat template shows the model the calls that it made earlier.
    tools_with_output_schema: bool = True  # A model that is held to an output schema can still call tools.
    max_chat_tools: int | None = None  # In one Chat Completions request.
    images: bool = True
    max_images: int | None = None  # In one request.
    system_role: bool = True
    user_after_tool: bool = True


PLAIN = Dialect()
