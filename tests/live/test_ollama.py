import json
import os
import subprocess

import httpx
import pytest

from sluice.core.engine.runtime import Runtime
from sluice.providers.errors import ContextOverflow
from sluice.providers.local.modelfile import write_modelfile
from sluice.providers.local.starters import starter_named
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
    return [model["context_length"] for model in httpx.get(f"{url}/api/ps", trust_env=False).json()["models"]]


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


async def test_the_template_of_the_tool_trained_starters(workspace, home, tmp_path, monkeypatch):
    """On SmolLM2's weights, which are a far smaller download and use the same chat markers."""
    starter = starter_named("qwen3-4b")._replace(sampling={"temperature": 0, "num_thread": 1})
    (tmp_path / starter.files[0]).symlink_to(engines.gguf())
    with engines.ollama(tmp_path / "models") as url:
        monkeypatch.setenv("OLLAMA_HOST", url)
        create = [engines.program("ollama", "ollama"), "create", "tooled", "-f", write_modelfile(starter, tmp_path)]
        subprocess.run(create, env=os.environ, check=True, capture_output=True)
        schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        history = []
        for city in "Oslo", "Lima":
            call = ToolCall(city, "weather", json.dumps({"city": city}))
            asked = UserMessage(f"Weather in {city}?")
            history += asked, AssistantMessage(calls=(call,)), ToolMessage(city, "Rain"), AssistantMessage("Rain.")
        tools = (ToolSpec("weather", "The weather in a city", schema),)
        request = Request("Use the tools.", (*history, UserMessage("Weather in Paris?")), tools, max_tokens=60)
        async with Runtime(workspace, home) as runtime:
            model = runtime.providers.model("ollama/tooled")
            assert (await model.info()).tools
            *_, finished = [delta async for delta in model.stream(request)]
    assert [(call.name, json.loads(call.arguments)) for call in finished.message.calls] == [
        ("weather", {"city": "Paris"})
    ]
