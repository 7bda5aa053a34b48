"""Making a prompt with a model's own Jinja chat template, as the transformers library does."""

import functools
import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from sluice.providers.errors import ProviderError
from sluice.providers.failures import excerpt
from sluice.providers.messages import (
    AssistantMessage,
    ChatTemplate,
    Json,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from sluice.providers.small.forms import TAGS
from sluice.providers.small.recovery import Recovery
from sluice.providers.wire.base import function, non_empty


class ToolSupport(NamedTuple):
    tools: bool
    history: bool = True  # The model is shown the calls that it made earlier.


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter sorts the keys and escapes for HTML, which is not what models were trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks the text to train on, and means nothing here."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@functools.cache
def _compiled(source: str) -> jinja2.Template:
    extensions = [jinja2.ext.loopcontrols, _Generation]
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
    environment.filters["tojson"] = _to_json
    return environment.from_string(source, {"raise_exception": _raise, "strftime_now": time.strftime})


def _messages(request: Request) -> Iterator[Json]:
    calls: dict[str, Json] = {}  # By our id. Mistral's templates insist on ids of nine characters.
    if request.system:
        yield {"role": "system", "content": request.system}
    for message in request.messages:
        if isinstance(message, AssistantMessage):
            for call in message.calls:
                named = {"name": call.name, "arguments": json.loads(call.arguments)}
                calls[call.id] = {"id": f"call{len(calls):05}", "type": "function", "function": named}
            made = [calls[call.id] for call in message.calls]
            yield {"role": "assistant", "content": message.text, **non_empty(tool_calls=made)}
        elif isinstance(message, ToolMessage):
            answered = calls[message.call_id]
            name = answered["function"]["name"]
            yield {"role": "tool", "content": message.text, "tool_call_id": answered["id"], "name": name}
        else:
            yield {"role": "user", "content": message.text}


def _render(template: ChatTemplate, request: Request, *, for_reply: bool = True) -> str:
    variables = non_empty(tools=[{"type": "function", "function": function(tool)} for tool in request.tools])
    if request.effort:
        variables |= {"enable_thinking": request.effort != "off", "reasoning_effort": request.effort}
    try:
        return _compiled(template.source).render(
            variables,
            messages=list(_messages(request)),
            add_generation_prompt=for_reply,
            bos_token=template.bos_token,
            eos_token=template.eos_token,
        )
    except Exception as error:  # A template is a program, and can fail in any way that Python can.
        raise ProviderError(f"The model's chat template failed: {excerpt(str(error)).removesuffix('.')}.") from None


def _trial(template: ChatTemplate, request: Request) -> str:
    try:
        return _render(template, request, for_reply=False)
    except ProviderError:
        return ""


@functools.cache
def _takes_system(template: ChatTemplate) -> bool:
    return "SYSTEM_TEXT" in _trial(template, Request("SYSTEM_TEXT", (UserMessage("Hi"),)))


@functools.cache
def tool_support(template: ChatTemplate) -> ToolSupport:
    """Found by trying it. Tools count only if their calls take a form that we can read back."""
    tool = ToolSpec("probe", "TOOL_TEXT", {"type": "object", "properties": {"word": {"type": "string"}}})
    call = ToolCall("1", tool.name, '{"word": "CALL_TEXT"}')
    messages = UserMessage("USER_TEXT"), AssistantMessage(calls=(call,)), ToolMessage(call.id, "RESULT_TEXT")
    whole = _trial(template, Request("", messages, (tool,)))
    if "TOOL_TEXT" not in whole or "RESULT_TEXT" not in whole:
        return ToolSupport(tools=False)
    if "CALL_TEXT" not in whole:  # Then only its instructions tell the form.
        return ToolSupport(tools=any(tag in whole for tag in TAGS), history=False)
    reply = _trial(template, Request("", messages[:2], (tool,))).rpartition("USER_TEXT")[2]
    recovery = Recovery([tool.name])
    recovery.feed(reply.rstrip().removesuffix(template.eos_token))
    return ToolSupport(tools=[name for name, _ in recovery.finish()[1]] == [tool.name])


@functools.cache
def takes_effort(template: ChatTemplate) -> bool:
    prompts = {_render(template, Request("", (UserMessage("Hi"),), effort=effort)) for effort in ("off", "high")}
    return len(prompts) > 1


def prompt(template: ChatTemplate, request: Request) -> str:
    """The text to complete. It lacks the first token if the engine adds that."""
    if request.system and not _takes_system(template):
        first, *rest = request.messages
        messages = UserMessage(f"{request.system}\n\n{first.text}"), *rest
        request = Request("", messages, request.tools, effort=request.effort)
    text = _render(template, request)
    return text.removeprefix(template.bos_token) if template.adds_bos else text
