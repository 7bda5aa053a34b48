"""`!command`: the user's own shell command, which needs no approval, run into the transcript."""

from sluice.core.engine.conversation import Conversation
from sluice.core.entries import UserShell
from sluice.core.errors import ToolError
from sluice.core.process.shell import command_environment, run_command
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
    output, status = None, None
    try:
        workspace = chat.runtime.workspace
        environment = command_environment(workspace, chat.runtime.key_variables)
        output, status = await run_command(command, workspace, environment, show)
    except ToolError as error:
        output = str(error)
    finally:
        raw = chat.log.partial(USER_OUTPUT)
        output = raw if output is None else output
        chat.log.append(UserShell(command, output, status, coloured_end(raw, output)))
