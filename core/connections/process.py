"""The SDK's stdio transport over a process of our own.

The SDK's `stdio_client` hides its child, which we need in order to supervise it, to see it die and to say why.
"""

import asyncio
import contextlib
import json
import os
import re
import signal
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp_types import INTERNAL_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from sluice.core.connections.failures import ConnectionFailed
from sluice.core.connections.large_results import LARGE_BYTES, decode_message
from sluice.core.connections.server_log import ServerLog
from sluice.core.settings import ServerSettings
from sluice.providers import lazy
from sluice.providers.supervisor import supervised

MESSAGE_BYTES = 64 * 1024 * 1024
GRACE_SECONDS = 0.4
# Beyond the SDK's few: what launchers need to find their registry, and browsers their display. No provider's key.
_INHERITED = lazy.regex(
    r"LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|(WAYLAND_)?DISPLAY|(https?|all|no)_proxy|SSL_CERT_\w+|\w+_CA_(BUNDLE|CERTS)"
    r"|DOCKER_(HOST|CONTEXT)|npm_config_(registry|cache|prefix)|(UV|PIP)_(\w*INDEX(_URL)?|CACHE_DIR)",
    re.IGNORECASE,
)


class _Child(NamedTuple):
    process: asyncio.subprocess.Process
    stdin: asyncio.WriteTransport
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader


def _message(line: bytes) -> SessionMessage | None:
    """None for a line that is no message."""
    sent: Any = {}
    if len(line) > LARGE_BYTES:
        with contextlib.suppress(ValueError, RecursionError):  # It is not a plain result, so it is read as any other.
            return SessionMessage(jsonrpc_message_adapter.validate_python(decode_message(line), by_name=False))
    with contextlib.suppress(ValueError, RecursionError):
        sent = json.loads(line.decode(errors="replace"))
        # JavaScript cuts strings in the middle of a surrogate pair, which the SDK's parser refuses.
        text = json.dumps(sent, ensure_ascii=False).encode(errors="replace")
        return SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))
    match sent:
        # A broken answer ends its request, which would otherwise wait for the timeout.
        case {"jsonrpc": _, "id": int() | str() as request} if "method" not in sent and type(request) is not bool:
            error = ErrorData(code=INTERNAL_ERROR, message="Its answer breaks the protocol.")
            return SessionMessage(JSONRPCError(jsonrpc="2.0", id=request, error=error))
    return None


def _pipe(stack: contextlib.AsyncExitStack) -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return stack.enter_context(open(reading, "rb", 0)), stack.enter_context(open(writing, "wb", 0))


async def _reader(pipe: BinaryIO, stack: contextlib.AsyncExitStack) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(MESSAGE_BYTES)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    stack.callback(transport.close)
    return reader


async def _writer(pipe: BinaryIO, stack: contextlib.AsyncExitStack) -> asyncio.WriteTransport:
    transport, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)
    # `close` would wait for a server that no longer reads.
    stack.callback(lambda: transport.abort() if transport.get_write_buffer_size() else transport.close())
    return transport


def _environment(settings: ServerSettings) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    return get_default_environment() | inherited | settings.env


async def _start(settings: ServerSettings, stack: contextlib.AsyncExitStack) -> _Child:
    """On pipes of our own. With asyncio's, `wait` would not return while a child of the server still holds one."""
    its_in, our_in = _pipe(stack)
    our_out, its_out = _pipe(stack)
    our_err, its_err = _pipe(stack)
    stdin = await _writer(our_in, stack)
    stdout = await _reader(our_out, stack)
    stderr = await _reader(our_err, stack)
    command = settings.command, *settings.args
    running = supervised(
        *command, stdin=its_in, stdout=its_out, stderr=its_err, env=_environment(settings), cwd=settings.cwd
    )
    try:
        with its_in, its_out, its_err:
            return _Child(await stack.enter_async_context(running), stdin, stdout, stderr)
    except (OSError, ValueError) as error:
        why = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
        raise ConnectionFailed(f"It cannot be started ({why}). Install it, or correct its command.") from error


async def _stop(child: _Child) -> None:
    """As the protocol asks: close its input, then terminate it. `supervised` kills what is left."""
    child.stdin.close()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(child.process.wait(), GRACE_SECONDS)
    with contextlib.suppress(TimeoutError, ProcessLookupError, PermissionError):
        os.killpg(child.process.pid, signal.SIGTERM)
        await asyncio.wait_for(child.process.wait(), GRACE_SECONDS)


async def _read(
    child: _Child, deliver: ObjectSendStream[SessionMessage], log: ServerLog, on_loss: Callable[[str], None]
) -> None:
    try:
        while line := await child.stdout.readline():
            if message := _message(line):
                await deliver.send(message)
            else:  # Many servers print a banner.
                log.write(line)
            del line, message  # They may be large, and the next may be long in coming.
    except ValueError:
        on_loss(f"It sent a message of more than {MESSAGE_BYTES // 2**20} MiB.")
    except (anyio.BrokenResourceError, anyio.ClosedResourceError):
        pass  # The session is over.


async def _write(child: _Child, unsent: ObjectReceiveStream[SessionMessage]) -> None:
    async for each in unsent:
        if not child.stdin.is_closing():
            child.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


@contextlib.asynccontextmanager
async def stdio(settings: ServerSettings, log_file: Path, on_loss: Callable[[str], None]) -> AsyncIterator[Any]:
    async with contextlib.AsyncExitStack() as stack:
        child = await _start(settings, stack)
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()
        log = ServerLog(log_file)
        reading = asyncio.create_task(_read(child, deliver, log, on_loss))
        writing = asyncio.create_task(_write(child, unsent))
        logging = asyncio.create_task(log.follow(child.stderr))
        ending = asyncio.create_task(child.process.wait())

        async def report_end() -> None:
            await asyncio.wait([reading, ending], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([reading, ending, logging], timeout=GRACE_SECONDS)  # For its last words.
            status = child.process.returncode
            ended = "It ended." if status is None else f"It ended with status {status}."
            on_loss(f"{ended} {log.last_words()}".strip())
            deliver.close()

        reporting = asyncio.create_task(report_end())
        try:
            with incoming, outgoing, deliver, unsent:
                yield incoming, outgoing
        finally:
            for task in reading, writing, ending, reporting:  # The log goes on until its pipe is closed.
                task.cancel()
            await _stop(child)
