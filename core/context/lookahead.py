"""What is worked out from the user's request before the model is asked: the tools that it needs, and the steps."""

from collections.abc import Callable
from itertools import islice, takewhile

from msgspec.structs import replace

from sluice.core.context.steering import MAX_STEPS, Steering, Step
from sluice.core.context.view import View
from sluice.core.context.workspace_map import WorkspaceMap
from sluice.core.entries import Note, Result, TurnEnd, User
from sluice.core.store.log import Log
from sluice.core.tools.intent import Intent, read_intent, terms_in
from sluice.core.tools.toolbox import Toolbox

STEP_TOPIC = "step"
DRAFT_MAP_SECONDS = 10  # While the user types, the files are listed this often at most.


class Lookahead:
    """For the main agent, whose requests are a person's."""

    def __init__(self, log: Log, toolbox: Toolbox, workspace: WorkspaceMap, window: Callable[[], int]) -> None:
        self._log = log
        self._toolbox = toolbox
        self._workspace = workspace
        self._window = window
        self._read_as_of: object = None
        self._intent = Intent()

    async def read_draft(self, draft: str) -> None:
        self._read_as_of = None
        await self._find_files_and_tools(draft, DRAFT_MAP_SECONDS)

    async def read_request(self) -> None:
        request = self._log.last(User)
        if request and self._read_as_of != (as_of := (request.seq, self._toolbox.profile().name, self._window())):
            await self._find_files_and_tools(text := request.entry.text, 0)
            if self._toolbox.profile().is_steered:
                self._intent = read_intent(text, self._workspace.files, await self._workspace.holding(terms_in(text)))
            self._read_as_of = as_of

    async def _find_files_and_tools(self, text: str, max_age: float) -> None:
        if self._toolbox.profile().map_tokens:
            await self._workspace.refresh(max_age)
        await self._toolbox.look_for(text, self._window())

    def next_step(self, view: View) -> Step:
        """Its note is left out once the model has been given it."""
        request = view.open_requests[-1] if view.open_requests else None
        if not (self._toolbox.profile().is_steered and request and isinstance(request.entry, User)):
            return Step()
        earlier = takewhile(
            lambda item: isinstance(item.entry, Result), self._log.backwards(Result, TurnEnd, before=request.seq)
        )
        if any(isinstance(item.entry, Result) and item.entry.diff for item in earlier):
            return Step()  # It was sent during a turn, which may have made the change already.
        intent = (
            replace(self._intent, changes=False, creates=False, runs=False, is_question=True)
            if self._log.state.plan
            else self._intent
        )
        entries = [part.entry for part in view.parts if part.seq > request.seq]
        summarised = takewhile(lambda item: item.seq <= view.through, self._log.forwards(Result, after=request.seq))
        actions = (item.entry for item in summarised if item.entry.kind not in ("read", "search"))
        done = [replace(action, text="") for action in islice(actions, MAX_STEPS)]  # What was seen must be read again.
        attached = [file.name for file in request.entry.attachments]
        step = Steering(intent, view.epoch.entry.tools, [*done, *entries], attached).next_step()
        return replace(step, note="") if entries[-1:] == [Note(step.note, STEP_TOPIC)] else step
