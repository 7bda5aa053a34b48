"""A model's own chat template, applied by us."""

import pytest

from sluice.providers.attempt import Attempt
from sluice.providers.dialect import PLAIN
from sluice.providers.errors import ProviderError
from sluice.providers.messages import ChatTemplate, ModelInfo, Reasoning, Request, Text, ToolSpec, UserMessage
from sluice.providers.services import services
from sluice.providers.wire.chat_template import tool_support

TURNS = "{% for m in messages %}[{{ m.role }}]\n{{ m.content }}CALLS{{ eos_token }}{% endfor %}"
TOOLS = "{% for tool in tools %}{{ tool | tojson }}{% endfor %}"
HI = Request("Be brief.", (UserMessage("Hi"),))


def turns(call=""):
    return TURNS.replace("CALLS", "{% for call in m.tool_calls %}" + call + "{% endfor %}")


def attempt(source, request=HI, **fields):
    info = ModelInfo("m", chat_template=ChatTemplate(source, "<s>", "</s>", **fields))
    return Attempt(services({})["embedded"], info, PLAIN, request)


@pytest.mark.parametrize(
    ("source", "support"),
    [
        (turns(), (False, True)),
        (TOOLS + turns("<tool_call>{{ call.function | tojson }}</tool_call>"), (True, True)),
        (TOOLS + turns("{{ call.function | tojson }}"), (True, True)),
        (TOOLS + turns("@@{{ call.function.name }}|{{ call.function.arguments.word }}@@"), (False, True)),
        (TOOLS + "Put calls in <tool_call> tags." + turns(), (True, False)),
        ("{{ raise_exception('No tools') if tools }}" + turns(), (False, True)),
    ],
)
def test_what_a_template_does_with_tools(source, support):
    assert tool_support(ChatTemplate(source, eos_token="</s>")) == support


def test_the_prompt_has_one_first_token_and_tools_as_plain_json():
    request = Request("", HI.messages, (ToolSpec("t", "<é>", {"type": "object"}),))
    body = attempt("{{ bos_token }}" + TOOLS, request, adds_bos=True).body
    assert body["raw"] and body["prompt"].startswith(
        '{"type": "function", "function": {"name": "t", "description": "<é>"'
    )
    assert attempt("{{ bos_token }}").body["prompt"] == "<s>"


def test_a_template_with_no_system_role_still_shows_the_instructions():
    source = "{{ raise_exception('No system role') if messages[0].role == 'system' }}" + turns()
    assert attempt(source).body["prompt"] == "[user]\nBe brief.\n\nHi</s>"


def test_effort_reaches_the_template_and_reasoning_that_it_opens_is_reasoning():
    request = Request("", HI.messages, effort="high")
    thinking = attempt("{% generation %}{{ '<think>' if enable_thinking }}{% endgeneration %}", request)
    thinking.wire.read({"response": "Hm."})
    assert list(thinking.reply.take()) == [Reasoning("Hm.")]
    thinking.wire.read({"response": "</think>Yes."})
    assert list(thinking.reply.take()) == [Text("Yes.")]
    assert not thinking.wire.ignores_effort and attempt(turns(), request).wire.ignores_effort


@pytest.mark.parametrize("source", ["{{ ''.__class__.__mro__ }}", "{% if", "{{ 1 / 0 }}"])
def test_a_template_is_confined_and_its_faults_are_named(source):
    with pytest.raises(ProviderError, match="chat template failed"):
        attempt(source)
