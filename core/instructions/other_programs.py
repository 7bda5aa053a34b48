"""Where other assistants keep the user's global instructions and MCP servers."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import platformdirs

from sluice.core.errors import UsageError
from sluice.core.files import read_text, write_atomically
from sluice.core.instructions.files import NAME, standing_instructions
from sluice.core.instructions.sources import Sources


class ForeignFile(NamedTuple):
    program: str
    kind: Literal["instructions", "servers"]
    path: Path


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).absolute()


def _known_files() -> Iterator[ForeignFile]:
    home, config = Path.home(), platformdirs.user_config_path()
    codex = _folder("CODEX_HOME", home / ".codex")
    opencode = _folder("XDG_CONFIG_HOME", home / ".config") / "opencode"
    yield ForeignFile("Claude Code", "instructions", _folder("CLAUDE_CONFIG_DIR", home / ".claude") / "CLAUDE.md")
    yield ForeignFile("Claude Code", "servers", _folder("CLAUDE_CONFIG_DIR", home) / ".claude.json")
    yield ForeignFile("Codex", "instructions", codex / "AGENTS.md")
    yield ForeignFile("Codex", "servers", codex / "config.toml")
    yield ForeignFile("Gemini CLI", "instructions", home / ".gemini/GEMINI.md")
    yield ForeignFile("Gemini CLI", "servers", home / ".gemini/settings.json")
    yield ForeignFile("OpenCode", "instructions", opencode / "AGENTS.md")
    yield ForeignFile("OpenCode", "servers", opencode / "opencode.json")
    yield ForeignFile("OpenCode", "servers", opencode / "opencode.jsonc")
    yield ForeignFile("Claude Desktop", "servers", config / "Claude/claude_desktop_config.json")
    yield ForeignFile("Cursor", "servers", home / ".cursor/mcp.json")
    yield ForeignFile("VS Code", "servers", config / "Code/User/mcp.json")


def foreign_files(sources: Sources) -> list[ForeignFile]:
    """Those that are there, without instructions that are empty or in force already."""
    found = [file for file in _known_files() if os.path.isfile(file.path) and os.path.getsize(file.path)]
    in_force = standing_instructions(sources).seen if found else ()
    return [file for file in found if os.path.realpath(file.path) not in in_force]


def import_instructions(path: Path, sources: Sources) -> None:
    """As an `@path` line of the global file, so that both programs go on sharing one text."""
    own, line = sources.config / NAME, "@" + str(path).replace(" ", "\\ ")
    text = f"{read_text(own, optional=True).rstrip()}\n\n{line}\n".lstrip("\n")
    try:
        write_atomically(own, text.encode())
    except OSError as error:
        raise UsageError(f"{own} cannot be written: {error.strerror}.") from error
