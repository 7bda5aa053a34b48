"""/jobs, /background and /tasks."""

from sluice.core.commands.frontend import Frontend
from sluice.core.dialogs import Action, Menu, Report, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.errors import UsageError
from sluice.core.text import one_line
from sluice.core.wording import describe_tasks

_STOP = Action("stop", "Stop the job", "ctrl+x")
_SEND = Row("send", "Send the running command to the background")


async def jobs(chat: Conversation, ui: Frontend, argument: str) -> None:
    def menu() -> Menu:
        rows = [Row(str(job.id), one_line(job.command), (job.state,)) for job in reversed(chat.jobs.all.values())]
        intro = "Choose a job to see its latest output." if rows else "No command has run in the background."
        return Menu("Jobs", [_SEND, *rows] if chat.jobs.has_foreground else rows, intro, [_STOP], live=menu)

    while (picked := await ui.choose(menu())) and picked.row:
        if picked.row.id == _SEND.id:
            chat.jobs.send_to_background()
            return
        job = chat.jobs.get(int(picked.row.id))
        if picked.action == _STOP.id:
            await job.stop()
        else:
            await ui.show(Report(str(job), job.output.latest() or "It has printed nothing."))


async def background(chat: Conversation, ui: Frontend, argument: str) -> None:
    if not chat.jobs.send_to_background():
        raise UsageError("No command is being waited for.")


async def tasks(chat: Conversation, ui: Frontend, argument: str) -> None:
    await ui.show(Report("Tasks", describe_tasks(chat.tasks) or "The model has made no task list."))
