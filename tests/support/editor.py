"""An editor that drives the real `sluice acp` through the protocol's SDK."""

import asyncio
import contextlib
import os
from collections import deque
from pathlib import Path

import acp
from acp import schema

from support.terminal import SLUICE


class Editor:
    """`picks` answers permission requests by option id. With none left, a request waits."""

    def __init__(self):
        self.updates, self.requests, self.picks, self.buffers = [], [], deque(), {}

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.requests.append((tool_call, options))
        if not self.picks:
            await asyncio.Event().wait()
        outcome = schema.AllowedOutcome(outcome="selected", option_id=self.picks.popleft())
        return schema.RequestPermissionResponse(outcome=outcome)

    async def read_text_file(self, session_id, path, **_):
        return schema.ReadTextFileResponse(content=self.buffers.get(path) or Path(path).read_text())

    async def write_text_file(self, session_id, path, content, **_):
        self.buffers[path] = content

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def said(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def open(self, folder, servers=()):
        self.session = (await self.agent.new_session(cwd=str(folder), mcp_servers=list(servers))).session_id
        return self.session

    async def prompt(self, text, *blocks, picks="", session=None):
        self.picks.extend(picks)
        prompt = [schema.TextContentBlock(type="text", text=text), *blocks]
        return (await self.agent.prompt(session_id=session or self.session, prompt=prompt)).stop_reason


@contextlib.asynccontextmanager
async def started(**files):
    editor = Editor()
    async with acp.spawn_agent_process(editor, SLUICE, "acp", env=os.environ) as (editor.agent, editor.process):
        offers = schema.ClientCapabilities(fs=schema.FileSystemCapabilities(**files))
        await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_capabilities=offers)
        yield editor
