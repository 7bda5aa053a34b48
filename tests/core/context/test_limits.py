"""Output limits, price tiers and rate limits, as a conversation meets them."""

import json

from sluice.core.entries import Compaction, TurnEnd
from support.server import Fail
from support.user import entries

PARAGRAPH = "The quick brown fox jumps over the lazy dog. " * 100  # About 1,100 tokens.


def tokens(request):
    return len(json.dumps(request)) // 4


async def test_a_service_that_counts_the_output_limit_never_cuts_the_history(configure, runtime, user, server):
    configure('[models."*"]\nmax_output = 40000', window=40_000)
    runtime.config.reload()
    refusals = []

    def respond(request):
        prompt, output = tokens(request), request["max_tokens"]
        if prompt + output <= 40_000:
            return "Noted."
        refusals.append(request)
        words = "This endpoint's maximum context length is 40000 tokens. However, you requested about"
        return Fail(400, f"{words} {prompt + output} tokens ({prompt} of text input, {output} in the output).")

    server.respond = respond
    for _ in range(4):
        await user.say(PARAGRAPH * 3)
    assert {end.stop_reason for end in entries(user.chat, TurnEnd)} == {"finished"}
    assert not entries(user.chat, Compaction) and len(refusals) <= 1


async def test_a_history_over_the_rate_limit_is_compacted_and_stays_under_it(user, server):
    refusals = []

    def respond(request):
        if tokens(request) <= 12_000:
            return "Noted."
        refusals.append(request)
        return Fail(429, f"Request too large for m on tokens per min (TPM): Limit 12000, Requested {tokens(request)}.")

    server.respond = respond
    for _ in range(12):
        await user.say(PARAGRAPH * 2)
    assert {end.stop_reason for end in entries(user.chat, TurnEnd)} == {"finished"} and len(refusals) == 1


async def test_compaction_comes_before_the_price_doubles(home, runtime, server):
    home.settings_file.write_text(f'[providers.openai]\napi = "openai-chat"\nbase_url = "{server.url}"')
    runtime.config.reload()
    chat = runtime.new()
    chat.set_model("openai/gpt-5.4")
    for _ in range(6):
        async for _ in chat.stream(PARAGRAPH * 50):
            pass
    assert entries(chat, Compaction) and 150_000 < max(map(tokens, server.requests)) < 272_000
