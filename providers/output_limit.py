"""The output limit that goes with every request, and what an error says about a better one."""

import re

from sluice.providers import lazy
from sluice.providers.errors import ContextOverflow, ProviderError, Rejected
from sluice.providers.messages import AssistantMessage, ModelInfo, Request

DEFAULT_MAX_OUTPUT = 32_000  # For a model whose own limit is not known.
MIN_USEFUL_OUTPUT = 256

_LIMIT_FIELD = lazy.regex(r"max_?(?:completion_|output_?|new_)?tokens", re.IGNORECASE)
_COUNT = lazy.regex(r"(?<![\w.-])\d{3,9}(?![\w-])")  # Not a part of a model's name.
_AFFORDABLE = lazy.regex(r"can only afford (\d{1,9})")
_OVER_OUTPUT_RATE = lazy.regex(r"request too large.{0,200}output tokens per min.{0,20}limit (\d{1,9})", re.IGNORECASE)


def room_for_reply(window: int, prompt_tokens: int) -> int:
    """What the prompt leaves of the window, less a margin for a server that counts more tokens than we do."""
    left = window - prompt_tokens
    return max(1, left - min(window // 32, left // 2))


def prompt_tokens(request: Request) -> int:
    """The caller's count, or else a rough one."""
    if request.prompt_tokens:
        return request.prompt_tokens
    calls = (call for message in request.messages if isinstance(message, AssistantMessage) for call in message.calls)
    texts = request.system, *(message.text for message in request.messages), *(call.arguments for call in calls)
    return (sum(map(len, texts)) + sum(len(tool.description) + len(str(tool.schema)) for tool in request.tools)) // 4


def output_limit(request: Request, info: ModelInfo, *totals: int | None) -> int:
    """The least of what the request, the model and `totals`, which cover prompt and reply together, allow."""
    limits = [info.max_output or DEFAULT_MAX_OUTPUT]
    if request.max_tokens:
        limits.append(request.max_tokens)
    else:
        totals += (info.window,)
    prompt = prompt_tokens(request)
    # A prompt that seems too large by itself is for the server to refuse: it gives the true count.
    limits += (room_for_reply(total, prompt) for total in totals if total and total > prompt)
    return min(limits)


def stated_maximum(error: Rejected, sent: int) -> int | None:
    """The model's largest output, from an error such as "max_tokens: 32000 > 8192, which is the maximum"."""
    if not _LIMIT_FIELD.search(error.full_text):
        return None
    counts = map(int, _COUNT.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", error.full_text)))
    return max((count for count in counts if 2 * MIN_USEFUL_OUTPUT <= count < sent), default=None)


def affordable(error: ProviderError, sent: int) -> int | None:
    """A smaller limit that the account covers. OpenRouter wants credit for the whole limit beforehand, and Groq wants
    it, with a margin, to fit the output tokens of one minute."""
    words, limit = error.full_text if isinstance(error, Rejected) else "", 0
    if found := _AFFORDABLE.search(words):
        limit = int(found[1])
    elif found := _OVER_OUTPUT_RATE.search(words):
        limit = int(found[1]) * 3 // 4
    return limit if MIN_USEFUL_OUTPUT <= limit < sent else None


def prompt_in(error: ContextOverflow, request: Request, sent: int) -> int | None:
    """The prompt's own size. Some errors count the output limit into their figure without saying so."""
    if error.used is None or error.used_is_prompt:
        return error.used
    estimate = prompt_tokens(request)
    if error.used == sent:  # OpenAI's rate limits count the larger of the two.
        return estimate
    rest = error.used - sent
    fits_estimate = rest > 0 and abs(rest - estimate) < min(abs(error.used - estimate), estimate + 100)
    return rest if fits_estimate else error.used


def fitting(error: ContextOverflow, sent: int) -> int | None:
    """A smaller limit with which the refused request would fit. None if the prompt itself has to shrink."""
    if not (error.limit and error.used) or error.used + sent <= error.limit:
        return None
    room = room_for_reply(error.limit, error.used)
    return room if max(MIN_USEFUL_OUTPUT, min(error.limit // 16, 4096)) <= room < sent else None
