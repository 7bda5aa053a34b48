"""Real model servers on loopback. What they need is installed into $SLUICE_TEST_CACHE on first use."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

from sluice.providers.supervisor import supervise

CACHE = Path(os.environ.get("SLUICE_TEST_CACHE") or Path.home() / ".cache/sluice-tests")
TOOL_TEMPLATE = Path(__file__).with_name("tools.jinja")  # SmolLM2's own template has no place for tools.
GRANITE = "granite-4.0-350m"
OLLAMA_MODEL = "smollm2:360m"
MODELFILE = '''FROM {source}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER temperature 0
PARAMETER num_thread 1
PARAMETER num_predict 64
'''


def once(name, make):
    """The cached folder `name`, which `make` fills if no earlier run finished doing so."""
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            make(folder)
            (folder / ".complete").touch()
    return folder


def program(package, name, spec=""):
    def install(folder):
        wanted = spec or (f"{package} * cpu*" if sys.platform == "linux" else package)
        command = [sys.executable, "-m", "sluice.providers.local.fetch", "package", wanted, folder, CACHE / "conda"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-500:] + done.stderr

    return once(package, install) / "bin" / name


def gguf(size="360m"):
    """SmolLM2, 135m or 360m, or else GRANITE, which is trained for tools."""
    name = size if size == GRANITE else f"smollm2-{size}"
    repository = f"ibm-granite/{GRANITE}" if size == GRANITE else f"HuggingFaceTB/SmolLM2-{size.upper()}-Instruct"

    def convert(folder):
        from huggingface_hub import snapshot_download

        from support.gguf_export import export

        files = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model.safetensors"]
        source = snapshot_download(repository, allow_patterns=files)
        export(Path(source), folder / f"{name}.gguf")

    return once(name, convert) / f"{name}.gguf"


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def _serving(command, ready_url, env=()):
    with tempfile.TemporaryFile("w+", errors="replace") as log, tempfile.TemporaryDirectory() as home:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | {"HOME": home, **dict(env)},
            start_new_session=True,
        )
        supervise(process.pid)
        try:
            while not _answers(ready_url):
                assert process.poll() is None, (log.seek(0), log.read())[1]
                time.sleep(0.1)
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # llama-server ignores SIGTERM while it reads a prompt.
            process.wait()


def _answers(url):
    with contextlib.suppress(httpx2.HTTPError):
        return httpx2.get(url, trust_env=False).is_success


@contextlib.contextmanager
def llama_server(window=4096, *, tools=True, size="360m", router=False, args=()):
    """Yields the address, without /v1. A router offers smollm2-135m and smollm2-360m, neither loaded."""
    port = _free_port()
    with tempfile.TemporaryDirectory() as models:
        for path in (gguf("135m"), gguf("360m")) if router else ():
            Path(models, path.name).symlink_to(path)
        command = [
            program("llama.cpp", "llama-server"),
            *(["--models-dir", models] if router else ["-m", gguf(size), "--alias", gguf(size).stem]),
            *(["--chat-template-file", TOOL_TEMPLATE] if tools and size != GRANITE else []),
            *["--host", "127.0.0.1", "--port", port, "--jinja", "-c", window, "-np", 1, "-t", 1, "--temp", 0, *args],
        ]
        with _serving(command, f"http://127.0.0.1:{port}/health"):
            yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def _ollama(models):
    url = f"http://127.0.0.1:{_free_port()}"
    env = {"OLLAMA_HOST": url, "OLLAMA_MODELS": str(models), "OLLAMA_NO_CLOUD": "1"}
    with _serving([program("ollama", "ollama"), "serve"], f"{url}/api/version", env):
        yield url


def ollama(folder=None):
    """Yields the address of an Ollama with this model folder, or else with OLLAMA_MODEL, which has no tool support."""

    def create(models):
        (models / "Modelfile").write_text(MODELFILE.format(source=gguf()))
        with _ollama(models) as url:
            command = [program("ollama", "ollama"), "create", OLLAMA_MODEL, "-f", models / "Modelfile"]
            subprocess.run(command, env=os.environ | {"OLLAMA_HOST": url}, check=True, capture_output=True)

    return _ollama(folder or once("ollama-models", create))
