"""Putting another conversation on screen."""

import asyncio

from sluice.core.commands.frontend import Frontend
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.inbox import title_without
from sluice.core.entries import Note, User
from sluice.core.text import some


def go_to(chat: Conversation, ui: Frontend) -> None:
    left = chat.runtime.current
    ui.switch(chat)
    chat.offer_waiting_plan()
    if left:
        chat.runtime.background(let_go(left))


async def let_go(chat: Conversation) -> None:
    """Once a conversation that is off screen has come to rest, free it for another Sluice to open."""
    runtime = chat.runtime

    def is_unused() -> bool:
        is_held = runtime.conversations.get(chat.id) is chat
        return is_held and not (chat is runtime.current or chat.busy or chat.cards.waiting or chat.jobs.running)

    async with chat.inbox.composing:  # Its turn begins as soon as its message has been put together.
        pass
    await chat.wait()
    if jobs := [job.ended for job in chat.jobs.running]:
        await asyncio.wait(jobs)
    await runtime.archivist.wait()
    if is_unused():
        await chat.close()
    if is_unused():  # The user may have come back meanwhile.
        runtime.forget(chat)


def edit_from(chat: Conversation, ui: Frontend, seq: int) -> None:
    """Open a fork that ends just before the user's message at or before `seq`, with that message as its draft."""
    if message := next(chat.log.backwards(User, before=seq + 1), None):
        fork = chat.runtime.fork(chat, before=message.seq)
        fork.inbox.keep_images([message.entry])
        fork.update(
            draft=message.entry.as_typed, context_tokens=0, title=title_without(fork.state.title, message.entry)
        )
        left = ""
        if paths := chat.changes.paths(message.seq):
            left = f" What the original conversation later did to {some(paths, 20)} is still there."
            fork.log.append(Note(left.strip(), "files"))
        go_to(fork, ui)
        chat.runtime.announcer.say(f"You are now in a fork, with that message as the draft.{left}")
