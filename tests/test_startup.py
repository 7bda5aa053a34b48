import gc
import importlib
import os
import pkgutil
import subprocess
import sys

import pytest

from sluice.providers import lazy
from support.terminal import sluice

SLOW = {"httpx2", "pydantic", "mcp", "keyring", "jsonschema", "tree_sitter", "yaml", "tomlkit", "genai_prices"}
DRAWING = {"markdown_it", "pygments.lexers"}


@pytest.mark.parametrize(
    ("module", "unwanted"), [("app", SLOW | DRAWING), ("plain.frontend", SLOW | {"textual", "rich"})]
)
def test_no_slow_import_stands_before_the_first_frame(module, unwanted):
    code = f"import sys, sluice.tui.cli, sluice.tui.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert unwanted & set(loaded) == set() and "pycurl" not in loaded


def test_a_reply_without_calls_loads_no_gate_and_no_slow_library(configure):
    done = sluice("run", "hi", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    ours = {f"sluice.core.{name}" for name in ("gate.policy", "snapshots.store", "connections.connection")}
    assert done.stdout == "Done.\n" and "pycurl" in loaded
    assert (SLOW | ours | {"rich", "_ssl"}) & loaded == set()


def test_every_lazy_regex_compiles():
    for package in "sluice.core", "sluice.providers", "sluice.tui":
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            importlib.import_module(module.name)
    regexes = [each for each in gc.get_objects() if type(each) is lazy._Regex]
    assert len(regexes) > 100 and all(regex.groups >= 0 for regex in regexes)
