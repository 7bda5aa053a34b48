"""Sluice's own Ollama: on a private port, with its own folders, for as long as this process needs it."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from sluice.providers.errors import ProviderError
from sluice.providers.failures import excerpt
from sluice.providers.listings import items
from sluice.providers.supervisor import supervised

START_SECONDS = 60


class Engine:
    def __init__(self, cache: Path) -> None:
        self.folder = cache / "embedded"
        self.prefix = self.folder / "engine"  # Where conda-forge's build goes.
        self.complete = self.prefix / ".complete"
        self.models = self.folder / "models"
        self.scratch = self.folder / "downloads"
        self.log = self.folder / "engine.log"

    @property
    def program(self) -> str | None:
        own = str(self.prefix / "bin/ollama") if self.complete.exists() else None
        return shutil.which("ollama") or own

    @property
    def manifests(self) -> list[Path]:
        """Ollama writes one last, so each stands for a whole model, and its folder has the model's name."""
        return sorted(self.models.glob("manifests/*/*/*/latest"))

    @property
    def names(self) -> list[str]:
        return [manifest.parent.name for manifest in self.manifests]

    def has(self, name: str) -> bool:
        return name in self.names

    def layer(self, name: str, kind: str) -> Path | None:
        """The file with a model's weights (kind "model") or its parameters ("params")."""
        with contextlib.suppress(OSError, ValueError):
            for layer in items(json.loads(self.manifests[self.names.index(name)].read_bytes()), "layers", dict):
                if layer.get("mediaType") == f"application/vnd.ollama.image.{kind}":
                    return self.models / "blobs" / str(layer.get("digest")).replace(":", "-")
        return None

    def environment(self, url: str) -> dict[str, str]:
        """The user's GPU settings count, but not their keys or what they set for an Ollama of their own."""
        theirs = ("OLLAMA_HOST", "OLLAMA_ORIGINS", "OLLAMA_DEBUG", "OLLAMA_AUTH", "OLLAMA_NUM_PARALLEL")
        kept = {k: v for k, v in os.environ.items() if not (k.startswith(theirs) or k.endswith(("_KEY", "_TOKEN")))}
        return kept | {
            "HOME": str(self.folder),  # It keeps a key pair and settings there.
            "OLLAMA_HOST": url,
            "OLLAMA_MODELS": str(self.models),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NOPRUNE": "1",  # Another Sluice may be halfway through an import.
            "OLLAMA_KEEP_ALIVE": "30m",
        }

    @contextlib.asynccontextmanager
    async def running(self, **env: str) -> AsyncIterator[tuple[str, asyncio.subprocess.Process]]:
        """Yields its address once it listens."""
        if not (program := self.program):
            raise ProviderError("The embedded engine is not installed. Run `sluice models setup`.")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        async with contextlib.AsyncExitStack() as stack:
            try:
                self.log.unlink(missing_ok=True)  # Another Sluice's engine may still be writing to it.
                self.log.touch(mode=0o600)
                with self.log.open("ab") as log:
                    options = {"env": self.environment(url) | env, "cwd": self.folder, "stdout": log, "stderr": log}
                    process = await stack.enter_async_context(supervised(program, "serve", **options))
            except OSError as error:
                raise ProviderError(f"The embedded engine cannot be started: {error}.") from error
            await self._await_listening(process, port)
            yield url, process

    async def _await_listening(self, process: asyncio.subprocess.Process, port: int) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                while process.returncode is None:
                    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        return
                    await asyncio.sleep(0.02)
        last = excerpt(self.log.read_text(errors="replace").strip().rpartition("\n")[2])
        raise ProviderError(
            f"The embedded engine ({self.program}) did not start: {last or 'no output'}. See {self.log}."
        )
