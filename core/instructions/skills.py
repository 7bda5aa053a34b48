"""Skills: folders with a SKILL.md, in `.agents/skills/` of the home folder and the workspace."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.core.patterns.paths import loadable
from sluice.core.text import one_line

FILE_BYTES = 2**20
DESCRIPTION_CHARS = 1024
NAME_CHARS = 64
_SKILL_FILES = ".agents/skills/*/[sS][kK][iI][lL][lL].[mM][dD]"  # SKILL.md, in any letter case.
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.{0,16384}?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


class Skill(NamedTuple):
    name: str
    description: str
    path: Path
    body: str

    def instructions(self) -> str:
        return f"Skill {self.name} (its files are in {self.path.parent}):\n\n{self.body}"


def find_skills(workspace: Path, credentials: Sequence[str] = ()) -> dict[str, Skill]:
    """A workspace's skill replaces the user's of the same name."""
    return {found.name: found for found in _scan(workspace, credentials) if isinstance(found, Skill)}


def skill_problems(workspace: Path, credentials: Sequence[str] = ()) -> list[str]:
    return [found for found in _scan(workspace, credentials) if isinstance(found, str)]


def _scan(workspace: Path, credentials: Sequence[str]) -> Iterator[Skill | str]:
    for root in dict.fromkeys([Path.home().resolve(), workspace]):
        # Unlike `Path.glob`, this passes over a folder that cannot be read.
        for name in sorted(glob.glob(_SKILL_FILES, root_dir=root)):
            path = root / name
            # The user may link a skill's folder from anywhere. A workspace must hold its own.
            tree = root if root == workspace else path.parent
            if not loadable(path, tree, credentials):
                yield f"{path} is a credential file, or does not lead to a file within {tree}."
            else:
                status = path.stat()
                yield _read(path, (status.st_ctime_ns, status.st_size))


@lru_cache(maxsize=2048)
def _read(path: Path, version: object) -> Skill | str:
    """The skill, or what is wrong with it. `version` is only part of the cache's key."""
    try:
        return parse_skill(path, read_text(path, FILE_BYTES))
    except UsageError as error:
        return str(error)


def parse_skill(path: Path, text: str) -> Skill:
    """Only `name` and `description` are read, so a key such as `allowed-tools` grants nothing."""
    front = _FRONT_MATTER.match(text)
    fields = _fields(front[1]) if front else {}
    body = (text[front.end() :] if front else text).strip()
    name = re.sub(r"[^\w-]+", "-", (fields.get("name") or path.parent.name).lower()).strip("-")[:NAME_CHARS]
    if not name:
        raise UsageError(f"{path}: name: It needs letters or digits.")
    description = fields.get("description") or body.partition("\n")[0].lstrip("# ")
    return Skill(name, one_line(description, DESCRIPTION_CHARS), path, body)


def _fields(front_matter: str) -> dict[str, str]:
    import yaml

    try:
        pairs = yaml.load(front_matter, yaml.BaseLoader).items()
    except (yaml.YAMLError, AttributeError, RecursionError):
        # A colon in an unquoted description is not YAML, but it is how many skills are written.
        pairs = [line.split(":", 1) for line in front_matter.splitlines() if ":" in line]
    return {key.strip().lower(): value.strip() for key, value in pairs if isinstance(value, str)}
