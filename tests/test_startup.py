import ast
import gc
import importlib
import os
import pkgutil
import py_compile
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sluice.core.files import uri_of
from sluice.providers import lazy
from sluice.tui.postponed import POSTPONED
from support.terminal import Terminal, sluice

SLOW = {"httpx2", "pydantic", "mcp", "keyring", "jsonschema", "tree_sitter", "yaml", "tomlkit", "genai_prices"}
DRAWING = {"markdown_it", "pygments.lexers", "sluice.tui.transcript.view"}
START = """
import sys
from sluice.tui import bytecode, postponed
bytecode.install()
with postponed.imports():
    import sluice.tui.cli, sluice.tui.app
"""


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options).stdout


@pytest.mark.parametrize(
    ("module", "unwanted"), [("app", SLOW | DRAWING), ("plain.frontend", SLOW | {"textual", "rich"})]
)
def test_no_slow_import_stands_before_the_first_frame(module, unwanted):
    loaded = python(f"import sys, sluice.tui.cli, sluice.tui.{module}; print(*sys.modules)").split()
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


def test_a_lazy_regex_works_wherever_a_compiled_one_does():
    regex = lazy.regex("b+", re.IGNORECASE)
    kept = regex.search
    assert re.sub(regex, "-", "aBbc") == "a-c" and re.compile(regex) is regex
    assert kept("abB")[0] == regex.search("abB")[0] == "bB" and kept("b", 1) is None


def test_the_libraries_modules_that_are_postponed_stay_unloaded():
    loaded = set(python(f"{START}print(*sys.modules)").split())
    assert {name for name in POSTPONED if name.startswith(("rich.", "textual."))} & loaded == set()


def test_each_stand_in_stands_for_something():
    for module, names in POSTPONED.items():
        if names:
            assert set(names.split()) <= set(dir(importlib.import_module(module)))


def test_no_stand_in_is_caught_or_subclassed():
    """The one exception is the palette's list of themes, and there is no palette."""
    holders = """
for module in list(sys.modules.values()):
    if names := [name for name, value in vars(module).items() if type(value) is postponed._StandIn]:
        print(module.__file__, *names, sep="\\t")
"""
    misused, lines = set(), python(START + holders).splitlines()
    for file, *names in (line.split("\t") for line in lines):
        for node in ast.walk(ast.parse(Path(file).read_text("utf-8"))):
            parts = node.bases if isinstance(node, ast.ClassDef) else []
            parts = [node.type] if isinstance(node, ast.ExceptHandler) and node.type else parts
            misused |= {getattr(each, "id", "") for part in parts for each in ast.walk(part)} & set(names)
    assert len(lines) > 10 and misused == {"Provider"}


def test_a_stand_in_does_the_work_of_the_real_thing():
    use = """
from textual import widget
print("rich.text" in sys.modules, isinstance("plain", widget.Text), "rich.text" in sys.modules)
print(widget.Text("called"), widget.Text.from_markup("[b]asked[/b]"), isinstance(widget.Text(), widget.Text))
from rich.text import Text
print(type(Text) is postponed._StandIn, isinstance(widget.Text(), Text))
"""
    assert python(START + use).splitlines() == ["False False False", "called asked True", "False True"]


@pytest.mark.parametrize("use", ["re.compile('(')", "msgspec.Meta(pattern='(')"])
def test_a_bad_regex_is_refused_at_once_after_the_imports(use):
    with pytest.raises(subprocess.CalledProcessError) as raised:
        python(f"{START}import msgspec, re; {use}")
    assert "unterminated subpattern" in raised.value.stderr


@pytest.mark.parametrize("change", ["none", "size", "time", "moved", "hash"])
def test_cached_bytecode_is_used_only_while_it_is_current(tmp_path, change):
    (package := tmp_path / "rich").mkdir()
    (package / "__init__.py").touch()
    (source := package / "part.py").write_text("def word(): return 'old'")
    os.utime(source, (1000, 1000))
    mode = py_compile.PycInvalidationMode["CHECKED_HASH" if change == "hash" else "TIMESTAMP"]
    py_compile.compile(source, dfile="elsewhere.py" if change == "moved" else str(source), invalidation_mode=mode)
    source.write_text("def word(): return 'newer'" if change == "size" else "def word(): return 'new'")
    os.utime(source, (2000, 2000) if change == "time" else (1000, 1000))
    code = """
from sluice.tui import bytecode
bytecode.install()
from rich import part
print(part.word(), part.word.__code__.co_filename == part.__file__)
print(type(part.__loader__).__module__ == bytecode.__name__)
"""
    word = {"none": "old", "moved": "old", "size": "newer"}.get(change, "new")  # As Python itself would have it.
    assert python(code, cwd=tmp_path).split() == [word, "True", str(change == "none")]


def test_an_address_is_spelled_as_python_spells_it():
    for path in map(Path, ["/a b/c?d#e%f", "/é/\udcff", "/a~_.-:@"]):
        assert uri_of(path) == path.as_uri()


def test_what_is_typed_during_the_start_is_sent_and_answered(configure):
    with Terminal() as terminal:
        terminal.type("h")
        terminal.expect("❯ h")
        terminal.submit("i")
        terminal.expect("Done.")


def test_a_command_that_opens_the_conversation_is_shown_while_it_runs(configure):
    with Terminal("!echo $((6 * 7))th; sleep 600") as terminal:
        terminal.expect("42th")
