import email.utils
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.providers.errors import ContextOverflow, ProviderError
from sluice.providers.failures import excerpt, failure, retry_after
from sluice.providers.messages import (
    AssistantMessage,
    Replay,
    Request,
    Retrying,
    ToolCall,
    ToolMessage,
    UserMessage,
    Waiting,
)
from sluice.providers.services import services
from support.wires import READ, Raw, chunk, encoded, framed, refusal

OK = encoded("openai-chat", "ok")
LLAMA = '{"error":{"code":400,"message":"request (2010 tokens) exceeds the available context size (1024 tokens)","n_prompt_tokens":2010,"n_ctx":1024}}'  # noqa: E501


def gemini_limit(quota, delay):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    error = {"code": 429, "message": "You exceeded your current quota", "details": details}
    return Raw(json.dumps([{"error": error}]).encode(), 429)


@pytest.mark.parametrize(
    ("words", "limit", "used"),
    [
        (LLAMA, 1024, 2010),
        ("This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192, 9000),
        ("maximum context length is 128,000 tokens. However, your messages resulted in 130,001", 128000, 130001),
        ("prompt is too long: 213462 tokens > 200000 maximum", 200000, 213462),
        ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1048575, 1196265),
        ("Your request exceeded model token limit: 262144 (requested: 291351)", 262144, 291351),
        ("Trying to keep the first 6547 tokens. The model is loaded with context length of only 4096", 4096, 6547),
        ("Cannot truncate prompt with n_keep (13575) >= n_ctx (4096)", 4096, 13575),
        ("Your input exceeds the context window of this model.", None, None),
        ("the input length exceeds the context length", None, None),
        ("CONTEXT SIZE HAS BEEN EXCEEDED", None, None),
    ],
)
@pytest.mark.parametrize("status", [200, 400, 500])
async def test_overflow_carries_the_real_limit(rig, words, limit, used, status):
    with pytest.raises(ContextOverflow) as raised:
        await rig.ask(refusal(status, words))
    assert (raised.value.limit, raised.value.used, len(rig.server.bodies)) == (limit, used, 1)


async def test_an_empty_reply_to_a_prompt_that_cannot_fit_is_an_overflow(rig):
    rig.use(context_window=512)
    with pytest.raises(ContextOverflow):
        await rig.ask(encoded("openai-chat", ""), request=Request("", (UserMessage("word " * 1000),)))


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 529])
async def test_passing_faults_are_retried_a_few_times(rig, status):
    await rig.ask(refusal(status, "Busy", {"retry-after": "0.01"}), OK)
    (retry,) = rig.of(Retrying)
    assert str(status) in retry.reason and "Busy" in retry.reason and (retry.seconds, retry.attempt) == (0.01, 2)
    with pytest.raises(ProviderError, match=r"Busy.*last of 5 attempts"):
        await rig.ask(refusal(status, "Busy"))
    assert len(rig.server.bodies) == 2 + 5


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (refusal(401, "Invalid API Key"), "sluice auth set office"),
        (refusal(403, "Forbidden"), "sluice auth set office"),
        (Raw(b'[{"error": {"code": 400, "message": "API key not valid."}}]', 400), "API key not valid.*auth set"),
        (refusal(402, "Insufficient Balance"), "out of credit"),
        (Raw(b'{"error": {"message": "No.", "code": "insufficient_quota"}}', 429), "out of credit"),
        (Raw(b'{"error": {"message": "No.", "type": "exceeded_current_quota_error"}}', 429), "out of credit"),
        (refusal(429, "You exceeded your current quota, please check your plan."), "out of credit"),
        (gemini_limit("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "30s"), "out of credit"),
        (gemini_limit("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "500s"), "a wait of 500 s"),
        (refusal(407, "Who are you?"), "HTTP_PROXY"),
        (refusal(429, "Slow down", {"retry-after": "86400"}), "86,400 s"),
        (refusal(500, "Broken", {"x-should-retry": "false"}), "Broken"),
        (refusal(400, "model 'nope' not found"), "sluice models"),
        (Raw(b"<html>Not here</html>", 404), "a web page.*providers.office.base_url"),
        (Raw(b"", 307, {"location": "/elsewhere"}), "redirects to /elsewhere"),
    ],
)
async def test_other_faults_are_not(rig, reply, advice):
    with pytest.raises(ProviderError, match=advice):
        await rig.ask(reply)
    assert len(rig.server.bodies) == 1 and "/elsewhere" not in rig.server.paths


def test_retry_after():
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 20 < retry_after({"retry-after": email.utils.formatdate(time.time() + 60, usegmt=True)}) <= 60
    assert [retry_after({"retry-after": value}) for value in ("", "soon", "-1", "nan", "inf")] == [None] * 5


async def test_waiting_for_a_server_that_is_loading_uses_no_attempts(rig):
    await rig.ask(*[refusal(503, "Loading model")] * 8, OK)
    assert rig.of(Waiting) == [Waiting("Loading the model")] and not rig.of(Retrying)


async def test_a_model_that_is_not_loaded_is_loaded_once(rig):
    rig.server.pages["/api/v1/models"] = {"models": [{"key": "m", "type": "llm", "loaded_instances": [{"id": "m"}]}]}
    rig.server.pages["/api/v1/models/load"] = {"status": "loaded", "instance_id": "m"}
    rig.server.pages["/api/v1/models/unload"] = {"instance_id": "m"}
    rig.use(name="lmstudio")
    assert (await rig.ask(refusal(400, "Model is not loaded"), OK)).message.text == "ok"
    with pytest.raises(ProviderError, match="not loaded"):
        await rig.ask(refusal(400, "Model is not loaded"))
    assert len(rig.server.bodies) == 4


async def test_no_server(rig, dead_url):
    rig.use(base_url=dead_url)
    with pytest.raises(ProviderError, match=rf"{dead_url}.*connection refused.*providers.office.base_url"):
        await rig.ask()
    assert not rig.of(Retrying)


async def test_a_server_that_only_keeps_alive_runs_out_of_time(rig, monkeypatch):
    monkeypatch.setenv("LLAMACPP_FETCH_TIMEOUT_MS", "1")
    assert (await rig.ask(Raw([0.05, OK]))).message.text == "ok"
    monkeypatch.setenv("LLAMACPP_FETCH_TIMEOUT_MS", "1000")
    with pytest.raises(ProviderError, match=r"timed out.*LLAMACPP_FETCH_TIMEOUT_MS"):
        await rig.ask(Raw([b": keep-alive\n\n", 0.1] * 600))


@pytest.mark.parametrize(
    ("words", "before", "after"),
    [
        ("Unrecognized request argument supplied: stream_options", "stream_options", None),
        (
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            "'max_tokens'",
            "max_completion_",
        ),
        (
            "While executing the template. " * 20 + "Conversation roles must alternate user/assistant/user/assistant/",
            None,
            "(no reply)",
        ),
        ("System role not supported", "'system'", "Be brief."),
        ("Tool call IDs should be alphanumeric strings with length 9!", "call_1", None),
        ("'messages.2' : property 'reasoning' is unsupported", "PRIVATE", None),
        ("Missing `reasoning_content` field in the assistant message", None, "reasoning_content"),
        ('"auto" tool choice requires --enable-auto-tool-choice', "'tools'", "<tool_call>"),
    ],
)
async def test_what_a_server_refuses_is_not_sent_again(rig, words, before, after):
    replay = Replay("office/m", ({"field": "reasoning"},))
    call = AssistantMessage("", "PRIVATE", (ToolCall("call_1", "read_file", "{}"),), replay)
    history = UserMessage("go"), call, ToolMessage("call_1", "r"), UserMessage("note")
    request = Request("Be brief.", history, (READ,), 100)
    await rig.ask(refusal(400, words), OK, request=request)
    await rig.ask(OK, request=request)
    first, second, third = map(str, rig.server.bodies)
    assert first != second == third
    assert before is None or (before in first and before not in second)
    assert after is None or after in second
    with pytest.raises(ProviderError, match="400"):
        await rig.ask(refusal(400, words), request=request)


def test_an_error_is_cut_and_cleaned():
    assert excerpt("\x1b[31mred\x1b]0;title\x07\r\n\x00\u202eline\x9b") == "red line"
    assert 250 < len(excerpt("日" * 10_000).encode()) <= 256


bodies = st.recursive(
    st.text() | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["error", "message", "code", "metadata"]), inner),
)


@given(bodies.map(json.dumps) | st.text(), st.integers(0, 599))
def test_any_error_body_gives_a_message_fit_to_show(body, status):
    message = str(failure(services({})["openai"], "http://server", None, body, status))
    assert message.isprintable() and len(message.encode()) < 600


@pytest.mark.parametrize("event", [{"error": {"code": "server_is_overloaded"}}, chunk({"role": "assistant"})])
async def test_a_stream_that_fails_or_ends_before_its_first_word_is_retried(rig, event):
    await rig.ask(framed("openai-chat", [event]), OK)
    assert len(rig.of(Retrying)) == 1
