import pytest

from support.calls import approve_everything, caller


@pytest.fixture
def setup(configure, runtime):
    """Like `configure`, and waits until the servers have connected or failed."""

    async def apply(*tables, window=100_000):
        configure("\n".join(("[memory]\narchivist = false", *tables)), window)
        runtime.config.reload()
        await runtime.connections.ready()

    return apply


@pytest.fixture
def cards(user):
    return approve_everything(user)


@pytest.fixture
def run(user, server, cards):
    return caller(user, server)
