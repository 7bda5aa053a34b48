"""The lower floor by itself. tests/core/test_undo.py goes through the gate and the commands."""

import os
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.errors import UsageError
from sluice.core.snapshots import restore, tree
from sluice.core.snapshots.merge import merge
from sluice.core.snapshots.plan import Plan, plan
from sluice.core.snapshots.store import Snapshots, changes_between
from sluice.core.snapshots.tree import Kind
from support.files import state_of, write
from support.policy import git


@pytest.fixture
def snapshots(workspace, home):
    snapshots = Snapshots(workspace, home.of_workspace(workspace), lambda path: path.endswith("/.env"))
    yield snapshots
    snapshots.close()


def recorded(snapshots, change):
    before = snapshots.take()
    change()
    return changes_between(before, snapshots.take())


def test_what_is_held_and_what_is_left_out(snapshots, workspace, monkeypatch):
    monkeypatch.setattr(tree, "MAX_IGNORED_FILE_BYTES", 50)
    monkeypatch.setattr(tree, "MAX_IGNORED_FOLDER_FILES", 2)
    write(workspace, {".gitignore": "\ufeff*.db\r\ndist/\r\ndata/\r\nnotes/\r\n[\r\n", "web/.gitignore": "!keep.db"})
    expected = {
        "small.db": Kind.HELD,
        "large.db": Kind.LEFT_OUT,
        "program.db": Kind.BUILD,
        "web/keep.db": Kind.HELD,
        "large.txt": Kind.HELD,
        "notes": Kind.HELD,
        "data": Kind.LEFT_OUT,
        "dist": Kind.BUILD,
        "build": Kind.HELD,
        "target": Kind.BUILD,
        "web/node_modules": Kind.DEPENDENCIES,
        "env": Kind.DEPENDENCIES,
        "web/.git": Kind.REPOSITORY,
        ".env": Kind.PRIVATE,
        "web/AGENTS.md": Kind.PROTECTED,
    }
    write(workspace, dict.fromkeys(("large.db", "web/keep.db", "large.txt"), "x" * 51))
    write(workspace, {"program.db": "\x7fELF" + "x" * 51})
    small = "small.db notes/a data/a data/b data/c dist/a build/a target/CACHEDIR.TAG web/node_modules/a env/pyvenv.cfg"
    write(workspace, dict.fromkeys([*small.split(), "web/.git/HEAD", ".env", "web/AGENTS.md"], "x"))
    kinds = {path: node.kind for path, node in tree.nodes_of(snapshots.take().tree)}
    assert {path: kinds[path] for path in expected} == expected


def test_an_ignored_folder_with_a_tracked_file_is_no_build_output(snapshots, workspace):
    write(workspace, {".gitignore": "build/", "tools/build/make.py": "", "build/.gitkeep": "", "build/a.o": ""})
    git(workspace, "init", "-q")
    git(workspace, "add", "-f", "tools", "build/.gitkeep")
    kinds = {path: node.kind for path, node in tree.nodes_of(snapshots.take().tree)}
    assert (kinds["tools/build/make.py"], kinds["build"]) == (Kind.HELD, Kind.BUILD)


def test_a_folder_cannot_be_taken_out_of_the_snapshots(snapshots, workspace):
    write(workspace, {"build/script.sh": "mine"})
    recorded(snapshots, lambda: write(workspace, {".gitignore": "build", "build/CACHEDIR.TAG": ""}))
    assert "build/script.sh" in [each.path for each in recorded(snapshots, (workspace / "build/script.sh").unlink)]


def test_a_change_that_keeps_the_size_and_time_is_seen(snapshots, workspace):
    for number in range(10, 40):
        (file := workspace / "a").write_text(f"{number}a")
        os.utime(file, ns=(10**9 + 1, 10**9 + 1))
        assert recorded(snapshots, lambda: (file.write_text("new"), os.utime(file, ns=(10**9 + 1, 10**9 + 1))))


def test_small_edits_of_a_large_file_take_little_room(snapshots, workspace):
    lines = [f"{random.Random(number).randbytes(25).hex()}\n" for number in range(20_000)]

    def stored():
        snapshots.close()
        return sum(file.stat().st_size for file in snapshots.folder.iterdir())

    (file := workspace / "lock").write_text(first := "".join(lines))
    before = snapshots.take(["lock"], whole=False)
    size = stored()
    for number in range(60):
        lines[number * 300] = "changed\n"
        file.write_text("".join(lines))
        after = snapshots.take(["lock"], whole=False)
    assert stored() - size < 30_000
    snapshots.prune([after.named["lock"].digest, before.named["lock"].digest])
    with snapshots.copies() as copies:
        assert copies.get(after.named["lock"].digest) == file.read_bytes()
        assert copies.get(before.named["lock"].digest).decode() == first


def test_the_oldest_versions_go_at_the_limit(snapshots, workspace, monkeypatch):
    monkeypatch.setattr("sluice.core.snapshots.store.MAX_HISTORY_BYTES", 2500)
    (file := workspace / "a").write_bytes(os.urandom(1000))
    changes = [recorded(snapshots, lambda: file.write_bytes(os.urandom(1000)))[0] for _ in range(5)]
    snapshots.prune([version.digest for change in reversed(changes) for version in (change.after, change.before)])
    assert plan(snapshots, changes[-1:]).restores
    assert plan(snapshots, changes).left == {"a": "Its copy is no longer kept."}


def test_a_failure_at_any_step_leaves_every_file_as_it_was(snapshots, workspace, monkeypatch):
    write(workspace, {"a": "1", "folder/b": "2", "c": "3"})
    original = state_of(workspace)

    def change():
        shutil.rmtree(workspace / "folder")
        (workspace / "c").unlink()
        write(workspace, {"a": "changed", "folder": "a file", "c/d": "a folder"})

    planned = plan(snapshots, recorded(snapshots, change))
    changed, rename = state_of(workspace), os.rename
    for failing in range(6):
        calls = iter(range(100))

        def flaky(old, new):
            if next(calls) == failing:  # noqa: B023
                raise OSError(28, "No space left on device")
            rename(old, new)

        with monkeypatch.context() as patch, pytest.raises(UsageError, match="Nothing was restored: No space"):
            patch.setattr(os, "rename", flaky)
            restore.apply(snapshots, planned.restores)
        assert state_of(workspace) == changed
    restore.apply(snapshots, planned.restores)
    assert state_of(workspace) == original


def test_a_restore_that_is_killed_at_any_step_can_be_finished(snapshots, workspace, monkeypatch):
    write(workspace, {"a": "1", "b": "2"})
    changes, rename = recorded(snapshots, lambda: write(workspace, {"a": "3", "b": "4", "c": "5"})), os.rename
    conflicts = []

    def watched(old, new):
        rename(old, new)
        conflicts.append(plan(snapshots, changes).conflicts)

    monkeypatch.setattr(os, "rename", watched)
    restore.apply(snapshots, plan(snapshots, changes).restores)
    assert conflicts == [{}] * 3


def test_nothing_is_written_through_a_link_that_took_a_folders_place(snapshots, workspace, tmp_path):
    write(workspace, {"folder/a": "old"})
    changes = recorded(snapshots, (workspace / "folder/a").unlink)
    (workspace / "folder").rmdir()
    (workspace / "folder").symlink_to(tmp_path / "user")
    assert plan(snapshots, changes) == Plan([], [], {}, {"folder/a": "Its path now leads through a link or a file."})


def test_a_file_without_a_copy_is_never_removed(snapshots, workspace):
    write(workspace, {"old/.env": "the only one"})
    planned = plan(snapshots, recorded(snapshots, lambda: (workspace / "old").rename(workspace / "new")))
    restore.apply(snapshots, planned.restores)
    assert (workspace / "new/.env").read_text() == "the only one"
    assert planned.left.keys() == {"old/.env", "new/.env"}


@given(st.lists(st.sampled_from(["keep", "ours", "theirs", "both"]), max_size=12), st.sampled_from([b"\n", b"\r\n"]))
def test_edits_of_different_lines_merge(owners, ending):
    def text(*edited):
        lines = (b"%s %d\xff" % (b"new" if owner in edited else b"old", at) for at, owner in enumerate(owners))
        return b"".join(line + ending + b"-%d" % at + ending for at, line in enumerate(lines))

    assert merge(text(), text("ours", "both"), text("theirs", "both")) == text("ours", "theirs", "both")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(b"a\nX\nc\n", b"a\nY\nc\n"), (b"a\nb\nX\nc\n", b"a\nb\nY\nc\n"), (b"a\nc\n", b"a\nb\nX\nc\n"), (b"\0", b"a\n")],
)
def test_edits_that_overlap_do_not(ours, theirs):
    assert merge(b"a\nb\nc\n", ours, theirs) is None


def test_lines_of_a_utf_16_file_merge():
    base, ours, theirs, both = (text.encode("utf-16") for text in ("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"))
    assert merge(base, ours, theirs) == both
