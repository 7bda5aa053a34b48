import pytest

from sluice.core.sandbox.hints import hint


@pytest.mark.parametrize("output", ["ModuleNotFoundError: No module named 'a'", "FileNotFoundError", "numberOfSteps"])
def test_an_error_code_within_a_word_does_not_blame_the_sandbox(output):
    assert not hint(output, failed=True, hidden=())
    assert "network" in hint(f"{output}\ngetaddrinfo ENOTFOUND example.com", failed=True, hidden=())
