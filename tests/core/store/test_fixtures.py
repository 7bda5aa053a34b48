"""What each released format stored still opens, whole. The fixtures are never changed, only added to."""

import json
import shutil
from pathlib import Path

import pytest

from sluice.core.store.migrations import MIGRATIONS
from sluice.core.store.store import Store
from support.terminal import sluice
from support.window import is_paired, text_of

FIXTURES = Path(__file__).parents[2] / "fixtures"
pytestmark = pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))


def holds(now, then):
    """Later formats may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def exported(log_id):
    return json.loads(sluice("export", log_id, "--format", "json").stdout)["conversation"]


def test_the_database_opens_whole_and_the_conversation_goes_on(version, home, server, configure):
    home.data.mkdir()
    shutil.copyfile(FIXTURES / f"format-{version}.db", home.data / "sluice.db")
    then = json.loads((FIXTURES / f"format-{version}.json").read_bytes())["conversation"]
    assert holds(exported(then["id"]), then)
    assert then["id"] in sluice("list", "herons").stdout
    assert sluice("run", "--resume", then["id"], "go on").stdout == "Done.\n"
    assert is_paired(server.requests[-1]) and "Half a reply" in text_of(server.requests[-1])


def test_its_export_imports_whole(version):
    file = FIXTURES / f"format-{version}.json"
    assert holds(exported(sluice("import", file).stdout.strip()), json.loads(file.read_bytes())["conversation"])


def test_it_can_be_read_where_it_cannot_be_written(version, tmp_path, monkeypatch):
    old = FIXTURES / f"format-{version}.db"
    shutil.copy(old, tmp_path / "sluice.db")
    monkeypatch.setattr("os.access", lambda *_: False)
    store = Store(tmp_path)
    assert list(store.open(store.headers()[0].id).forwards())
    assert (tmp_path / "sluice.db").read_bytes() == old.read_bytes()
