"""The task_list tool, with which a model keeps its plan in sight of itself and the user."""

from typing import Annotated

from msgspec import Meta, Struct

from sluice.core.entries import Task, TaskList
from sluice.core.text import one_line
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import stripped
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.core.wording import describe_tasks
from sluice.providers.messages import Json

MAX_TASKS = 50
MAX_TASK_CHARS = 200
_TEXT_KEYS = "content", "step", "text", "title", "task", "description"
_STATUSES = {"completed": "done", "done": "done", "in_progress": "active", "active": "active"}
_Texts = Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(max_length=MAX_TASKS), stripped]


class _Lists(Struct, forbid_unknown_fields=True):  # A list under another name that was ignored would empty the user's.
    done: _Texts = []
    active: _Texts = []
    pending: _Texts = []


def _from_one_list(given: Json) -> Json:
    """Other agents' tools take one list, whose items each have a text and a status."""
    match [value for name, value in given.items() if name != "explanation" and value is not None]:
        case [[dict(), *_] as items] if all(isinstance(item, dict) for item in items):
            lists: Json = {}
            for item in items:
                text = next((item[key] for key in _TEXT_KEYS if key in item), None)
                lists.setdefault(_STATUSES.get(str(item.get("status")), "pending"), []).append(text)
            return lists
    return given


class SetTaskList(Builtin[_Lists]):
    name = "task_list"
    description = "Show the user your steps in long work. Each call replaces the whole list."
    aliases = "todo_write", "write_todos", "update_plan"
    Arguments = _Lists

    def validate(self, arguments: Json) -> _Lists:
        return super().validate(_from_one_list(arguments))

    def effects(self, args: _Lists, ctx: ToolContext) -> Effects:
        return Effects(self.name, one_line(", ".join(args.active)), read_only=True, internal=True)

    async def run(self, args: _Lists, ctx: ToolContext) -> Output:
        tasks = (
            *(Task(one_line(text, MAX_TASK_CHARS), "done") for text in args.done),
            *(Task(one_line(text, MAX_TASK_CHARS), "active") for text in args.active),
            *(Task(one_line(text, MAX_TASK_CHARS), "pending") for text in args.pending),
        )
        ctx.log.append(TaskList(tasks))
        text = f"Your task list:\n{describe_tasks(tasks)}" if tasks else "Your task list is empty."
        return Output(text, f"{len(args.done)} of {len(tasks)} done", topic="tasks")
