"""What the hosted presets' services say, in their own words, and what comes of it."""

import json

import pytest

from sluice.providers.errors import ContextOverflow, ProviderError
from sluice.providers.messages import Notice, Retrying
from support.wires import Raw, encoded, refusal

OK = encoded("openai-chat", "ok")


def stream(*events):
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    ("words", "limit", "used"),
    [
        ("Input is too long for requested model.", None, None),
        ("Please reduce the length of the messages or completion.", None, None),
        ("The input (281421 tokens) is longer than the model's context length (204800 tokens).", 204800, 281421),
        ("Input length (479258) exceeds model's maximum context length (131072).", 131072, 479258),
        ("Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).", 8186, 9000),
        ("Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 290000", 272000, 290000),
    ],
)
async def test_a_prompt_that_is_too_long(rig, words, limit, used):
    with pytest.raises(ContextOverflow) as raised:
        await rig.ask(refusal(400, words))
    assert (raised.value.limit, raised.value.used) == (limit, used)


@pytest.mark.parametrize("status", [413, 429])
async def test_groqs_limit_on_output_shortens_the_reply_and_not_the_history(rig, status):
    words = "Request too large for model `m` on output tokens per minute (OTPM): Limit 1000, Requested 2048."
    await rig.ask(refusal(status, words), OK)
    assert rig.sent["max_tokens"] == 750 and "rate limit" in rig.of(Notice)[0].text
    assert await rig.model.max_input(10) is None


async def test_a_call_that_groq_finds_malformed_is_asked_for_again(rig):
    error = {"message": "tool call validation failed: parameters did not match schema", "code": "tool_use_failed"}
    await rig.ask(Raw(json.dumps({"error": error}).encode(), 400), stream({"error": error}), OK)
    assert len(rig.of(Retrying)) == 2 and rig.sent == rig.server.bodies[0]


async def test_a_stream_that_groq_stops_early_is_not_a_success(rig):
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    whole = stream({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "x_groq": {"usage": usage}})
    finished = await rig.ask(stream({"choices": [], "x_groq": {"error": "over_capacity"}}), whole)
    assert "over_capacity" in rig.of(Retrying)[0].reason and finished.usage.input == 7


@pytest.mark.parametrize("status", [403, 429])
async def test_xais_spent_credit_is_neither_a_bad_key_nor_a_wait(rig, status):
    with pytest.raises(ProviderError, match="out of credit"):
        await rig.ask(refusal(status, "Your team has either used all available credits or reached its monthly limit."))
    assert len(rig.server.bodies) == 1


async def test_mistral_keeps_temperature_0(rig):
    rig.use(name="mistral", options={"temperature": 0})
    await rig.ask(refusal(400, "top_p must be 1 when using greedy sampling."), OK)
    assert (rig.sent["temperature"], rig.sent["top_p"]) == (0, 1)


async def test_a_wrong_deployment_on_azure_is_not_a_wrong_address(rig):
    rig.use("openai-responses", "azure")
    with pytest.raises(ProviderError, match="your deployment, as azure/NAME"):
        await rig.ask(refusal(404, "The API deployment for this resource does not exist."))
    assert len(rig.server.bodies) == 1
