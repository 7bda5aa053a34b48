"""The user's options that a model has refused. Each is dropped or replaced, and the user is told."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from sluice.providers import lazy
from sluice.providers.errors import Rejected
from sluice.providers.messages import Request

# How errors name each option on any wire. Some name two, as in "temperature may only be 1 when thinking is enabled",
# and then the first here is the one to go.
_NAMES = {
    "top_p": r"\btop_?p\b",
    "temperature": r"\btemperature\b",
    "output_schema": r"response_format|json[ _]?schema|text\.format|output_(config\.)?format|structured output"
    r"|json mode|grammar|response.?(schema|mime)|invalid format|(generate|validate) json|generated json",
    "effort": r"effort|\bthink(ing)?\b|enable_thinking|chat_template_kwargs|reasoning is mandatory|output_config"
    r"|unsupported value: '(none|minimal|low|medium|high|xhigh|max)'",
}
_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")  # All that services have, least first.
_COMPLAINT = lazy.regex(r"unknown|unrecogni|unexpected|unsupported|invalid|extra|deprecated|\bnot\b", re.IGNORECASE)
_NEVER_DROPPED = ("provider", "store")  # Fields that say where the conversation may go, and whether it is kept.


def _nearest_level(refused: str, words: str) -> str:
    """From an error such as "'max' is not supported. Supported values are: 'low', 'high'". Empty if it lists none."""
    if refused not in _LEVELS:
        return ""
    if "think value" in words and refused != "off":  # Most of Ollama's models can only be switched on or off.
        return "on"
    listed = set(re.findall(r"[a-z]+", words.lower().replace("none", "off")))
    at = _LEVELS.index(refused)
    others = [(abs(n - at), level) for n, level in enumerate(_LEVELS) if level in listed and n != at and n > 0]
    return min(others)[1] if others else ""


def _names_field(words: str, name: str, value: object) -> bool:
    """Whether the error speaks of the field or of one inside it, and does not just use the same word."""
    word = re.escape(name)
    if re.search(rf"\b{word}\b" if "_" in name else rf"[\"'`]{word}[\"'`.]|: {word}\b|\b{word}:", words):
        return True
    return isinstance(value, dict) and any(_names_field(words, *item) for item in value.items())


class RefusedOptions:
    """The options that one model has refused, each with the value that it had."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[str, str], str] = {}  # The service's words, by option and value.
        self._efforts: dict[str, str] = {}  # What is sent in place of a level. Empty for nothing.

    def applied(self, request: Request) -> Request:
        """The request without them."""
        if not self._reasons:
            return request
        dropped = {name: None for name in _NAMES if name != "effort" and self._reason(name, getattr(request, name))}
        extra = {name: value for name, value in request.extra_body.items() if not self._reason(f".{name}", value)}
        return replace(request, **dropped, effort=self._effort(request.effort), extra_body=extra)

    def notices(self, request: Request) -> Iterator[str]:
        """What to tell the user about this request. Each completes a sentence that starts with the model's name."""
        for name in _NAMES:
            if reason := self._reason(name, value := getattr(request, name)):
                if name == "output_schema":
                    yield f"refused the schema as structured output, so it is only asked to keep to it ({reason})."
                elif name == "effort" and (instead := self._effort(value)):
                    yield f"has no effort {value}, so it gets {instead}."
                else:
                    yield f"refused {name} = {value}, so that is left out ({reason})."
        for name, value in request.extra_body.items():
            if reason := self._reason(f".{name}", value):
                yield f"refused extra_body.{name}, so that is left out ({reason})."

    def learn(self, error: Rejected, sent: Request) -> bool:
        """Whether the error names an option of the request, which is then refused from now on."""
        words, reason = error.full_text, error.detail.removesuffix(".") or "no reason given"
        if error.status != 500 and _COMPLAINT.search(words):
            for name, value in sent.extra_body.items():
                if name not in _NEVER_DROPPED and _names_field(words, name, value):
                    self._reasons[f".{name}", repr(value)] = reason
                    return True
        for name, pattern in _NAMES.items():
            if (value := getattr(sent, name)) not in (None, "") and re.search(pattern, words, re.IGNORECASE):
                self._reasons[name, repr(value)] = reason
                if name == "effort":
                    instead = _nearest_level(value, words)
                    self._efforts[value] = "" if instead in self._efforts else instead
                return True
        return False

    def _reason(self, name: str, value: object) -> str:
        return self._reasons.get((name, repr(value)), "") if self._reasons else ""

    def _effort(self, level: str) -> str:
        while level in self._efforts:
            level = self._efforts[level]
        return level
