"""pyproject.toml declares what the source imports. The test tools bring libraries that users will not have."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp

# A program that Sluice runs, and a bound on what another dependency imports.
NOT_IMPORTED = {"ripgrep", "cryptography"}


def normalised(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_the_dependencies_are_what_the_source_imports():
    packages = "sluice.core", "sluice.providers", "sluice.themes", "sluice.tui"
    graph = grimp.build_graph(*packages, include_external_packages=True, cache_dir=None)
    imported = {module.partition(".")[0] for module in graph.modules} - sys.stdlib_module_names - {"sluice"}
    distributions = packages_distributions()
    needed = {normalised(distributions[module][0]) for module in imported}
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert set(map(normalised, project["dependencies"])) == needed | NOT_IMPORTED
