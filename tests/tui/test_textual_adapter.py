import ast
import importlib
import pkgutil
import tomllib
from importlib.metadata import version
from pathlib import Path

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.screen import Screen
from textual.widget import Widget

import sluice.tui
from sluice.tui import textual_adapter


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def names_in(tree):
    """The private attributes and methods that the code uses or defines."""
    names = (getattr(node, "attr", getattr(node, "name", "")) for node in ast.walk(tree))
    return {name for name in names if name and is_private(name)}


def private_imports(tree):
    modules = (node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return {module for module in modules if module.startswith("textual") and "._" in module}


def source(module):
    return ast.parse(Path(module.__file__).read_text("utf-8"))


def textuals_own():
    """By class, the names that its instances have."""
    app = App()
    return {type(each): set(dir(each)) for each in (app, LinuxDriver(app), Screen(), Widget())}


async def test_each_private_name_exists():
    used = names_in(source(textual_adapter))
    assert "_display" in used and used <= set.union(*textuals_own().values())


async def test_no_other_module_uses_or_overrides_one():
    own, found, others = textuals_own(), {}, ("self", "os")
    for info in pkgutil.walk_packages(sluice.tui.__path__, "sluice.tui."):
        module = importlib.import_module(info.name)
        tree = source(module)
        used = private_imports(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and is_private(node.attr) and ast.unparse(node.value) not in others:
                used |= {node.attr} & set.union(*own.values())
        for node in tree.body:
            for base, names in own.items():
                if isinstance(node, ast.ClassDef) and issubclass(getattr(module, node.name), base):
                    used |= names_in(node) & names
        if used and module is not textual_adapter:
            found[info.name] = used
    assert found == {}


def test_textual_is_bound_to_the_tested_minor_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    [requirement] = (each for each in project["dependencies"] if each.startswith("textual"))
    major, minor, *_ = map(int, version("textual").split("."))
    assert requirement.startswith(f"textual>={major}.{minor}.") and requirement.endswith(f",<{major}.{minor + 1}")
