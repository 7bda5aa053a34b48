"""Installing the embedded engine and a starter model. Any step may be interrupted, and is then done again."""

import asyncio
import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from sluice.providers.errors import ProviderError
from sluice.providers.failures import excerpt
from sluice.providers.local import fetch
from sluice.providers.local.engine import Engine
from sluice.providers.local.machine import GB
from sluice.providers.local.modelfile import write_modelfile
from sluice.providers.local.starters import Starter
from sluice.providers.supervisor import supervised

Progress = Callable[[str], contextlib.AbstractContextManager[Callable[[int, int | None], None]]]
ENGINE = "ollama >=0.24"


class Refused(ProviderError):
    """The hub will not give out this model. It may still give out another."""


class Installer:
    def __init__(self, cache: Path, progress: Progress) -> None:
        self._cache = cache
        self._engine = Engine(cache)
        self._progress = progress

    async def install(self, starter: Starter) -> None:
        engine = self._engine
        try:
            async with self._alone():
                if not engine.program:
                    await self._install_engine()
                if not engine.has(starter.name):
                    await self._import(starter, await self._download(starter))
                shutil.rmtree(engine.scratch, ignore_errors=True)
                self._prune()
        except OSError as error:
            raise ProviderError(f"{engine.folder} cannot be written: {error.strerror or error}.") from error

    @contextlib.asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        for folder in self._cache, self._engine.folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._engine.folder / "setup.lock", "w") as lock:
            if not _locked(lock.fileno()):
                with self._progress("Waiting for the set-up that another Sluice is running"):
                    while not _locked(lock.fileno()):
                        await asyncio.sleep(0.2)
            self._engine.scratch.mkdir(exist_ok=True)
            yield

    async def _install_engine(self) -> None:
        engine = self._engine
        shutil.rmtree(engine.prefix, ignore_errors=True)
        packages = engine.scratch / "conda"
        status, reason = await self._fetch("Installing the engine (Ollama)", "package", ENGINE, engine.prefix, packages)
        if status:
            fix = "Check your network and try again, or put `ollama` on your PATH."
            raise ProviderError(f"The engine could not be installed: {reason}. {fix}")
        engine.complete.touch()
        shutil.rmtree(packages, ignore_errors=True)

    async def _download(self, starter: Starter) -> Path:
        folder = self._engine.scratch / starter.name
        self._drop_fragments()
        self._require_room(starter, folder)
        label = f"Downloading {starter.name} ({starter.size})"
        try:
            status, reason = await self._fetch(label, "model", starter.repository, folder, *starter.files)
        finally:
            self._drop_fragments()
        if status == fetch.REFUSED:
            raise Refused(f"The download of {starter.name} ({starter.repository}) was refused: {reason}.")
        if status:
            raise ProviderError(f"{starter.name} could not be downloaded: {reason}. Check your network and try again.")
        return folder

    def _require_room(self, starter: Starter, folder: Path) -> None:
        copies = 1 if starter.quantized else 3  # Ollama keeps one, and quantizes by way of two more.
        if not (folder / starter.files[0]).exists():
            copies += 1  # The download itself.
        needed, free = copies * starter.download, shutil.disk_usage(self._engine.folder).free
        if free < needed:
            raise ProviderError(
                f"Setting up {starter.name} takes {needed / GB:.1f} GB in {self._engine.folder}, "
                f"and {free / GB:.1f} GB is free. Free some space, or choose a smaller model."
            )

    async def _fetch(self, label: str, *arguments: str | Path) -> tuple[int, str]:
        """The exit status, and the reason for a failure."""
        env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_XET_CACHE": str(self._engine.scratch / "xet")}
        command = sys.executable, "-P", "-m", fetch.__name__, *arguments  # -P: import nothing from the workspace.
        reason = "the download stopped"
        with self._progress(label) as report:
            async with supervised(*command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                assert process.stdout
                async for line in process.stdout:
                    if counts := re.fullmatch(rb"(\d+) (\d+)\n", line):
                        report(int(counts[1]), int(counts[2]) or None)
                    else:
                        reason = excerpt(line.decode(errors="replace")).removesuffix(".")
                return await process.wait(), reason

    async def _import(self, starter: Starter, folder: Path) -> None:
        engine = self._engine
        conversion = () if starter.quantized else ("--quantize", "q8_0")
        arguments = "create", starter.name, "--file", str(write_modelfile(starter, folder)), *conversion
        with self._progress(f"Preparing {starter.name}"):
            async with engine.running(TMPDIR=str(engine.scratch)) as (url, _):
                options = {"env": engine.environment(url), "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
                async with supervised(engine.program or "", *arguments, **options) as process:
                    said = (await process.communicate())[1].decode(errors="replace")
        if process.returncode:
            shutil.rmtree(folder, ignore_errors=True)  # The download may be what is wrong.
            self._prune()
            reason = excerpt(said.rpartition("Error:")[2][-1000:]).removesuffix(".")
            raise ProviderError(f"{engine.program} could not import {starter.name}: {reason}. See {engine.log}.")

    def _drop_fragments(self) -> None:
        """The hub's client does not resume what another process began."""
        for fragment in self._engine.scratch.rglob("*.incomplete"):
            fragment.unlink()

    def _prune(self) -> None:
        """Remove what an import leaves in the model folder, which is several times the model."""
        models = self._engine.models
        manifests = (path for path in models.glob("manifests/**/*") if path.is_file())
        used = "".join(path.read_text(errors="replace") for path in manifests)
        for blob in models.glob("blobs/*"):
            if blob.is_file() and blob.name.replace("-", ":", 1) not in used:
                blob.unlink()
        for leftover in set(models.glob("*")) - {models / "blobs", models / "manifests"}:
            shutil.rmtree(leftover, ignore_errors=True)


def _locked(handle: int) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
