"""The embedded route, on a stand-in for `ollama` and for the hub. tests/live has the real ones."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import sys

import gguf
import numpy
import pytest

from sluice.providers.errors import ProviderError
from sluice.providers.local.engine import Engine
from sluice.providers.local.install import Installer
from sluice.providers.local.sources import from_repository
from sluice.providers.local.starters import STARTERS
from support.hosts import _RoutedHandler
from support.terminal import sluice
from support.user import until

pytest_plugins = ["support.hosts"]
LISTENER = f"""#!{sys.executable}
import os, socket
port = os.environ["OLLAMA_HOST"].rpartition(":")[2]
print(os.getpid(), *sorted(name for name in os.environ if "KEY" in name and "KEYRING" not in name), flush=True)
server = socket.create_server(("127.0.0.1", int(port)))
while True:
    server.accept()[0].close()
"""


@pytest.fixture
def ollama(tmp_path, monkeypatch):
    program = tmp_path / "bin/ollama"
    program.parent.mkdir()
    program.write_text(LISTENER)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.defpath}")
    return program


@pytest.fixture
def engine(home, ollama):
    engine = Engine(home.cache)
    manifest = engine.models / "manifests/host/library/smollm2-360m/latest"
    manifest.parent.mkdir(parents=True)
    manifest.touch()
    return engine


async def test_the_engine_starts_on_demand_again_after_a_crash_and_stops_with_us(start, engine):
    runtime = start(OPENAI_API_KEY="k" * 20)
    host = runtime.providers.host("embedded")
    assert (await host.describe("default")).name == "smollm2-360m" and not engine.log.exists()
    await asyncio.gather(host.prepare("smollm2-360m"), host.prepare("smollm2-360m"))
    first, *variables = engine.log.read_text().split()
    assert "OPENAI_API_KEY" not in variables
    os.kill(int(first), signal.SIGKILL)
    await until(lambda: not host._alive)
    await host.prepare("smollm2-360m")
    second = int(engine.log.read_text().split()[0])
    os.kill(second, 0)
    await runtime.providers.close()
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)


async def test_a_change_of_settings_starts_no_second_engine(start, engine, home):
    runtime = start()
    await runtime.providers.host("embedded").prepare("smollm2-360m")
    first, started = runtime.providers.host("embedded"), engine.log.read_text()
    runtime.config.save(["providers", "embedded", "context_window"], 2048)
    await runtime.providers.host("embedded").prepare("smollm2-360m")
    assert runtime.providers.host("embedded") is not first and engine.log.read_text() == started
    await runtime.providers.close()


async def test_an_engine_that_fails_says_why(start, engine, ollama):
    ollama.write_text("#!/bin/sh\necho 'Error: no GPU driver' >&2")
    with pytest.raises(ProviderError, match="did not start: Error: no GPU driver"):
        await start().providers.host("embedded").prepare("smollm2-360m")


async def test_a_missing_model_names_the_command(start, engine):
    with pytest.raises(ProviderError, match="sluice models setup qwen3-4b"):
        await start().providers.host("embedded").prepare("qwen3-4b")


async def test_a_download_that_cannot_fit_is_not_begun(home, ollama, monkeypatch):
    usage = shutil.disk_usage(home.config)._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ProviderError, match=r"1\.0 GB is free"):
        await Installer(home.cache, contextlib.nullcontext).install(STARTERS[-1])


def test_a_refused_download_is_said_and_the_next_is_offered(host, home, ollama, monkeypatch):
    monkeypatch.setattr(_RoutedHandler, "do_HEAD", lambda self: self.start(403, "text/plain"), raising=False)
    monkeypatch.setenv("HF_ENDPOINT", host.root)
    done = sluice("models", "setup", "Qwen3-1.7B")
    assert done.returncode == 1 and "refused: HTTP 403" in done.stderr
    assert "Try granite-4.0-350m" in done.stderr and "`sluice models setup smollm2-360m`" in done.stderr
    assert not home.settings_file.exists()


def write_gguf(path, template="{{ bos_token }}{{ messages[0].content }}"):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_token_list(["a", "<s>", "</s>"])
    writer.add_token_scores([0.0] * 3)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    if template:
        writer.add_chat_template(template)
    writer.add_tensor("weights", numpy.zeros((3, 32), numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


async def test_a_model_is_described_from_its_own_file(start, engine):
    (engine.models / "blobs").mkdir()
    write_gguf(engine.models / "blobs/sha256-1", "{{ eos_token }}")
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:1"}
    engine.manifests[0].write_text(json.dumps({"layers": [layer]}))
    info = await start().providers.host("embedded").describe("smollm2-360m")
    assert (info.window, info.parameters, info.tools) == (2048, 96, False)
    assert (info.chat_template.source, info.chat_template.eos_token) == ("{{ eos_token }}", "</s>")


async def test_a_file_that_cannot_chat_is_refused_before_anything_is_installed(home, tmp_path):
    find = Installer(home.cache, contextlib.nullcontext).find
    whole = write_gguf(tmp_path / "My Model (Q4).GGUF")
    assert (await find(str(whole))).name == "my-model-q4"
    with pytest.raises(ProviderError, match="no chat template"):
        await find(str(write_gguf(tmp_path / "base.gguf", template="")))
    for length in range(0, 300, 7):
        (tmp_path / "cut.gguf").write_bytes(whole.read_bytes()[:length])
        with pytest.raises(ProviderError, match="not a GGUF file, or is cut short"):
            await find(str(tmp_path / "cut.gguf"))


FILES = ["README.md", "mmproj-F16.gguf", "M-BF16.gguf", "M-F16.gguf", "M-UD-Q4_K_M.gguf", "M-Q4_K_M.gguf"]
FILES += ["M-Q6_K_L.gguf", "Q8_0/M-Q8_0-00001-of-00002.gguf", "Q8_0/M-Q8_0-00002-of-00002.gguf"]


@pytest.mark.parametrize(("quant", "file"), [(None, "M-Q4_K_M"), ("f16", "M-F16"), ("UD-Q4_K_M", "M-UD-Q4_K_M")])
def test_the_file_of_a_repository(quant, file):
    assert from_repository("o/M-GGUF", quant, dict.fromkeys(FILES, 1)).files == (f"{file}.gguf",)


@pytest.mark.parametrize(("quant", "words"), [("Q6_K", "has no Q6_K.*M-Q6_K_L"), ("Q8_0", "one part of several")])
def test_a_quantization_that_cannot_be_had(quant, words):
    with pytest.raises(ProviderError, match=words):
        from_repository("o/M-GGUF", quant, dict.fromkeys(FILES, 1))


def test_a_repository_is_listed_and_its_file_is_asked_for(host, home, ollama, monkeypatch):
    asked = []
    refuse = lambda self: (asked.append(self.path), self.start(403, "text/plain"))  # noqa: E731
    monkeypatch.setattr(_RoutedHandler, "do_HEAD", refuse, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", host.root)
    host.routes["/api/models/o/M/tree/main"] = [{"type": "file", "path": name, "size": 9, "oid": "0"} for name in FILES]
    done = sluice("models", "setup", "hf.co/o/M:F16")
    assert "/o/M/resolve/main/M-F16.gguf" in asked and "m-f16 (o/M) was refused" in done.stderr
    assert done.returncode == 1 and "Try" not in done.stderr
