import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.commands.compose import FILE_BYTES, compose
from sluice.core.entries import User, UserShell
from sluice.core.errors import UsageError
from support.formats import picture
from support.user import entries, until


async def test_mentioned_files_and_dropped_images_are_attached(user, chat, workspace, server):
    (workspace / "a.txt").write_bytes("alpha\r\n".encode("utf-8-sig"))
    (workspace / "two words.md").write_text("beta")
    (workspace / "a shot.PNG").write_bytes(picture())
    await user.say(f'See @a.txt, @"two words.md" and @nobody or me@a.txt: {workspace}/a\\ shot.PNG')
    first, second, image = entries(chat, User)[0].attachments
    assert (first.text, second.text, image.image.media_type) == ("alpha\n", "beta", "image/png")
    assert "alpha" in str(server.requests[0]) and "beta" in str(server.requests[0])


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        (".env", b"KEY=1", "credentials"),
        ("a.out", b"\0\1", "neither"),
        ("big", b"x" * (FILE_BYTES + 1), "larger"),
        ("photo.png", picture()[:50], "damaged"),
    ],
    ids=["credential", "binary", "large", "damaged image"],
)
async def test_what_cannot_be_attached_is_named_and_nothing_is_sent(user, chat, workspace, name, data, words):
    (workspace / name).write_bytes(data)
    with pytest.raises(UsageError, match=words):
        await user.say(f"@{name}")
    assert entries(chat) == []


@given(st.lists(st.sampled_from(["@", '"', "'", " ", "\\ ", "/", "~", ".png", "\0", "x" * 300]) | st.text()))
async def test_any_text_is_a_message(runtime, pieces):
    assert await compose(text := "".join(pieces), runtime) == User(text)


async def test_the_users_own_command_runs_unasked_and_the_model_sees_it(user, chat, server):
    await user.say("!echo $((6 * 7)); exit 3")
    assert (entries(chat, UserShell), server.requests) == ([UserShell("echo $((6 * 7)); exit 3", "42\n", 3)], [])
    await user.say("what was that?")
    assert "42" in str(server.requests[0])


async def test_an_interrupted_command_keeps_its_output(user, chat):
    await user.enter("!echo started; sleep 30")
    await until(lambda: chat.log.partial("!"))
    chat.interrupt()
    await chat.wait()
    assert entries(chat, UserShell) == [UserShell("echo started; sleep 30", "started\n", None)]


@pytest.mark.parametrize("text", ["/usr/bin/env fails", " /help", " !echo", "![image](a)"])
async def test_text_that_only_looks_like_a_command_is_sent(user, chat, text):
    await user.say(text)
    assert entries(chat, User) == [User(text)]


async def test_a_markdown_file_is_a_command_and_attaches_only_what_the_user_names(user, chat, workspace, home):
    for name in "theirs", "mine":
        (workspace / name).write_text(name)
    (folder := workspace / ".sluice/commands").mkdir(parents=True)
    (folder / "Review.MD").write_bytes(
        "---\r\ndescription: Look closely\r\n---\r\n@theirs $ARGUMENTS!".encode("utf-8-sig")
    )
    (folder / "help.md").write_text("Not the built-in.")
    (folder / "outside.md").symlink_to(home.settings_file)
    chat.runtime.trust.record(True)
    await user.say("/review @mine")
    (message,) = entries(chat, User)
    assert (message.text, [attached.name for attached in message.attachments]) == ("@theirs @mine!", ["mine"])
    await user.enter("/help")
    assert "Look closely" in user.shown[-1].body and "/outside" not in user.shown[-1].body


async def test_a_skill_is_a_command(user, chat, workspace):
    (folder := workspace / ".agents/skills/tidy").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies\n---\nSort the imports.")
    chat.runtime.trust.record(True)
    await user.say("/tidy src")
    assert entries(chat, User)[0].text.endswith("Sort the imports.\n\nsrc")


async def test_a_mistyped_command_is_named(user):
    with pytest.raises(UsageError, match="Did you mean /model"):
        await user.enter("/modle")


async def test_a_file_that_is_not_there_is_announced_and_a_handle_is_not(user, runtime):
    await user.say("Ask @maria about @types/node and @notes.txt.")
    assert [each.text for each in runtime.announcer.history] == ["Not attached, as there is no such file: notes.txt"]


async def test_an_attachment_is_what_its_content_says(user, chat, workspace):
    (workspace / "photo.png").write_bytes(picture("JPEG"))
    (workspace / "pointer.png").write_text("not an image")
    (workspace / "wide.txt").write_text("héllo", "utf-16")
    await user.say("@photo.png @pointer.png (@wide.txt)")
    photo, pointer, wide = entries(chat, User)[0].attachments
    assert (photo.image.media_type, pointer.text, wide.text) == ("image/jpeg", "not an image", "héllo")
