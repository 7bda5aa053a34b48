"""Reverting from a review, with files as people really have them."""

import random

import pytest

from sluice.core.commands.review import Review, Spot
from sluice.core.diff import group_hunks, hunk_text
from sluice.core.engine.undo import plan_undo
from sluice.core.entries import User
from sluice.core.errors import UsageError
from sluice.core.snapshots.diffs import hunks_of
from sluice.core.snapshots.merge import joined, lines, merge
from support.calls import approve_everything, caller
from support.files import state_of
from support.server import call
from support.user import entries, until

NUMBERS = "".join(f"line {number}\n" for number in range(30))


@pytest.fixture
def change(user, server, chat, tmp_path):
    """Has the model run a command, or put some bytes in the file `a`, and returns the review."""
    approve_everything(user)

    async def run(command, only_turn=False):
        if isinstance(command, bytes):
            (tmp_path / "next").write_bytes(command)
            command = f"cat {tmp_path}/next > a"
        await caller(user, server)("shell", command=command)
        await (review := Review(chat)).load(only_turn=only_turn)
        return review

    return run


def repetitive(seed):
    """A file with many equal lines, before and after a few edits."""
    chance, common = random.Random(seed), ["\n", "\n", "}\n", "  return x\n", "@test\n"]
    old = [chance.choice(common) if chance.random() < 0.6 else f"line {at}\n" for at in range(60)]
    new = old[:]
    for _ in range(3):
        at = chance.randrange(len(new))
        new[at : at + chance.randrange(5)] = chance.choices([*common, "new\n"], k=chance.randrange(4))
    return joined(old), joined(new)


def test_a_hunk_that_is_already_taken_back_is_not_taken_back_twice():
    for seed in range(300):
        old, new = repetitive(seed)
        for hunk in group_hunks(lines(old), lines(new)):
            partly = lines(new)
            for start, end, new_start, new_end in reversed(hunk):
                partly[new_start:new_end] = lines(old)[start:end]
            assert merge(new, joined(partly), old) == old, seed


def test_hunks_are_the_same_as_if_the_whole_file_had_been_compared():
    for seed in range(900):
        ending = (b"\n", b"\r\n", b"\r")[seed % 3]
        old, new = (text.replace(b"x\n", b"x" + ending) for text in repetitive(seed))
        a, b = lines(old), lines(new)
        assert list(hunks_of(old, new)) == [(hunk_text(hunk, a, b), tuple(hunk)) for hunk in group_hunks(a, b)], seed


ODD = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "unended": lambda text: text.rstrip().encode(),
    "cp1252": lambda text: text.encode("cp1252"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("saved", ODD.values(), ids=ODD)
async def test_revert_undo_and_redo_keep_every_byte(change, user, workspace, saved):
    half = NUMBERS.replace("line 1\n", "café\n")
    old, partly, new = saved(NUMBERS), saved(half), saved(half.replace("line 29", "last"))
    (file := workspace / "a").write_bytes(old)
    review = await change(new)
    first, last = review.files[0].hunks
    assert "+café" in first.readable and "\ufeff" not in first.readable
    await review.revert(review.files[0], last)
    assert file.read_bytes() == partly
    for command, expected in ("/undo", old), ("/redo", partly), ("/redo", new):
        await user.say(command, True)
        assert file.read_bytes() == expected


@pytest.mark.parametrize(("old", "new"), [(b"caf\xe9\n", "café\n".encode()), (b"a\n", b"\xef\xbb\xbfa\n")])
async def test_a_change_of_encoding_stays_visible(change, workspace, old, new):
    (workspace / "a").write_bytes(old)
    _, removed, added = (await change(new)).files[0].hunks[0].readable.splitlines()
    assert removed[1:] != added[1:]


async def test_undoing_a_turn_keeps_the_revert_of_an_earlier_one(change, user, workspace):
    (file := workspace / "a").write_text(NUMBERS)
    await change("sed -i 's/^line 1$/one/' a")
    review = await change("sed -i 's/^line 28$/many/' a")
    await review.revert(review.files[0], review.files[0].hunks[0])
    await user.say("/undo", True)
    assert file.read_text() == NUMBERS


async def test_a_revert_in_a_file_that_a_command_is_changing(change, user, server, chat, workspace):
    (file := workspace / "a").write_text(NUMBERS)
    review = await change("sed -i 's/^line 1$/one/' a")
    command = "sed -i 's/^line 28$/many/' a; touch began; while [ -e began ]; do sleep 0.05; done"
    server.script(call("shell", command=command), "Done.")
    await user.enter("Go on")
    await until((workspace / "began").exists)
    await review.load()
    await review.revert(review.files[0])
    (workspace / "began").unlink()
    await chat.wait()
    assert file.read_text() == NUMBERS.replace("line 28", "many")
    await review.load()
    await review.revert(review.files[0])
    assert file.read_text() == NUMBERS


async def test_the_users_own_edits_go_only_after_a_warning_and_can_come_back(change, workspace):
    review = await change(b"the model's\n")
    (file := workspace / "a").write_text(mine := "the model's\nan hour of my work\n")
    await review.load()
    assert review.files[0].about == ["with your edits", "added"]
    with pytest.raises(UsageError, match="takes those edits too"):
        await review.revert(review.files[0])
    assert file.read_text() == mine
    await review.revert(review.files[0])
    assert not file.exists()
    await review.bring_back()
    assert file.read_text() == mine


async def test_a_revert_writes_nothing_through_a_link(change, workspace, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (workspace / "d").mkdir()
    (workspace / "d/f").write_text("text\n")
    review = await change(f"rm d/f; rmdir d; ln -s {outside} d")
    with pytest.raises(UsageError, match="through a link"):
        await review.revert(next(file for file in review.files if file.path == "d/f"))
    assert not list(outside.iterdir())


async def test_a_renamed_file_is_one_change(change, user, workspace):
    (workspace / "a").write_text(NUMBERS)
    (workspace / "b").write_bytes(b"\0")
    before = state_of(workspace)
    review = await change("mv a c; mv b d; sed -i 's/^line 1$/one/' c")
    assert [(file.path, file.about, file.added) for file in review.files] == [
        ("c", ["renamed from a"], 1),
        ("d", ["renamed from b", "binary"], 0),
    ]
    await review.revert(review.files[0], review.files[0].hunks[0])
    assert (workspace / "c").read_text() == NUMBERS
    while review.files:
        await review.revert(review.files[0])
    assert state_of(workspace) == before
    await review.bring_back()
    await user.say("/undo", True)
    assert state_of(workspace) == before


async def test_a_name_that_is_not_text_can_be_reverted(change, user, server, workspace):
    review = await change(r"""echo x > "$(printf 'a\377\033[2Jb')" """)
    await review.revert(review.files[0])
    server.script("I see.")
    await user.say("And now?")
    assert not list(workspace.iterdir()) and "took back your new file ab," in str(server.requests[-1])


@pytest.mark.parametrize(
    ("command", "told"), [("cp a b", "b, which no longer exists."), ("rm a", "a, which exists again.")]
)
async def test_the_model_hears_that_a_reverted_hunk_was_a_whole_file(change, user, server, workspace, command, told):
    (workspace / "a").write_text(NUMBERS)
    review = await change(command)
    await review.revert(review.files[0], review.files[0].hunks[0])
    await user.say("And now?")
    assert texts(workspace) == {"a": NUMBERS} and told in str(server.requests[-1])


async def test_comments_stay_on_their_lines_when_a_hunk_goes_and_comes_back(change, workspace):
    (workspace / "a").write_text(NUMBERS)
    review = await change("sed -i -e '2a x\\ny' -e 's/^line 15$/old/' -e 's/^line 17$/new/' a")

    def spot(line):
        return Spot("a", (workspace / "a").read_text().split("\n").index(line) + 1, f"+{line}")

    review.comment(spot("old"), "Before.")
    await review.revert(review.files[0], review.files[0].hunks[0])
    review.comment(spot("new"), "After.")
    assert review.comments == {spot("old"): "Before.", spot("new"): "After."}
    await review.bring_back()
    assert review.comments == {spot("old"): "Before.", spot("new"): "After."}


EDIT_BOTH_ENDS = "sed -i 's/^line 1$/one/; s/^line 28$/many/' a"
FIRST_REVERTED = NUMBERS.replace("line 28", "many")


def texts(workspace):
    return {path.name: path.read_text() for path in workspace.iterdir()}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["mv a b"], []),
        (["mv a b; sed -i 's/^line 14$/half/' b"], []),
        (["cp a b", "rm a"], []),
        (["mv a b"], ["mv b c"]),
        (["mv a b", "mv b c"], []),
        (["sed -i 's/^line 14$/half/' a"], ["mv a b"]),
    ],
    ids=str,
)
async def test_undoing_a_rename_keeps_the_revert_of_an_earlier_hunk(change, user, workspace, before, after):
    (workspace / "a").write_text(NUMBERS)
    await change(EDIT_BOTH_ENDS)
    for command in before:
        review = await change(command)
    await review.revert(review.files[0], review.files[0].hunks[0])
    for command in after:
        await change(command)
    renamed = texts(workspace)
    await (await plan_undo(user.chat, list(user.chat.log.forwards(User))[1].seq)).make()
    assert texts(workspace) == {"a": FIRST_REVERTED}
    await user.say("/redo", True)
    assert texts(workspace) == renamed


async def test_a_revert_that_was_brought_back_does_not_follow_a_rename(change, user, workspace):
    (workspace / "a").write_text(NUMBERS)
    await change(EDIT_BOTH_ENDS)
    edited = texts(workspace)
    review = await change("mv a b; sed -i 's/^line 14$/half/' b")
    for hunk in 0, 1, None:
        await review.revert(review.files[0], None if hunk is None else review.files[0].hunks[hunk])
        await review.bring_back()
    await user.say("/undo", True)
    assert texts(workspace) == edited


async def test_a_reverted_rename_is_no_conflict(change, user, workspace):
    (workspace / "a").write_text(NUMBERS)
    await change(EDIT_BOTH_ENDS)
    review = await change("mv a b")
    await review.revert(review.files[0])
    await user.say("/undo", True)
    assert texts(workspace) == {"a": NUMBERS} and len(entries(user.chat, User)) == 1


async def test_a_revert_that_cannot_follow_a_rename_is_a_conflict(change, user, chat, workspace):
    (workspace / "a").write_text(NUMBERS)
    await change(EDIT_BOTH_ENDS)
    review = await change("mv a b; sed -i 's/^one$/first/' b")
    await review.revert(review.files[0], review.files[0].hunks[0])
    assert list((await chat.changes.plan(chat.changes.turn_start())).conflicts) == ["b"]


async def test_the_model_hears_of_a_revert_that_followed_a_rename(change, user, server, workspace):
    (workspace / "a").write_text(NUMBERS)
    await change(EDIT_BOTH_ENDS)
    review = await change("mv a b")
    await review.revert(review.files[0], review.files[0].hunks[0])
    await user.say("/undo", True)
    await user.say("next")
    assert "took back earlier changes to a." in str(server.requests[-1])
