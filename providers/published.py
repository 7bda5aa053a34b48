"""The limits that vendors publish, for services whose list of models does not give them or cannot be had."""

import re

from msgspec import Struct


class Limits(Struct, frozen=True):
    """In tokens."""

    window: int | None = None
    max_output: int | None = None


# OpenAI's newer models set their output aside from their window, and these windows are what is left.
_OPENAI = {
    r"gpt-3\.?5": Limits(16_385, 4_096),
    r"gpt-4(-0\d+)?$": Limits(8_192, 4_096),
    r"gpt-4-": Limits(128_000, 4_096),
    r"gpt-4\.1": Limits(1_000_000, 32_768),
    r"gpt-4o|chat|^gpt-5\.3$|o1-(mini|preview)": Limits(128_000, 16_384),
    r"^o\d|^codex": Limits(200_000, 100_000),
    r"gpt-(5\.[4-9]|6)(?!.*(mini|nano))": Limits(872_000, 128_000),
    r"gpt-[5-9]": Limits(272_000, 128_000),
    "": Limits(128_000),
}
# By preset, and then by a pattern for the model's name. The first match counts.
_PUBLISHED = {
    "openai": _OPENAI,
    "azure": _OPENAI,
    "gemini": {
        r"gemini-(1|2\.0)": Limits(1_048_576, 8_192),
        r"gemini-(\d|(pro|flash|flash-lite)-latest)": Limits(1_048_576, 65_536),
        "gemma-4": Limits(262_144),
        "": Limits(32_768),
    },
    "anthropic": {"": Limits(200_000)},
    "deepseek": {"deepseek-(flash|v4)": Limits(1_048_576), "": Limits(128_000)},
    "kimi": {"kimi": Limits(128_000)},
    "xai": {"grok-2": Limits(32_768), "grok-3": Limits(131_072), "grok": Limits(256_000)},
    "bedrock": {r"anthropic\.": Limits(200_000), r"gpt-[5-9]": Limits(272_000), "": Limits(128_000)},
}


def published_limits(kind: str, name: str) -> Limits:
    return next((limits for pattern, limits in _PUBLISHED.get(kind, {}).items() if re.search(pattern, name)), Limits())
