"""The hooks that run around a conversation's turns."""

from msgspec import Struct

from sluice.core.context.cutting import cut
from sluice.core.entries import Note, Reply, TurnEnd, User
from sluice.core.errors import MessageBlocked
from sluice.core.process.hooks import Hooks
from sluice.core.protocol import Notify
from sluice.core.settings import HookEvent
from sluice.core.store.log import Log
from sluice.core.text import one_line

MAX_CONTINUATIONS = 3  # In one turn, so that a check that can never pass does not run up a bill.
MAX_NOTE_BYTES = 16 * 1024


class TurnHooks(Struct):
    hooks: Hooks
    log: Log
    notify: Notify
    is_attended: bool
    _continuations: int = 0

    def _events_before_message(self) -> list[HookEvent]:
        return ["before_prompt"] if self.log.last(User) else ["conversation_start", "before_prompt"]

    @property
    def check_messages(self) -> bool:
        return any(map(self.hooks.matching, self._events_before_message()))

    def _note(self, text: str) -> Note:
        """In English, at most a sixteenth of the window."""
        text = self.log.secrets.hide(text)  # Before the cut: half a secret would not be recognised.
        size = min(MAX_NOTE_BYTES, self.log.state.window // 4 or MAX_NOTE_BYTES // 4)
        return Note(f"A hook says: {cut(text, size, self.log.put_text(text)) if len(text) > size else text}", "hook")

    def _quoted(self, text: str, chars: int) -> str:
        return one_line(self.log.secrets.hide(text), chars)

    def begin_turn(self) -> None:
        self._continuations = 0

    async def before_message(self, message: User) -> list[Note]:
        """The feedback that goes with the message. Raises `MessageBlocked`."""
        feedback = []
        for event in self._events_before_message():
            said = await self.hooks.run(event, conversation=self.log.id, prompt=message.text)
            if said.objection:
                raise MessageBlocked(f"The {event} hook blocked your message: {self._quoted(said.objection, 500)}")
            feedback += [said.feedback] if said.feedback else []
        return [self._note(text) for text in feedback]

    async def before_end(self, end: TurnEnd) -> bool:
        """Whether a hook sends the model back to work. With nobody to tell, its last word raises `MessageBlocked`."""
        if not self.hooks.matching("turn_end"):
            return False
        last = next(self.log.backwards(Reply, TurnEnd), None)
        reply = last.entry.message.text if last and isinstance(last.entry, Reply) and not end.error else ""
        said = await self.hooks.run("turn_end", conversation=self.log.id, stop_reason=end.stop_reason, reply=reply)
        if said.objection and end.stop_reason == "finished":
            if self._continuations < MAX_CONTINUATIONS and not self.log.state.plan:  # A plan can mend nothing.
                self._continuations += 1
                self.notify(f"A hook sent the model back to work: {self._quoted(said.objection, 80)}")
                self.log.append(self._note(said.objection))
                return True
            verdict = f"A turn_end hook still objects: {self._quoted(said.objection, 300)}"
            if not (self.is_attended or self.log.state.plan):
                raise MessageBlocked(verdict)
            self.notify(verdict, assertive=True)
        return False
