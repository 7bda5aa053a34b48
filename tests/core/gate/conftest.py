import pytest

from sluice.core.sandbox import bubblewrap as sandbox
from support.policy import furnish


@pytest.fixture
def furnished(workspace):
    furnish(workspace)


@pytest.fixture
def auto(chat, furnished, monkeypatch):
    """A conversation with auto-accept on, judged as on a machine with a sandbox."""
    monkeypatch.setattr(sandbox, "available", lambda: True)
    chat.update(auto_accept=True)
    return chat


@pytest.fixture
def no_sandbox(auto, monkeypatch):
    monkeypatch.setattr(sandbox, "available", lambda: False)


@pytest.fixture
def policy(configure, runtime):
    def write(**lists):
        configure("[policy]\n" + "".join(f"{kind} = {texts!r}\n" for kind, texts in lists.items()))
        runtime.config.reload()

    return write
