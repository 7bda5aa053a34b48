"""Installing the embedded engine and a model. Any step may be interrupted, and is then done again."""

import asyncio
import contextlib
import fcntl
import json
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
from sluice.providers.local.gguf import read_header
from sluice.providers.local.machine import GB
from sluice.providers.local.sources import REPOSITORY, from_file, from_repository
from sluice.providers.local.starters import Source, Starter, starter_named
from sluice.providers.supervisor import supervised

Progress = Callable[[str], contextlib.AbstractContextManager[Callable[[int, int | None], None]]]
ENGINE = "ollama >=0.24"
_TRIAL = "trial"  # The tag of a model that is still being installed.
_CHECK_NETWORK = "Check your network and try again."


class Refused(ProviderError):
    """The hub will not give out this model. It may still give out another."""


class Installer:
    def __init__(self, cache: Path, progress: Progress) -> None:
        self._cache = cache
        self._engine = Engine(cache)
        self._progress = progress

    async def find(self, words: str) -> Source:
        """From a starter's name, a GGUF file's path, or OWNER/REPOSITORY[:QUANT]."""
        path = Path(os.path.expanduser(words.strip()))
        if path.suffix.lower() == ".gguf" or os.path.isfile(path):
            source = from_file(path)
            _require_chat_model(path, path.name)
            return source
        if not (found := REPOSITORY.fullmatch(words.strip())) or found[1].startswith("embedded/"):
            return starter_named(words)
        repository, quant = found.groups()
        status, said = await self._fetch(f"Looking at {repository}", "files", repository)
        if status:
            advice = "Check its name, and set HF_TOKEN if it is gated." if status == fetch.REFUSED else _CHECK_NETWORK
            raise ProviderError(f"The files of {repository} could not be listed: {excerpt(said)}. {advice}")
        return from_repository(repository, quant, json.loads(said))

    async def install(self, source: Source) -> None:
        """A starter is installed once. Any other model replaces the one with its name."""
        engine = self._engine
        try:
            async with self._alone():
                if not engine.program:
                    await self._install_engine()
                if not (isinstance(source, Starter) and engine.has(source.name)):
                    await self._import(source, await self._download(source))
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
            raise ProviderError(f"The engine could not be installed: {excerpt(reason)}. {fix}")
        engine.complete.touch()
        shutil.rmtree(packages, ignore_errors=True)

    async def _download(self, source: Source) -> Path:
        folder = self._engine.scratch / source.name
        self._drop_fragments()
        self._prune()  # After a set-up that was interrupted.
        self._require_room(source, folder)
        if not source.repository:
            return folder
        label = f"Downloading {source.name} ({source.size})"
        try:
            status, reason = await self._fetch(label, "model", source.repository, folder, *source.files)
        finally:
            self._drop_fragments()
        if status == fetch.REFUSED:
            raise Refused(f"The download of {source.name} ({source.repository}) was refused: {reason}.")
        if status:
            raise ProviderError(f"{source.name} could not be downloaded: {excerpt(reason)}. {_CHECK_NETWORK}")
        return folder

    def _require_room(self, source: Source, folder: Path) -> None:
        copies = 1 if source.quantized else 3  # Ollama keeps one, and quantizes by way of two more.
        if not (folder / source.files[0]).exists():
            copies += 1  # The download itself.
        needed, free = copies * source.download, shutil.disk_usage(self._engine.folder).free
        if free < needed:
            raise ProviderError(
                f"Setting up {source.name} takes {needed / GB:.1f} GB in {self._engine.folder}, "
                f"and {free / GB:.1f} GB is free. Free some space, or choose a smaller model."
            )

    async def _fetch(self, label: str, *arguments: str | Path) -> tuple[int, str]:
        """The exit status, and the last line: the answer, or the reason for a failure."""
        env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_XET_CACHE": str(self._engine.scratch / "xet")}
        command = sys.executable, "-P", "-m", fetch.__name__, *arguments  # -P: import nothing from the workspace.
        reason = "the download stopped"
        with self._progress(label) as report:
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "limit": 2**24}
            async with supervised(*command, env=env, **streams) as process:
                assert process.stdout
                async for line in process.stdout:
                    if counts := re.fullmatch(rb"(\d+) (\d+)\n", line):
                        report(int(counts[1]), int(counts[2]) or None)
                    else:
                        reason = line.decode(errors="replace").strip().removesuffix(".")
                return await process.wait(), reason

    async def _import(self, source: Source, folder: Path) -> None:
        """The model gets its name only once the engine has loaded it, which many architectures fail."""
        engine, trial = self._engine, f"{source.name}:{_TRIAL}"
        conversion = () if source.quantized else ("--quantize", "q8_0")
        is_suspect = True  # Whether the download may be what is wrong, if this step fails.
        try:
            with self._progress(f"Preparing {source.name}"):
                modelfile = _write_modelfile(source, folder)
                is_suspect = False
                async with engine.running(TMPDIR=str(engine.scratch), OLLAMA_CONTEXT_LENGTH="2048") as (url, _):
                    is_suspect = True
                    await self._ollama(url, f"import {source.name}", "create", trial, "--file", modelfile, *conversion)
                    await self._ollama(url, f"load {source.name}", "run", trial, "")
        except ProviderError as error:
            if is_suspect and "memory" not in str(error):
                shutil.rmtree(folder, ignore_errors=True)
            self._prune()
            raise
        [manifest] = engine.models.glob(f"manifests/*/*/{source.name}/{_TRIAL}")
        manifest.replace(manifest.with_name("latest"))

    async def _ollama(self, url: str, purpose: str, *arguments: str | Path) -> None:
        engine = self._engine
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        async with supervised(engine.program or "", *arguments, env=engine.environment(url), **streams) as process:
            said = (await process.communicate())[1].decode(errors="replace")
        if process.returncode:
            reason = excerpt(said.rpartition("Error:")[2][-1000:]).removesuffix(".")
            raise ProviderError(f"{engine.program} could not {purpose}: {reason}. See {engine.log}.")

    def _drop_fragments(self) -> None:
        """The hub's client does not resume what another process began."""
        for fragment in self._engine.scratch.rglob("*.incomplete"):
            fragment.unlink()

    def _prune(self) -> None:
        """Remove what an import leaves in the model folder, which is several times the model."""
        models = self._engine.models
        for trial in models.glob(f"manifests/*/*/*/{_TRIAL}"):
            trial.unlink()
        manifests = (path for path in models.glob("manifests/**/*") if path.is_file())
        used = "".join(path.read_text(errors="replace") for path in manifests)
        for blob in models.glob("blobs/*"):
            if blob.is_file() and blob.name.replace("-", ":", 1) not in used:
                blob.unlink()
        for leftover in set(models.glob("*")) - {models / "blobs", models / "manifests"}:
            shutil.rmtree(leftover, ignore_errors=True)


def _require_chat_model(path: Path, name: str) -> None:
    if not read_header(path).template:
        raise ProviderError(f"{name} has no chat template, so it cannot chat. Choose an instruction-tuned model.")


def _write_modelfile(source: Source, folder: Path) -> Path:
    """What Ollama needs to know besides the weights. They are linked, so that no name of theirs has to be quoted."""
    weights, link = folder / source.files[0], folder / "weights"
    if source.quantized:
        _require_chat_model(weights, weights.name)
        folder.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(weights)
    parameters = (f"PARAMETER {name} {value}" for name, value in {"repeat_penalty": 1, **source.sampling}.items())
    (folder / "Modelfile").write_text("\n".join([f"FROM ./{link.name}" if source.quantized else "FROM .", *parameters]))
    return folder / "Modelfile"


def _locked(handle: int) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
