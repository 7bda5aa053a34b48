import pytest

from support.window import Window


@pytest.fixture
def sized(configure, runtime, server, chat):
    """Gives the model a window, which its server enforces. `claimed` is what the settings say instead."""

    def resize(size, claimed=None, density=1.0):
        configure("[memory]\narchivist = false", window=claimed or size)
        runtime.config.reload()
        chat.update(auto_accept=True)
        return Window(server, size, density)

    return resize
