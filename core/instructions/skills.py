"""Skills and commands: saved instructions in Markdown. The user sends either by name; a model can load a skill."""

import glob
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.errors import UsageError
from sluice.core.files import read_prose
from sluice.core.instructions.sources import LeftOut, Sources
from sluice.core.patterns.paths import loadable
from sluice.core.text import one_line
from sluice.providers import lazy

MAX_FILE_BYTES = 2**20
MAX_DESCRIPTION_CHARS = 1024
MAX_NAME_CHARS = 64
UNTRUSTED = "The workspace is not trusted. /trust shows what that would allow."
_SKILL_FILES = "*/[sS][kK][iI][lL][lL].[mM][dD]"  # SKILL.md, in any letter case.
_COMMAND_FILES = "*.[mM][dD]", "*/*.[mM][dD]", "*/*/*.[mM][dD]"
_FRONT_MATTER = lazy.regex(r"\s*---[ \t]*\n(.{0,16384}?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


class Skill(Struct, frozen=True):
    """A skill, or a command, which is one that has no folder of its own and that only the user sends."""

    name: str
    description: str
    path: Path
    body: str
    usage: str = ""  # What to type after its name.
    is_command: bool = False
    for_model: bool = True
    for_user: bool = True

    @property
    def topic(self) -> str:
        """By which compaction keeps it."""
        return "" if self.is_command else f"skill {self.name}"

    def instructions(self) -> str:
        if self.is_command:
            return self.body
        body = self.body.replace("${CLAUDE_SKILL_DIR}", str(self.path.parent))
        return f"Skill {self.name} (its files are in {self.path.parent}):\n\n{body}"


class Skills(Struct, frozen=True):
    found: dict[str, Skill]  # By name.
    left_out: list[LeftOut]

    @property
    def for_model(self) -> dict[str, Skill]:
        return {name: skill for name, skill in self.found.items() if skill.for_model}


class _File(Struct, frozen=True):
    path: Path
    command: str  # The command's name. Empty for a skill, which may name itself.


def _files(root: Path, own_commands: Path) -> Iterator[_File]:
    # Unlike `Path.glob`, `glob` passes over a folder that cannot be read.
    for folder in own_commands, root / ".claude/commands":
        for name in sorted(name for pattern in _COMMAND_FILES for name in glob.glob(pattern, root_dir=folder)):
            yield _File(folder / name, "-".join(name[: -len(".md")].lower().replace("/", ":").split()))
    for folder in root / ".agents/skills", root / ".claude/skills":
        for name in sorted(glob.glob(_SKILL_FILES, root_dir=folder)):
            yield _File(folder / name, "")


def _project_files(sources: Sources) -> list[_File]:
    """The nearest folder's first. A project that is in the home folder itself has only the user's own."""
    home = Path.home().resolve()
    own = set(_files(home, sources.config / "commands")) if home in sources.folders else ()
    files = (file for root in reversed(sources.folders) for file in _files(root, root / ".sluice/commands"))
    return [file for file in files if file not in own]


def project_skill_files(sources: Sources) -> list[Path]:
    """The skills and commands that need the user's trust."""
    return [file.path for file in _project_files(sources) if loadable(file.path, sources.top, sources.credentials)]


def find_skills(sources: Sources, built_in: Collection[str] = (), aliases: Collection[str] = ()) -> Skills:
    """The first of a name counts, and the user's own come first. Only those may take the name of an alias."""
    skills = Skills({}, [])

    def add(file: _File, tree: Path, reserved: Collection[str]) -> None:
        try:
            if not loadable(file.path, tree, sources.credentials):
                raise UsageError(f"{file.path} is a credential file, or does not lead to a file within {tree}.")
            status = file.path.stat()
            skill = _read(file, (status.st_ctime_ns, status.st_size))
        except UsageError as error:
            skills.left_out.append(LeftOut(file.path, str(error)))
            return
        if first := skills.found.get(skill.name):
            if not first.path.samefile(skill.path):
                skills.left_out.append(LeftOut(file.path, f"{sources.label(first.path)} has its name.", False))
        elif skill.name in reserved and not skill.for_model:
            skills.left_out.append(LeftOut(file.path, f"/{skill.name} is built in.", False))
        else:
            skills.found[skill.name] = replace(skill, for_user=skill.for_user and skill.name not in reserved)

    # The user may link a command or a skill from anywhere. A project must hold its own.
    for file in _files(Path.home().resolve(), sources.config / "commands"):
        add(file, Path("/"), built_in)
    if (project := _project_files(sources)) and not sources.is_trusted():
        skills.left_out.extend(LeftOut(file.path, UNTRUSTED, is_problem=False) for file in project)
    else:
        for file in project:
            add(file, sources.top, {*built_in, *aliases})
    return skills


@lru_cache(maxsize=2048)
def _read(file: _File, version: object) -> Skill:
    """`version` is only part of the cache's key."""
    return parse_skill(file.path, read_prose(file.path, MAX_FILE_BYTES), file.command)


def parse_skill(path: Path, text: str, command: str = "") -> Skill:
    """A key that is not read here, such as `allowed-tools`, grants nothing."""
    front = _FRONT_MATTER.match(text)
    fields = _fields(front[1]) if front else {}
    body = (text[front.end() :] if front else text).strip()
    name = command or re.sub(r"[^\w-]+", "-", (fields.get("name") or path.parent.name).lower()).strip("-")
    if not name:
        raise UsageError(f"{path}: name: It needs letters or digits.")
    description = fields.get("description") or body.partition("\n")[0].lstrip("# ")
    return Skill(
        name[:MAX_NAME_CHARS],
        one_line(description, MAX_DESCRIPTION_CHARS),
        path,
        body,
        usage=one_line(fields.get("argument-hint", ""), 40),
        is_command=bool(command),
        for_model=not command and fields.get("disable-model-invocation", "").lower() not in ("true", "yes", "on"),
        for_user=fields.get("user-invocable", "").lower() not in ("false", "no", "off"),
    )


def _fields(front_matter: str) -> dict[str, str]:
    import yaml

    try:
        pairs = yaml.load(front_matter, yaml.BaseLoader).items()
    except (yaml.YAMLError, AttributeError, RecursionError):
        # A colon in an unquoted description is not YAML, but it is how many skills are written.
        pairs = [line.split(":", 1) for line in front_matter.splitlines() if ":" in line]
    # To YAML, a hint such as `[file]` is a list.
    texts = ((key, f"[{value[0]}]" if isinstance(value, list) and len(value) == 1 else value) for key, value in pairs)
    return {key.strip().lower(): value.strip() for key, value in texts if isinstance(value, str)}
