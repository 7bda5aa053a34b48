"""Fixtures that start real servers, at temperature 0, and make them Sluice's default model."""

import contextlib
from pathlib import Path

import pytest

from support import engines


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(900))  # The first test to need a server also installs it.


def _limit_output(home, tokens):
    """A model this small may never stop by itself, and a request's own limit outranks the server's."""
    home.settings_file.write_text(f'[models."*"]\nmax_output = {tokens}\n')


@pytest.fixture
def llama(monkeypatch, home):
    """`llama(window, ...)` takes `max_output` and the arguments of `engines.llama_server`, and returns the address."""
    with contextlib.ExitStack() as running:

        def start(*args, max_output=None, **options):
            if max_output:
                _limit_output(home, max_output)
            url = running.enter_context(engines.llama_server(*args, **options))
            monkeypatch.setenv("LLAMACPP_BASE_URL", url)
            monkeypatch.setenv("SLUICE_MODEL", "llamacpp/default")
            return url

        yield start


@pytest.fixture
def ollama(monkeypatch, home):
    _limit_output(home, 64)
    with engines.ollama() as url:
        monkeypatch.setenv("OLLAMA_HOST", url)
        monkeypatch.setenv("SLUICE_MODEL", f"ollama/{engines.OLLAMA_MODEL}")
        yield url
