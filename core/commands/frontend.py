"""What commands may ask of an interactive frontend."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Protocol

from sluice.core.commands.review import Review
from sluice.core.dialogs import Dialogs
from sluice.core.engine.conversation import Conversation


class Frontend(Dialogs, Protocol):
    def switch(self, conversation: Conversation) -> None:
        """Show this conversation. The last one goes on in the background."""

    def set_draft(self, text: str) -> None: ...

    async def show_log(self, title: str, log_id: str) -> None:
        """A read-only transcript, such as a sub-agent's."""

    async def review(self, review: Review) -> None:
        """Let the user read, revert and comment on changes that are loaded."""

    async def find(self, query: str) -> None:
        """Search within the transcript."""

    async def copy(self, text: str) -> str:
        """Returns what is known about the outcome, in words."""

    async def pick_theme(self, name: str) -> None:
        """With no name, let the user choose."""

    def keys(self) -> Sequence[tuple[str, str]]:
        """The keys in force, each with what it does."""

    def quit(self) -> None: ...


Opening = Callable[[Frontend], Coroutine[None, None, None]]  # What a frontend runs first, once it is up.
