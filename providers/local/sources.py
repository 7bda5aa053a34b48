"""Any GGUF as a model for the embedded engine: a file, or one of a repository on huggingface.co."""

import re
from collections.abc import Mapping
from pathlib import Path

from sluice.providers import lazy
from sluice.providers.errors import ProviderError, UnknownModel
from sluice.providers.local.starters import Source

REPOSITORY = lazy.regex(r"(?:(?:https?://)?(?:hf|huggingface)\.co/)?(\w[\w.-]*/\w[\w.-]*)/?(?::([\w.-]+))?", re.ASCII)
_USUAL = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0")  # With none named, the first that there is.
_PART = lazy.regex(r"-\d{5}-of-\d{5}$")
_MAX_NAME = 80  # Ollama's limit.


def _name(words: str) -> str:
    """As Ollama allows it."""
    return re.sub(r"[^a-z0-9_.]+", "-", words.lower()).strip("-.")[:_MAX_NAME] or "model"


def _require_whole(path: Path) -> None:
    if _PART.search(path.stem):
        raise ProviderError(
            f"{path.name} is one part of several, which the engine cannot import. "
            "Join them with `llama-gguf-split --merge`, and give the file that it makes."
        )


def from_file(path: Path) -> Source:
    if not path.is_file():
        raise UnknownModel(f"There is no file {path}.")
    _require_whole(path)
    return Source(_name(path.stem), "", (str(path.resolve()),), path.stat().st_size)


def from_repository(repository: str, quant: str | None, sizes: Mapping[str, int]) -> Source:
    """`sizes` has each of the repository's files."""
    paths = sorted(map(Path, sizes), key=lambda path: (len(path.name), path))  # Q4_K_M before UD-Q4_K_M.
    models = [path for path in paths if path.suffix.lower() == ".gguf" and "mmproj" not in path.name.lower()]
    if not models:
        raise UnknownModel(f"{repository} has no GGUF file. Its GGUF files are often in {repository}-GGUF.")
    wanted = [rf"(^|[-._]){re.escape(each)}($|[-.])" for each in ([quant] if quant else _USUAL)]
    found = [path for pattern in wanted for path in models if re.search(pattern, path.name, re.IGNORECASE)]
    if not found and (quant or len(models) > 1):
        names = ", ".join(sorted({_PART.sub("", path.stem) for path in models}))
        raise UnknownModel(f"{repository} has no {quant or _USUAL[0]}. Name one of these after a colon: {names}.")
    path = (found or models)[0]
    _require_whole(path)
    return Source(_name(path.stem), repository, (str(path),), sizes[str(path)])
