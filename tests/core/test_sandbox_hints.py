import pytest

from sluice.core.sandbox.hints import hint


@pytest.mark.parametrize("output", ["ModuleNotFoundError: No module named 'a'", "FileNotFoundError", "numberOfSteps"])
def test_an_error_code_within_a_word_does_not_blame_the_sandbox(output):
    assert not hint("pytest", output, failed=True, hidden=())
    assert "network" in hint("pytest", f"{output}\ngetaddrinfo ENOTFOUND example.com", failed=True, hidden=())


def test_the_model_is_told_that_uv_run_installs_nothing():
    assert "uv sync" in hint("uv run a.py", "ModuleNotFoundError: No module named 'a'", failed=True, hidden=())
