"""`sluice doctor`: what was found, and how to mend what was not. Of the remote services, it asks only those in use."""

import argparse
import asyncio
import locale
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sluice.core.admin import bubblewrap as sandbox
from sluice.core.admin import chosen_models, facts, in_use, survey, why_it_cannot_start, work_sandbox, worth_telling
from sluice.core.api import Runtime
from sluice.core.errors import EXPECTED
from sluice.core.text import count, printable
from sluice.providers.credentials import NoKeyring
from sluice.providers.discovery import DEFAULT, Found
from sluice.providers.local.engine import Engine
from sluice.providers.local.machine import GB, memory
from sluice.providers.local.starters import recommended
from sluice.providers.secrets import redact
from sluice.tui.console import Console

SMALL_WINDOW = 8192
LOW_DISK = GB // 10
TEXT_COLUMN = 9


class Line(NamedTuple):
    state: Literal["ok", "none", "note", "broken"]
    text: str


def _laid_out(line: Line) -> str:
    """On a terminal, wrapped between words. Elsewhere it stays one line, for grep."""
    state, text = f"  {line.state}".ljust(TEXT_COLUMN), printable(redact(line.text))
    if not sys.stdout.isatty():
        return state + text
    width = max(shutil.get_terminal_size().columns - TEXT_COLUMN, 1)
    # A path or an address stays whole, so that it can be copied.
    rows = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return state + ("\n" + " " * TEXT_COLUMN).join(rows)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(lenient=True)


def _settings(runtime: Runtime) -> Iterator[Line]:
    from sluice.tui.app import TRANSCRIPT_KEYS
    from sluice.tui.keys import Keymap
    from sluice.tui.theme import load_theme

    path = runtime.home.settings_file
    if runtime.settings_problem:
        yield Line("broken", f"{runtime.settings_problem} The checks below use the default settings.")
        return
    yield Line("ok", str(path)) if path.exists() else Line("none", f"{path} does not exist, so the defaults apply.")
    try:
        Keymap(runtime.settings.keys, path, TRANSCRIPT_KEYS)
        load_theme(runtime.settings.theme, runtime.home)
    except EXPECTED as error:
        yield Line("broken", str(error))
    if servers := [name for name, server in runtime.settings.mcp.items() if server.enabled]:
        yield Line("ok", f"{count(len(servers), 'connection')}: {', '.join(servers)}. `sluice mcp list` has details.")
    for name in servers:
        if problem := why_it_cannot_start(runtime.settings.mcp[name], runtime.workspace):
            yield Line("note", f"{name}: {problem}")


def _server(found: Found, used: bool) -> Line:
    service = found.service
    if not found.problem:
        loaded = [model.name for model in found.models if model.loaded]
        models = count(len(found.models), "model") + (f"; loaded: {', '.join(loaded)}" if loaded else "")
        return Line("ok" if found.models else "note", f"{service.name}: {service.label} at {service.root}, {models}.")
    if used or worth_telling(found):
        return Line("note", f"{service.name}: {found.problem}")
    where = " or ".join(url.removesuffix("/v1") for url in (service.base_url, *service.other_urls))
    return Line(
        "none", f"{service.name}: No {service.label} at {where}. {service.start}, or set {service.url_variable}."
    )


def _embedded(runtime: Runtime, found: Found) -> Line:
    if found.models and (program := Engine(runtime.home.cache).program):
        return Line("ok", f"embedded: {', '.join(model.name for model in found.models)}, run by {program}.")
    advice = f"With {memory() / GB:.0f} GB of memory, {recommended().name} ({recommended().size}) is recommended."
    return Line("none", f"embedded: Not installed. Run `sluice models setup`. {advice}")


async def _model(runtime: Runtime, role: str, ref: str, surveyed: dict[str, Found]) -> Line:
    try:
        model = runtime.providers.model(ref)
    except EXPECTED as error:
        return Line("broken", f"{role}: {error}")
    found, start = surveyed[model.service.name], f"{role}: {ref}"
    if found.problem:
        return Line("broken", f"{start} cannot be checked. {found.problem}")
    info = await runtime.providers.host(model.service.name).describe(model.name)
    names = {name for each in found.models for name in each.names}
    if info.name not in names and not info.loaded and (found.service.local or info.name == DEFAULT):
        fix = "`sluice models setup` installs one" if found.service.kind == "embedded" else "`sluice models` lists them"
        return Line("broken", f"{start} is not among the models of {found.service.label}. {fix}.")
    notes = []
    if not info.window:
        notes.append(f"The server does not tell its window: set providers.{found.service.name}.context_window.")
    elif info.window < SMALL_WINDOW:
        notes.append("The window is small for work with tools: give the model a larger one if memory allows.")
    if info.tools is False:
        notes.append("It has no tool support of its own, so its tool calls will be less reliable.")
    summary = ", ".join([start, *filter(None, facts(info))])
    return Line("note" if notes else "ok", " ".join([f"{summary}.", *notes]))


async def _models(runtime: Runtime, surveyed: dict[str, Found]) -> list[Line]:
    lines = [await _model(runtime, role, ref, surveyed) for role, ref in chosen_models(runtime).items()]
    return lines or [Line("none", "No default is chosen. Run `sluice` to choose one, or `sluice models setup`.")]


async def _keys(runtime: Runtime) -> list[Line]:
    credentials, services = runtime.providers.credentials, runtime.providers.services
    lines, missing = [], []
    try:
        await credentials.check(services["openai"])
        lines.append(Line("ok", "The system keyring works: `sluice auth set PROVIDER` keeps a key in it."))
    except NoKeyring:
        lines.append(Line("note", "There is no keyring, or it is locked. Give keys in environment variables."))
    for service in services.values():
        try:
            if key := await credentials.key(service):
                lines.append(Line("ok", f"{service.name}: a key in {key.source}."))
            elif service.needs_key:
                variable = f" ({service.key_variables[0]})" if service.key_variables else ""
                missing.append(service.name + variable)
        except EXPECTED as error:
            lines.append(Line("broken", f"{service.name}: {error}"))
    if missing:
        lines.append(Line("none", f"No key for {', '.join(missing)}."))
    return lines


def _sandbox() -> Line:
    if sandbox.available():
        if problem := work_sandbox.problem():
            return Line("none", f"bubblewrap works, but work mode covers only the edit tools. {problem}")
        return Line("ok", "bubblewrap works.")
    return Line("none", f"{sandbox.problem()} Without a sandbox, more commands ask, in work mode too.")


def _colours(term: str) -> str:
    if os.environ.get("NO_COLOR"):
        return "NO_COLOR is set"
    if os.environ.get("COLORTERM", "").lower() in ("truecolor", "24bit"):
        return "true colour"
    return "256 colours" if "256" in term else "16 colours"


def _terminal() -> Iterator[Line]:
    term, (columns, rows) = os.environ.get("TERM", ""), shutil.get_terminal_size()
    if term in ("", "dumb"):
        yield Line(
            "note", f"TERM is {term or 'not set'}. The full screen needs a capable terminal; try `sluice --plain`."
        )
    elif not sys.stdout.isatty():
        yield Line("note", f"{term}, but the output is not a terminal. In a script or a pipe, use `sluice run`.")
    else:
        yield Line("ok", f"{term}, {columns}×{rows}, {_colours(term)}.")
    if (encoding := locale.getpreferredencoding()).lower().replace("-", "") != "utf8":
        yield Line("note", f"The locale's encoding is {encoding}. Set LANG to a UTF-8 locale, such as C.UTF-8.")
    if os.environ.get("TMUX"):
        yield Line("note", "In tmux, Shift+Enter needs `set -s extended-keys on`. Ctrl+J always starts a new line.")


def _database(runtime: Runtime) -> Iterator[Line]:
    path = runtime.home.data / "sluice.db"
    nearest = next(place for place in (path.parent, *path.parent.parents) if os.path.exists(place))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)) or (path.exists() and not os.access(path, os.W_OK)):
        yield Line("broken", f"{path} cannot be written. Make it and its folder writable, or set SLUICE_HOME.")
    elif not path.exists():
        yield Line("none", f"{path} will be made with the first conversation.")
    else:
        try:
            [(verdict,)] = runtime.store.db.execute("PRAGMA quick_check(1)")
            if verdict == "ok":
                conversations = count(len(runtime.store.headers()), "conversation")
                yield Line("ok", f"{path}, {conversations}, {path.stat().st_size / 1e6:.1f} MB.")
            else:
                yield Line("broken", f"{path} is damaged. Restore a backup, or move it away to start afresh.")
        except EXPECTED as error:
            yield Line("broken", str(error))
    if (free := shutil.disk_usage(nearest).free) < LOW_DISK:
        yield Line("note", f"Only {free / 1e6:.0f} MB is free on its disk. Free some space.")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    broken = False

    def section(title: str, *lines: Line) -> None:
        nonlocal broken
        broken |= any(line.state == "broken" for line in lines)
        print(title, *map(_laid_out, lines), sep="\n", flush=True)

    runtime.announcer.subscribe(lambda said: ui.write(said.text))
    section("Settings", *_settings(runtime))
    used = in_use(runtime)
    asked = [name for name, service in runtime.providers.services.items() if service.local or name in used]
    found = await asyncio.gather(*(survey(runtime, name, chosen=name in used) for name in asked))
    surveyed = dict(zip(asked, found, strict=True))
    servers = [_server(each, name in used) for name, each in surveyed.items() if name != "embedded"]
    section("Servers", *servers, _embedded(runtime, surveyed["embedded"]))
    section("Model", *await _models(runtime, surveyed))
    section("Keys", *await _keys(runtime))
    section("Sandbox", _sandbox())
    section("Terminal", *_terminal())
    section("Database", *_database(runtime))
    return 2 if runtime.settings_problem else int(broken)
