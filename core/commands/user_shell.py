"""`!command`: the user's own shell command, which needs no approval, run into the transcript."""

from sluice.core.engine.conversation import Conversation
from sluice.core.entries import Result, UserShell
from sluice.core.errors import ToolError
from sluice.core.process.jobs import Job
from sluice.core.process.shell import ShellProcess, command_environment
from sluice.core.protocol import CallOutput, CallStarted
from sluice.core.store.log import USER_COMMAND, USER_OUTPUT
from sluice.core.text import coloured_end, one_line


async def run_user_shell(chat: Conversation, command: str) -> None:
    def show(text: str) -> None:
        chat.log.stream(USER_OUTPUT, text)
        chat.emit(CallOutput(USER_OUTPUT, text))

    chat.update(title=chat.state.title or one_line(f"!{command}", 60))
    chat.log.stream(USER_COMMAND, command)
    chat.emit(CallStarted(USER_OUTPUT, "!", {"command": command}, command))
    process, output, status, job = None, "", None, 0
    try:
        workspace = chat.runtime.workspace
        environment = command_environment(workspace, chat.runtime.key_variables)
        redactor = chat.runtime.redactor
        redactor.known.refresh()
        async with chat.work.beside_user():
            with redactor.streaming(show) as show_filtered:
                process = await ShellProcess.start(command, workspace, environment, show_filtered)
                ran = await chat.jobs.run(process, command, USER_OUTPUT, None, background=False)
        if isinstance(ran, Job):
            output, job = ran.read(), ran.id
        else:
            output, status = ran
            as_search = Result(USER_OUTPUT, "!", output, kind="search")  # It may quote files.
            output = (await redactor.redact(as_search)).text
    except ToolError as error:
        output = str(error)
    finally:
        raw = chat.log.partial(USER_OUTPUT)
        output = output or (process.output.take() if process and not job else "")  # If it was stopped.
        chat.log.append(UserShell(command, output, status, coloured_end(raw, output), job))
