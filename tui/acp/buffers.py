"""The editor's open files, through the protocol's file system methods."""

import contextlib
from pathlib import Path

import acp
from acp import RequestError
from pydantic import ValidationError


class EditorFiles:
    """The core's `Editor`."""

    def __init__(self, client: acp.Client, session_id: str, *, can_write: bool) -> None:
        self.can_write = can_write
        self._client = client
        self._session_id = session_id

    async def read(self, path: Path) -> str | None:
        try:
            return (await self._client.read_text_file(self._session_id, str(path))).content
        except (RequestError, ValidationError, ConnectionError):  # Editors refuse files outside their project.
            return None

    async def write(self, path: Path, text: str) -> None:
        # The text is on disk already, so an editor that refuses it will find that the file has changed.
        with contextlib.suppress(RequestError, ValidationError, ConnectionError):
            await self._client.write_text_file(self._session_id, str(path), text)
