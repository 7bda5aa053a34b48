import os
import signal
import socket
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers as hypothesis_providers

from sluice.core.engine.runtime import Runtime
from sluice.core.home import Home
from sluice.providers.presets import PRESETS
from sluice.providers.services import key_variables
from support.clock import PATIENCE, SHORT_LIMITS, Clock
from support.server import ScriptedServer
from support.user import ScriptedUser

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of the modules that are loaded, which depend on the tests that ran before.
hypothesis_providers.is_local_module_file = lambda path: False

# A job in the background starts with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests get a home folder of their own, but downloads for the live ones stay where they were.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
os.environ.setdefault("SLUICE_TEST_CACHE", str(Path.home() / ".cache/sluice-tests"))


@pytest.fixture(scope="session")
def dead_url():
    """An address of our own at which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, dead_url):
    """No test sees the settings, keys, keyring or model servers of whoever runs it."""
    for preset in PRESETS.values():
        for variable in preset.url_variable, *preset.region_variables, *preset.header_variables.values():
            monkeypatch.delenv(variable, raising=False)
    for variable in (*key_variables({}), "SLUICE_MODEL", "SLUICE_TOOL_DISCLOSURE", "NO_COLOR", "TMUX"):
        monkeypatch.delenv(variable, raising=False)
    for variable in "LMSTUDIO_BASE_URL", "LLAMACPP_BASE_URL", "OLLAMA_HOST", "VLLM_BASE_URL":
        monkeypatch.setenv(variable, dead_url)
    for folder in "user", "sluice", "project":
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("SLUICE_HOME", str(tmp_path / "sluice"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture(autouse=True)
def patient_limits(monkeypatch):
    """A test of one of these limits sets it itself."""
    for limit in SHORT_LIMITS:
        monkeypatch.setattr(f"sluice.{limit}", PATIENCE)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(time, "monotonic", clock := Clock())
    return clock


@pytest.fixture
def workspace(tmp_path):
    return (tmp_path / "project").resolve()


@pytest.fixture
def home():
    return Home.find()


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def configure(home, server):
    """Writes config.toml for the scripted server. Call it again to add TOML or change the window."""

    def write(extra="", window=100_000):
        provider = f'[providers.mock]\nbase_url = "{server.url}"\ncontext_window = {window}\n'
        home.settings_file.write_text(f'model = "mock/model"\n{extra}\n{provider}', "utf-8")

    write()
    return write


@pytest.fixture
async def runtime(workspace, home, configure):
    """After another `configure`, call `runtime.config.reload()`."""
    async with Runtime(workspace, home) as runtime:
        yield runtime


@pytest.fixture
async def chat(runtime):
    return runtime.new()


@pytest.fixture
def user(chat):
    return ScriptedUser(chat)
