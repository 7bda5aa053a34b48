"""Undo in a folder of photos and videos, where dates count and some files are too large for snapshots."""

import os
import struct

import pytest

from sluice.core.snapshots import tree
from support.calls import approve_everything, caller
from support.files import write
from support.policy import git

LONG_AGO = 1_560_000_000
# As `setfacl -m u:1234:rw,g::-,o::-` stores it: a version, then each entry's kind, permissions and user.
ENTRIES = (1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)
ACCESS_LIST = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ENTRIES)


@pytest.fixture
def cards(user):
    return approve_everything(user)


@pytest.fixture
def shell(user, server, cards):
    return lambda command: caller(user, server)("shell", command=command)


@pytest.fixture
def video(workspace):
    with (workspace / "1.mp4").open("wb") as file:
        file.truncate(tree.MAX_FILE_BYTES + 1)


async def test_no_file_is_lost_when_a_large_one_has_taken_anothers_name(shell, user, workspace, video):
    write(workspace, {"2.mp4": "two", "3.mp4": "three"})
    await shell("mv 3.mp4 4.mp4 && mv 2.mp4 3.mp4 && mv 1.mp4 2.mp4")
    await user.say("/undo", True)
    sizes = {path.name: path.stat().st_size for path in workspace.iterdir()}
    assert sizes == {"2.mp4": tree.MAX_FILE_BYTES + 1, "3.mp4": len("two"), "4.mp4": len("three")}


@pytest.mark.parametrize("command", ["mv new/1.mp4 .", "cp -t . new/1.mp4", "cp new/1.mp4 1.mp4"])
async def test_a_card_names_a_large_file_that_would_be_overwritten(shell, cards, workspace, video, command):
    write(workspace, {"new/1.mp4": "new"})
    await shell(command)
    assert "No snapshot holds 1.mp4" in cards[0].reason


async def test_moved_and_deleted_files_keep_their_dates_and_edited_ones_look_new(shell, user, workspace):
    write(workspace, {"moved.jpg": "a", "deleted.jpg": "b", "edited.c": "c"})
    for path in workspace.iterdir():
        os.utime(path, (LONG_AGO, LONG_AGO))

    def old():
        return {path.name for path in workspace.iterdir() if path.stat().st_mtime == LONG_AGO}

    await shell("mv moved.jpg sorted.jpg; rm deleted.jpg; echo d >> edited.c")
    await user.say("/undo", True)
    assert old() == {"moved.jpg", "deleted.jpg"}
    await user.say("/redo", True)
    assert old() == {"sorted.jpg"}


async def test_a_move_is_undone_whole_in_a_folder_too_large_for_snapshots(shell, user, workspace, monkeypatch):
    monkeypatch.setattr(tree, "MAX_BYTES", 1)
    write(workspace, {"a.jpg": "photo", "sorted/b.jpg": "other"})
    await shell("mv a.jpg sorted/")
    await user.say("/undo", True)
    assert (workspace / "a.jpg").exists() and not (workspace / "sorted/a.jpg").exists()


async def test_a_source_file_that_comes_back_looks_new(shell, user, workspace):
    write(app := workspace / "app", {"Makefile": "", ".gitignore": "a.html", "a.c": "c", "a.html": "h", "a.png": "\0"})
    git(app, "init")
    for path in app.glob("a.*"):
        os.utime(path, (LONG_AGO, LONG_AGO))
    await shell("rm app/a.c app/a.html app/a.png")
    await user.say("/undo", True)
    assert {path.name for path in app.glob("a.*") if path.stat().st_mtime == LONG_AGO} == {"a.html", "a.png"}
    assert (app / "a.c").exists()


@pytest.mark.parametrize(("choice", "size"), [("Keep", tree.MAX_FILE_BYTES + 1), ("Overwrite", len("small"))])
async def test_a_file_that_grew_too_large_is_overwritten_only_by_choice(shell, user, workspace, choice, size):
    write(workspace, {"a.csv": "small"})
    await shell(f"dd if=/dev/zero of=a.csv bs=1 count=1 seek={tree.MAX_FILE_BYTES}")
    await user.say("/undo", True, choice)
    assert (workspace / "a.csv").stat().st_size == size


async def test_a_new_empty_file_is_not_taken_for_one_that_was_moved(shell, user, workspace):
    write(workspace, {"a": ""})
    await shell("echo text > a; touch b")
    os.truncate(workspace / "a", tree.MAX_FILE_BYTES + 1)
    await user.say("/undo", True)
    assert os.listdir(workspace) == ["a"]


@pytest.mark.parametrize(
    "command", ["cp small dist/1.mp4", "cp --no-clobber small 1.mp4", "cp -t dist/new 1.mp4 small"]
)
async def test_no_loss_is_named_where_there_is_none(shell, cards, workspace, video, command):
    write(workspace, {".gitignore": "dist", "small": "", "dist/new/.keep": ""})
    os.link(workspace / "1.mp4", workspace / "dist/1.mp4")
    await shell(command)
    assert "No snapshot" not in cards[0].reason


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python has extended attributes only on Linux")
@pytest.mark.parametrize("command", ["echo new >> {}", "rm {}", "mv {} b.txt"])
@pytest.mark.parametrize("name", ["a.txt", "../a.txt"])
@pytest.mark.parametrize(("key", "value"), [("user.xdg.tags", b"taxes"), ("system.posix_acl_access", ACCESS_LIST)])
async def test_a_file_keeps_its_tags_and_access_list(shell, user, workspace, command, name, key, value):
    (file := workspace / name).write_text("old\n")
    await shell(f"echo other > {name}; echo old > {name}")  # Its contents have a copy before it is tagged.
    try:
        os.setxattr(file, key, value)
    except OSError:
        pytest.skip("This file system has no such attributes")
    await shell(command.format(name))
    await user.say("/undo", True)
    assert file.read_text() == "old\n"
    assert os.getxattr(file, key) == value


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python has extended attributes only on Linux")
async def test_a_tag_that_the_user_removed_does_not_come_back(shell, user, workspace):
    (file := workspace / "a.txt").write_text("old\n")
    try:
        os.setxattr(file, "user.xdg.tags", b"taxes")
    except OSError:
        pytest.skip("This file system has no extended attributes")
    await shell("touch b.txt")
    os.removexattr(file, "user.xdg.tags")
    await shell("rm a.txt")
    await user.say("/undo", True)
    assert "user.xdg.tags" not in os.listxattr(file)


@pytest.mark.parametrize("how", ["a script brings a large file", "the user saves a new one"])
async def test_a_moved_file_stays_if_its_old_name_is_kept_by_another(shell, user, workspace, how):
    write(workspace, {"a.csv": "first"})
    if how == "the user saves a new one":
        await shell("mv a.csv b.csv")
        write(workspace, {"a.csv": "second"})
    else:
        await shell(f"mv a.csv b.csv; dd if=/dev/zero of=a.csv bs=1 count=1 seek={tree.MAX_FILE_BYTES}")
    await user.say("/undo", True, "Keep")
    assert (workspace / "b.csv").read_text() == "first"
