import subprocess
import sys

import pytest

SLOW = {"httpx2", "pydantic", "mcp", "keyring", "jsonschema", "tree_sitter", "yaml", "tomlkit", "genai_prices"}


@pytest.mark.parametrize(("module", "unwanted"), [("app", SLOW), ("plain.frontend", SLOW | {"textual", "rich"})])
def test_no_slow_import_stands_before_the_first_frame(module, unwanted):
    code = f"import sys, sluice.tui.cli, sluice.tui.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert unwanted & set(loaded) == set()
