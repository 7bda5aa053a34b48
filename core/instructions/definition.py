"""An agent's definition, and the TOML file that it is read from."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta
from msgspec.structs import asdict

from sluice.core.errors import UsageError
from sluice.core.files import convert, read_text, read_toml
from sluice.core.settings import Table, TierSettings, choice

Confinement = Literal["none", "workspace", "read_only"]  # Loosest first.
Category = Literal["any", "system", "connection"]
MAIN, ARCHIVIST, FORK = "orchestrator", "archivist", "fork"
FILE_BYTES = 2**20
_MODEL_WORDS = "inherit", *TierSettings.__struct_fields__


class PromptFile(Table, frozen=True):
    file: str


class Definition(Table, frozen=True):
    id: str
    when_to_use: str = ""
    system_prompt: str = "Do the task that you are given. End with its result: only that message is passed on."
    model: str = "inherit"
    tools: tuple[str, ...] = ("*",)
    disallowed_tools: tuple[str, ...] = ()
    category: Category = "any"
    toolkit: str = ""
    name_prefix: str = ""
    max_iterations: Annotated[int, Meta(ge=1)] | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e7)] | None = None
    sandbox: Confinement = "none"

    def disallows(self, name: str) -> bool:
        return any(_matches(each, self.disallowed_tools) for each in _spellings(name))

    def selects(self, name: str, connection: str) -> bool:
        return (
            _matches(name, self.tools)
            and self.category in ("any", "connection" if connection else "system")
            and self.toolkit.lower() in ("", connection.lower())
            and any(each.lower().startswith(self.name_prefix.lower()) for each in _spellings(name))
        )

    def unmatched(self, names: Collection[str]) -> Iterator[tuple[str, str]]:
        """The patterns that match none of these tools, each with the key that lists it."""
        either_way = {spelling for name in names for spelling in _spellings(name)}
        for key, known in ("tools", names), ("disallowed_tools", either_way):
            for pattern in getattr(self, key):
                if not any(_matches(name, [pattern]) for name in known):
                    yield key, pattern


def _spellings(name: str) -> tuple[str, str]:
    """With and without its connection."""
    return name, name.split("__", 1)[-1]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.strip().lower()) for pattern in patterns)


def strictest(*confinements: Confinement) -> Confinement:
    return max(confinements, key=get_args(Confinement).index)


def normal_id(name: str) -> str:
    return name.strip().lower()


def _checked(file: Path, where: str, may_load: Callable[[Path], bool]) -> Path:
    if not may_load(file):
        raise UsageError(f"{where} is missing, is a credential file, or leads out of its folder.")
    if file.stat().st_size > FILE_BYTES:
        raise UsageError(f"{where} is larger than {FILE_BYTES // 2**20} MiB.")
    return file


def _read_prompt(table: object, path: Path, may_load: Callable[[Path], bool]) -> str:
    """From the file that the definition at `path` names."""
    name = convert(table, PromptFile, path, "system_prompt").file
    file = path.resolve().parent / name.replace("\0", "")
    return read_text(_checked(file, f"{path}: system_prompt: {file}", may_load)).strip()


def read_definition(path: Path, earlier: Mapping[str, Definition], may_load: Callable[[Path], bool]) -> Definition:
    """Keys that the file leaves out keep the values of the definition that it overrides."""
    written = read_toml(_checked(path, str(path), may_load))
    data = {key.lower(): value.strip() if isinstance(value, str) else value for key, value in written.items()}
    data["id"] = name = normal_id(str(data.get("id", path.stem)))
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise UsageError(f"{path}: id: Use up to 64 letters, digits, `_` and `-`.")
    for key, choices in ("category", Category), ("sandbox", Confinement):
        if key in data:
            data[key] = choice(str(data[key]).replace("-", "_"), choices, f"{path}: {key}")
    if isinstance(prompt := data.get("system_prompt"), dict):
        data["system_prompt"] = _read_prompt(prompt, path, may_load)
    if isinstance(model := data.get("model"), str) and "/" not in model:
        data["model"] = model.lower()
        if data["model"] not in _MODEL_WORDS:
            raise UsageError(f"{path}: model: {model!r} is not PROVIDER/MODEL or one of {', '.join(_MODEL_WORDS)}.")
    inherited = asdict(earlier[name]) if name in earlier else {}
    definition = convert(inherited | data, Definition, path)
    if name == MAIN and definition.model not in ("inherit", "reasoning"):
        raise UsageError(f"{path}: model: The main agent runs on the conversation's model. Choose that with /model.")
    return definition
