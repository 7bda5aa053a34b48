"""Ollama's /api/generate, given a finished prompt. Its /api/chat cannot use the template in a model's own file."""

from sluice.providers.messages import Json, Request
from sluice.providers.wire.encoding import EncodedHistory
from sluice.providers.wire.ollama import Ollama

_THINK = "<think>"


class Generate(Ollama):
    """One exchange. Calls and reasoning come as text, from which `Reply` takes them."""

    path = "/api/generate"

    def body(self, request: Request, history: EncodedHistory) -> Json:
        from sluice.providers.wire import chat_template  # Jinja is slow to import.

        assert self.info.chat_template
        prompt = chat_template.prompt(self.info.chat_template, request)
        self._opening = f"{_THINK}\n" if prompt.rstrip().endswith(_THINK) else ""
        self.ignores_effort = bool(request.effort) and not chat_template.takes_effort(self.info.chat_template)
        return self.settings(request) | {"prompt": prompt, "raw": True}

    def read(self, event: Json) -> None:
        if text := event.get("response"):
            text, self._opening = self._opening + text, ""
        super().read(event | {"message": {"content": text, "thinking": event.get("thinking")}})
