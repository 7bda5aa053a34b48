import pytest

from support.server import ScriptedServer


@pytest.fixture
def memory(runtime):
    return runtime.memory


@pytest.fixture
def remote(home, runtime):
    """A second server. It is "hosted", a remote provider, and also "spare", a local one."""
    with ScriptedServer() as server:
        table = f'base_url = "{server.url}"\ncontext_window = 32768\n'
        with home.settings_file.open("a") as settings:
            settings.write(f"[providers.hosted]\n{table}local = false\n[providers.spare]\n{table}")
        runtime.config.reload()
        yield server
