"""Services' own words, replayed: each is answered with the least change that gets a reply."""

import json

import pytest
from msgspec.structs import replace

from sluice.providers.errors import ContextOverflow, ProviderError
from sluice.providers.messages import AssistantMessage, Image, Notice, Request, Retrying, UserMessage
from support.wires import HI, Answer, Raw, chunk, encoded, events, framed, refusal

OK = encoded("openai-chat", "ok")


def prompt_of(tokens, **more):
    return Request("", (UserMessage("word" * tokens),), **more)


def with_images(count):
    turns = (
        (UserMessage("See", (Image("image/png", f"picture{n:03}"),)), AssistantMessage("Yes")) for n in range(count)
    )
    return Request("", (*(message for turn in turns for message in turn), UserMessage("And?")))


def images_in(body):
    return [n for n in range(100) if f"picture{n:03}" in json.dumps(body)]


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 35.883s. Visit https://platform.openai.com/account/rate-limits.", 35.883),
        ("Please try again in 799ms.", 0.799),
        ("Please try again in 1m12.5s. Need more tokens?", 72.5),
        ("Please retry after 20 seconds.", 20),
    ],
)
@pytest.mark.parametrize("code", ["rate_limit_exceeded", None])
async def test_openai_gives_the_wait_in_words_inside_the_stream(rig, words, seconds, code):
    rig.use("openai-responses")
    message = f"Rate limit reached for gpt-5 on tokens per min (TPM): Limit 30000, Used 29500, Requested 1000. {words}"
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": message}}}
    rig.server.script(framed("openai-responses", [failed]))
    stream = rig.model.stream(HI)
    retry = await anext(stream)
    await stream.aclose()
    assert isinstance(retry, Retrying) and retry.seconds == seconds


def over_rate(limit, requested):
    words = f"Request too large for gpt-5.4 in organization org-1 on tokens per min (TPM): Limit {limit}, Requested"
    return f"{words} {requested}. The input or output tokens must be reduced in order to run successfully."


@pytest.mark.parametrize("status", [429, 413, 200])
async def test_a_request_over_the_rate_limit_is_an_overflow(rig, status):
    with pytest.raises(ContextOverflow, match="rate limit") as raised:
        await rig.ask(refusal(status, over_rate(200000, 208334)), request=prompt_of(208_000))
    assert (raised.value.limit, raised.value.used, len(rig.server.bodies)) == (200_000, 208_334, 1)
    assert await rig.model.max_input(0) == 175_000


@pytest.mark.parametrize("requested", [33_000, 32_000], ids=["their sum", "the larger"])
async def test_a_rate_limit_that_only_the_output_limit_exceeds(rig, requested):
    await rig.ask(refusal(413, over_rate(8000, requested)), OK, request=prompt_of(1000))
    await rig.ask(OK, request=prompt_of(2000))
    assert [body["max_tokens"] for body in rig.server.bodies] == [32_000, 6750, 5750]


async def test_the_rate_limit_in_a_header_bounds_the_next_prompt(rig):
    await rig.ask(Raw(OK, headers={"x-ratelimit-limit-tokens": "40000"}))
    assert await rig.model.max_input(0) == 35_000


async def test_a_price_tier_bounds_the_prompt_unless_the_window_is_set(rig):
    rig.use("openai-responses", "openai", "gpt-5.4")
    assert await rig.model.max_input(150_000) == 272_000
    rig.use("openai-responses", "openai", "gpt-5.4", options={"context_window": 800_000})
    assert await rig.model.max_input(150_000) is None


@pytest.mark.parametrize(("model", "effort"), [("gpt-5.4", "medium"), ("gpt-5.2-chat-latest", None), ("gpt-4.1", None)])
async def test_openai_is_asked_to_reason(rig, model, effort):
    rig.use("openai-responses", "openai", model)
    await rig.ask(encoded("openai-responses", "ok"))
    assert rig.sent["reasoning"].get("effort") == effort


async def test_a_model_that_is_shut_down_is_not_listed_and_one_that_will_be_says_so(rig):
    dates = {"gone": "2020-01-01", "going": "2999-01-01", "staying": None}
    rig.server.pages["/v1/models"] = {"data": [{"id": name, "shutdown_date": date} for name, date in dates.items()]}
    rig.use(name="openai", model="going")
    assert [model.name for model in await rig.providers.host("openai").models()] == ["going", "staying"]
    await rig.ask(OK)
    assert "2999-01-01" in rig.streamed(Notice)


@pytest.mark.parametrize(
    "words",
    [
        "This endpoint's maximum context length is 40960 tokens. However, you requested about 44000 tokens "
        "(11000 of text input, 1000 of tool input, 32000 in the output). Please reduce the length of either one.",
        "This model's maximum context length is 40960 tokens. However, you requested 44000 tokens "
        "(12000 in the messages, 32000 in the completion).",
        "'max_tokens' or 'max_completion_tokens' is too large: 32000. This model's maximum context length is 40960 "
        "tokens and your request has 12000 input tokens (32000 > 40960 - 12000).",
        "input length and `max_tokens` exceed context limit: 12000 + 32000 > 40960, decrease input length",
        "Your request exceeded model token limit: 40960 (requested: 44000)",
        "`inputs` tokens + `max_new_tokens` must be <= 40960. Given: 12000 `inputs` tokens and 32000 `max_new_tokens`",
    ],
)
async def test_an_overflow_by_the_output_limit_keeps_the_whole_prompt(rig, words):
    await rig.ask(refusal(400, words), OK, request=prompt_of(12_000))
    await rig.ask(OK, request=prompt_of(12_000))
    first, second, third = rig.server.bodies
    assert first["messages"] == second["messages"]
    assert second["max_tokens"] == third["max_tokens"] == 40960 - 12000 - 1280


async def test_a_true_overflow_is_reported_without_the_output(rig):
    words = "maximum context length is 40960 tokens. However, you requested about 77000 tokens (32000 in the output)."
    with pytest.raises(ContextOverflow) as raised:
        await rig.ask(refusal(400, words))
    assert raised.value.used == 45_000


async def test_openrouter_is_sent_a_limit_that_fits_and_then_one_that_can_be_paid_for(rig):
    listed = {"id": "m", "context_length": 262144, "top_provider": {"max_completion_tokens": 262144}}
    rig.server.pages["/v1/models"] = {"data": [listed]}
    rig.use(name="openrouter")
    words = "This request requires more credits, or fewer max_tokens. You requested up to 65536 tokens, but can only"
    await rig.ask(refusal(402, f"{words} afford 30104."), OK, request=prompt_of(27_563))
    assert [body["max_tokens"] for body in rig.server.bodies] == [262_144 - 27_563 - 8192, 30_104]
    assert "Credit" in rig.streamed(Notice)
    with pytest.raises(ProviderError, match="out of credit"):
        await rig.ask(refusal(402, f"{words} afford 12."))


async def test_anthropic_may_write_all_that_it_lists(rig):
    rig.server.pages["/v1/models/m"] = {"id": "m", "max_input_tokens": 1_000_000, "max_tokens": 128_000}
    rig.use("anthropic")
    await rig.ask(encoded("anthropic", "ok"))
    assert rig.sent["max_tokens"] == 128_000


async def test_an_unlisted_output_limit_is_learned(rig):
    rig.use("anthropic")
    words = "max_tokens: 32000 > 8192, which is the maximum allowed number of tokens for claude-3-5-haiku-20241022"
    await rig.ask(refusal(400, words), encoded("anthropic", "ok"))
    assert rig.sent["max_tokens"] == 8192 and not rig.of(Notice)


async def test_anthropic_wants_a_workspace(rig):
    rig.use("anthropic", "anthropic")
    words = "anthropic-workspace-id is required when authenticating with an identity-linked API key"
    with pytest.raises(ProviderError, match=r"headers = . anthropic-workspace-id .*\[providers.anthropic\]"):
        await rig.ask(refusal(400, words))


async def test_a_spend_cap_is_not_retried(rig):
    details = {"error_code": "enforced_spend_limit_reached"}
    error = {"type": "rate_limit_error", "message": "You have reached your API usage limits", "details": details}
    with pytest.raises(ProviderError, match="out of credit or quota"):
        await rig.ask(Raw(json.dumps({"type": "error", "error": error}).encode(), 429))
    assert len(rig.server.bodies) == 1


@pytest.mark.parametrize(
    ("api", "words", "kept"),
    [
        ("anthropic", "At least one of the image dimensions exceed max allowed size for many-image requests: 2000", 20),
        ("openai-chat", "At most 2 image(s) may be provided in one prompt.", 2),
        ("openai-chat", "Too many images provided.  This model supports up to 5 images", 5),
        ("openai-chat", "At most 0 image(s) may be provided in one prompt.", 0),
    ],
)
async def test_when_images_must_go_the_oldest_go(rig, api, words, kept):
    rig.use(api)
    await rig.ask(encoded(api, "ok"), request=with_images(20))
    await rig.ask(refusal(400, words), encoded(api, "ok"), request=with_images(23))
    assert images_in(rig.sent) == list(range(23 - kept, 23)) and "left out" in rig.streamed(Notice)
    await rig.ask(encoded(api, "ok"), request=with_images(24))
    assert images_in(rig.sent) == list(range(24 - kept, 24)) and len(rig.server.bodies) == 4


def ending(api, reason, text=""):
    stream = json.dumps(events(api, Answer(text, cut=True)))
    for usual in "length", "max_tokens", "max_output_tokens":
        stream = stream.replace(f'"{usual}"', json.dumps(reason))
    return framed(api, json.loads(stream))


async def test_a_malformed_call_is_tried_again(rig):
    malformed = framed("openai-chat", [chunk(finish="function_call_filter: MALFORMED_FUNCTION_CALL")])
    assert (await rig.ask(malformed, OK)).message.text == "ok"
    with pytest.raises(ProviderError, match="MALFORMED_FUNCTION_CALL"):
        await rig.ask(malformed)


@pytest.mark.parametrize("reason", ["content_filter: PROHIBITED_CONTENT", "SAFETY", "RECITATION", "sensitive"])
async def test_every_spelling_of_a_filter_is_a_refusal(rig, reason):
    assert (await rig.ask(ending("openai-chat", reason))).stop == "refusal"


async def test_an_unknown_finish_reason_is_never_a_success(rig, api):
    with pytest.raises(ProviderError, match=r"did not finish.*something_new"):
        await rig.ask(ending(api, "something_new", "Half an ans"))
    assert len(rig.server.bodies) == 1


async def test_mistral_gives_its_window_and_gets_only_fields_that_it_knows(rig):
    capabilities = {"completion_chat": True, "function_calling": True, "vision": False}
    listed = [{"id": "m", "max_context_length": 262144, "capabilities": capabilities}]
    rig.server.pages["/v1/models"] = {"data": [*listed, {"id": "ocr", "capabilities": {"completion_chat": False}}]}
    rig.use(name="mistral")
    (model,) = await rig.providers.host("mistral").models()
    assert (model.window, model.tools, model.images) == (262_144, True, False)
    await rig.ask(OK, request=replace(HI, cache_key="key"))
    assert rig.sent.keys() == {"model", "messages", "stream", "tools", "max_tokens"}


async def test_a_failed_connection_to_a_remote_service_is_retried(rig, dead_url):
    rig.use(base_url=dead_url, local=False)
    with pytest.raises(ProviderError, match=r"connection refused.*last of 5 attempts"):
        await rig.ask()
