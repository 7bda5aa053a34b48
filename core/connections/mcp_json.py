"""The `mcpServers` JSON of other programs, as people save and paste it, and Codex's TOML."""

import json
import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.errors import UsageError
from sluice.core.files import convert, read_text, read_toml
from sluice.core.settings import ServerSettings
from sluice.providers import lazy
from sluice.providers.messages import Json
from sluice.providers.small.names import folded

MAX_BYTES = 64 * 2**20  # Claude Code's file holds its history too.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = lazy.regex(rf"{_STRING}|(//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*```[^\n]*|[^\S \t\r\n])", re.DOTALL | re.MULTILINE)
_TRAILING_COMMA = lazy.regex(rf"{_STRING}|(,)(?=\s*+(?:[}}\]]|\Z))")
_BRACED = lazy.regex(r"(?<!\$)\{(?:env:(\w+)|file:([^}]+))\}")  # OpenCode's placeholders.
_BARE = lazy.regex(r"(?<![\w$\\])\$([A-Za-z_]\w*)")  # Gemini CLI's.
# Keys, folded, as the various programs spell them.
_TABLES = "mcpservers", "servers", "contextservers", "mcp"
_GEMINI_OPTIONS = "allowed", "excluded", "serverCommand"  # Its `mcp` table holds these, and no servers.
_URLS = "url", "serverurl", "httpurl"
_READ = {"command", "args", "env", "environment", "cwd", "headers", "oauth", "disabled", "enabled", *_URLS}
_READ |= {"envvars", "httpheaders", "envhttpheaders", "bearertokenenvvar", "tooltimeoutsec"}  # Codex's.
_DESCRIPTIVE = {"type", "transport", "transporttype", "name", "description", "source"}


class ParsedServers(NamedTuple):
    servers: dict[str, ServerSettings]
    problems: list[str]  # What is wrong with each entry that was left out.
    ignored: dict[str, list[str]]  # The settings of each server that have no counterpart here.
    of_project: Collection[str] = ()  # Those that the file has for this workspace alone.


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Spaces take the place of what is matched outside strings, so that an error's line and column stay true."""
    return pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[1]) if match[1] else match[0], text)


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    table: Json = {}
    for key, value in pairs:
        if table.setdefault(key, value) != value:
            raise ValueError(f"{key!r} is given twice, with different values")
    return table


def _parse(text: str, source: object) -> Any:
    text = _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))
    if text.lstrip().startswith('"'):  # A part of a file, as READMEs show it.
        text = f"{{{text}}}"
    try:
        return json.loads(text, object_pairs_hook=_unique, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from error


def _fields(table: object) -> Json:
    """With its keys folded and its nulls left out."""
    if not isinstance(table, dict):
        return {}
    return {folded(key): value for key, value in table.items() if value is not None}


def _is_entry(value: object) -> bool:
    fields = _fields(value)
    return any(isinstance(fields.get(key), str | list) for key in ("command", *_URLS))


def _entries(document: object) -> Json:
    """The servers' entries by name, wherever in the document they are."""
    if isinstance(document, list):
        return {str(_fields(entry).get("name", f"server{number}")): entry for number, entry in enumerate(document, 1)}
    if not isinstance(document, dict):
        return {}
    fields = _fields(document)
    tables = [fields[key] for key in _TABLES if key in fields and not _is_entry(fields[key])]
    if not tables:
        return {name: entry for name, entry in document.items() if _is_entry(entry)}
    entries: Json = {}
    for table in tables:
        holds_a_table = not _fields(table).keys().isdisjoint(("mcpservers", "servers"))  # VS Code's `mcp.servers`.
        if isinstance(table, list) or holds_a_table:
            entries |= _entries(table)
        elif isinstance(table, dict):
            entries |= {name: each for name, each in table.items() if name not in _GEMINI_OPTIONS or _is_entry(each)}
    return entries


def _text(value: object) -> object:
    """People leave the quotes off numbers and booleans. Any other type is left for `convert` to name."""
    return json.dumps(value) if isinstance(value, bool | int) else value


def _texts(table: object) -> object:
    if not isinstance(table, dict):
        return table
    return {key.strip(): _text(value) for key, value in table.items() if value is not None}


def _says(value: object, word: str) -> bool:
    return str(value).strip().lower() == word


def _words(text: str, place: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{place}: the command cannot be split into words: {error}.") from error


def _is_command_line(command: str, args: object) -> bool:
    """As opposed to one program, whose path may have spaces in it."""
    command = command.strip()
    looks_like_path = "\\" in command or command.startswith(("/", "~", "$"))
    return " " in command and not (args and looks_like_path) and not os.path.exists(os.path.expanduser(command))


def _command_and_args(fields: Json, place: str) -> tuple[object, object]:
    command, args = fields.get("command", ""), fields.get("args", [])
    if isinstance(args, str):
        args = _words(args, place)
    if isinstance(command, str) and _is_command_line(command, args):
        command = _words(command, place)
    if isinstance(command, list) and command and isinstance(args, list):
        return command[0], [*command[1:], *args]
    return command, args


def _oauth(fields: Json) -> Json:
    port, scopes = fields.get("callbackport"), fields.get("scopes") or fields.get("scope")
    table = {
        "client_id": _text(fields.get("clientid")),
        "client_secret": fields.get("clientsecret"),
        "redirect_uri": f"http://localhost:{port}/callback" if port else fields.get("redirecturi"),
        "scopes": scopes.split() if isinstance(scopes, str) else scopes,
    }
    return {key: value for key, value in table.items() if value}


def _with_our_placeholders(settings: ServerSettings, folder: Path) -> ServerSettings:
    """Other programs' placeholders, written as `${…}`. The path of a file is relative to `folder`."""

    def braced(match: re.Match[str]) -> str:
        return f"${{{match[1]}}}" if match[1] else f"${{file:{folder / os.path.expanduser(match[2])}}}"

    def bare(match: re.Match[str]) -> str:
        return f"${{{match[1]}}}" if match[1].isupper() or match[1] in os.environ else match[0]

    def value(text: str) -> str:
        return _BRACED.sub(braced, _BARE.sub(bare, text))

    def argument(text: str) -> str:
        """One with spaces may be a script, whose `$NAME` is for its own shell."""
        return _BRACED.sub(braced, text) if " " in text else value(text)

    return replace(
        settings,
        command=value(settings.command),
        args=tuple(map(argument, settings.args)),
        env={name: value(text) for name, text in settings.env.items()},
        cwd=value(settings.cwd),
        url=value(settings.url),
        headers={name: value(text) for name, text in settings.headers.items()},
        oauth=replace(
            oauth := settings.oauth, client_id=value(oauth.client_id), client_secret=value(oauth.client_secret)
        ),
    )


class _Codex(Struct):
    """Codex has no placeholders. These settings name variables instead."""

    envvars: list[str] = []
    httpheaders: dict[str, str] = {}
    envhttpheaders: dict[str, str] = {}
    bearertokenenvvar: str = ""

    def added_to(self, settings: ServerSettings) -> ServerSettings:
        headers = self.httpheaders | {header: f"${{{name}}}" for header, name in self.envhttpheaders.items()}
        if self.bearertokenenvvar:
            headers["Authorization"] = f"Bearer ${{{self.bearertokenenvvar}}}"
        passed = {name: f"${{{name}:-}}" for name in self.envvars}
        return replace(settings, env=passed | settings.env, headers=headers | settings.headers)


def server_settings(entry: object, source: object, name: str) -> ServerSettings:
    place = f"{source}: {name}"
    fields = _fields(entry)
    fields = _fields(fields.get("transport")) | fields
    if isinstance(nested := fields.get("command"), dict):  # Zed.
        return server_settings(fields | nested | {"command": nested.get("path", "")}, source, name)
    command, args = _command_and_args(fields, place)
    url = next((fields[key] for key in _URLS if fields.get(key)), "")
    table = {
        "command": command.strip() if isinstance(command, str) else command,
        "args": list(map(_text, args)) if isinstance(args, list) else args,
        "env": _texts(fields.get("env") or fields.get("environment") or {}),
        "cwd": fields.get("cwd", ""),
        "url": url.strip() if isinstance(url, str) else url,
        "headers": _texts(fields.get("headers") or {}),
        "enabled": not (_says(fields.get("disabled"), "true") or _says(fields.get("enabled"), "false")),
    }
    table["oauth"] = _oauth(_fields(fields.get("oauth")))
    if "tooltimeoutsec" in fields:
        table["timeout"] = fields["tooltimeoutsec"]
    folder = source.parent.absolute() if isinstance(source, Path) else Path()
    settings = _with_our_placeholders(convert(table, ServerSettings, str(source), name), folder)
    settings = convert(fields, _Codex, str(source), name).added_to(settings)
    if bool(settings.command) == bool(settings.url):
        raise UsageError(f"{place}: Give either `command` or `url`.")
    if settings.url and not re.match(r"https?://[^/\s]|\$\{", settings.url, re.IGNORECASE):
        raise UsageError(f"{place}: The URL must start with http:// or https://.")
    return settings


def parse_servers(text: str, source: object, workspace: Path | None = None) -> ParsedServers:
    return _servers(_parse(text, source), source, workspace)


def _servers(document: object, source: object, workspace: Path | None) -> ParsedServers:
    projects = _fields(document).get("projects")  # Claude Code keeps each project's servers under its path.
    project = projects.get(str(workspace)) if isinstance(projects, dict) else None
    entries = _entries(document) | _entries(project)
    lists = _fields(project).get("disabledmcpservers"), _fields(_fields(document).get("mcp")).get("excluded")
    off = [name for names in lists if isinstance(names, list) for name in names]
    if not entries and _fields(document).get("mcpservers") != {}:
        raise UsageError(f'{source} names no servers. Expected {{"mcpServers": {{NAME: {{"command": …}}}}}}.')
    found = ParsedServers({}, [], {}, [name.strip() for name in _entries(project)])
    for written, entry in entries.items():
        name = written.strip()
        try:
            settings = server_settings(entry, source, name)
            found.servers[name] = replace(settings, enabled=settings.enabled and name not in off)
        except UsageError as error:
            found.problems.append(str(error))
        else:
            unread = _fields(entry).keys() - _READ - _DESCRIPTIVE
            found.ignored[name] = [key for key, value in entry.items() if value and folded(key) in unread]
    return found


def read_servers(path: Path, workspace: Path | None = None) -> ParsedServers:
    if path.suffix.lower() == ".toml":
        return _servers(read_toml(path), path, workspace)
    return parse_servers(read_text(path, MAX_BYTES), path, workspace)
