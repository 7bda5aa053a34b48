"""Token counts in one form for every service, with the cost where the price is known."""

import asyncio
import functools
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sluice.providers.messages import Usage
from sluice.providers.services import Service
from sluice.providers.wire.base import Tokens

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Where genai-prices has another name for a service.
_PRICE_LISTS = {"kimi": "moonshotai", "gemini": "google", "xai": "x-ai", "bedrock": "aws"}
MIN_TIER = 100_000  # Tokens. Keeping under a lower tier would cost more in lost context than it saves.


def _calculate(kind: str, url: str, model: str, tokens: Tokens) -> "PriceCalculation | None":
    import genai_prices  # Its tables come with it: nothing is fetched.

    counts = genai_prices.Usage(
        input_tokens=tokens.input,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
        output_tokens=tokens.output,
    )
    model = model.removeprefix("models/")
    try:
        if kind:
            return genai_prices.calc_price(counts, model, provider_id=_PRICE_LISTS.get(kind, kind))
        return genai_prices.calc_price(counts, model, provider_api_url=url)
    except (LookupError, ValueError):
        return None


@functools.cache
def _first_tier(kind: str, url: str, model: str) -> int | None:
    price = _calculate(kind, url, model, Tokens(input=1))
    tiers = getattr(price and getattr(price.model_price, "input_mtok", None), "tiers", ())
    return next((tier.start for tier in tiers if tier.start >= MIN_TIER), None)


async def next_tier(service: Service, model: str, prompt_tokens: int) -> int | None:
    """The prompt size above which every token costs more. A short prompt does not wait for the price list."""
    if service.local or prompt_tokens < MIN_TIER // 2:
        return None
    return await asyncio.to_thread(_first_tier, service.kind, service.base_url, model)


async def usage(service: Service, model: str, tokens: Tokens) -> Usage:
    """The cost is the service's own figure, or else the price list's."""
    cached = min(tokens.cached, tokens.input)
    tokens = replace(tokens, cached=cached, cache_written=min(tokens.cache_written, tokens.input - cached))
    cost = tokens.cost
    if cost is None and tokens.input and not service.local:
        price = await asyncio.to_thread(_calculate, service.kind, service.base_url, model, tokens)
        cost = float(price.total_price) if price else None
    return Usage(tokens.input, cached, tokens.output, cost)
