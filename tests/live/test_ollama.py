import json
import os
import subprocess
import sys

import httpx2
import pytest

from sluice.core.engine.runtime import Runtime
from sluice.providers.errors import ContextOverflow
from sluice.providers.messages import (
    AssistantMessage,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from support import engines
from support.terminal import sluice

pytestmark = pytest.mark.live


def running(url):
    return [model["context_length"] for model in httpx2.get(f"{url}/api/ps", trust_env=False).json()["models"]]


def test_a_chat_keeps_the_window_that_was_loaded(ollama):
    assert sluice("run", "What is the capital of France?").stdout.strip()
    assert running(ollama) == [8192]
    assert sluice("models", "load", "--context-length", "6144").returncode == 0
    assert sluice("run", "--continue", "What is the capital of Italy?").stdout
    assert running(ollama) == [6144]
    [listed] = map(json.loads, sluice("models", "list", "ollama", "--json").stdout.splitlines())
    assert (listed["window"], listed["trained"], listed["loaded"], listed["tools"]) == (6144, 8192, True, False)
    assert sluice("models", "unload").returncode == 0
    assert running(ollama) == []


async def test_nothing_is_truncated_in_silence(ollama, workspace, home):
    home.settings_file.write_text("[providers.ollama]\ncontext_window = 512")
    history = UserMessage("word " * 1000), AssistantMessage("Yes."), UserMessage("Go on.")
    async with Runtime(workspace, home) as runtime:
        with pytest.raises(ContextOverflow):
            [delta async for delta in runtime.providers.model(runtime.settings.model).stream(Request("", history))]


async def test_any_gguf_runs_on_its_own_template(workspace, home, tmp_path, monkeypatch):
    """SmolLM2's weights, with a template that has tools."""
    monkeypatch.setenv("PATH", f"{engines.program('ollama', 'ollama').parent}{os.pathsep}{os.environ['PATH']}")
    file, template = tmp_path / "My Model.gguf", engines.TOOL_TEMPLATE.read_text()
    rewrite = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--chat-template", template]
    subprocess.run([*rewrite, engines.gguf(), file], check=True, capture_output=True)
    assert sluice("models", "setup", file).returncode == 0
    os.truncate(file, 10**7)
    assert sluice("models", "setup", file).returncode == 1  # And the first stays.
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    history = []
    for city in "Oslo", "Lima":
        call = ToolCall(city, "weather", json.dumps({"city": city}))
        asked = UserMessage(f"Weather in {city}?")
        history += asked, AssistantMessage(calls=(call,)), ToolMessage(city, "Rain"), AssistantMessage("Rain.")
    tools = (ToolSpec("weather", "The weather in a city", schema),)
    messages = *history, UserMessage("Weather in Paris?")
    request = Request("Use the tools.", messages, tools, max_tokens=60, temperature=0)
    async with Runtime(workspace, home) as runtime:
        model = runtime.providers.model("embedded/my-model")
        assert (await model.info()).tools
        *_, finished = [delta async for delta in model.stream(request)]
    [call] = finished.message.calls
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Paris"})
