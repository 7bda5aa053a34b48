import gc
import importlib
import pkgutil
import subprocess
import sys

import pytest

from sluice.providers import lazy

SLOW = {"httpx2", "pydantic", "mcp", "keyring", "jsonschema", "tree_sitter", "yaml", "tomlkit", "genai_prices"}


@pytest.mark.parametrize(("module", "unwanted"), [("app", SLOW), ("plain.frontend", SLOW | {"textual", "rich"})])
def test_no_slow_import_stands_before_the_first_frame(module, unwanted):
    code = f"import sys, sluice.tui.cli, sluice.tui.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert unwanted & set(loaded) == set()


def test_every_lazy_regex_compiles():
    for package in "sluice.core", "sluice.providers", "sluice.tui":
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            importlib.import_module(module.name)
    regexes = [each for each in gc.get_objects() if type(each) is lazy._Regex]
    assert len(regexes) > 100 and all(regex.groups >= 0 for regex in regexes)
