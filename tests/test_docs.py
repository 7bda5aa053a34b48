"""The manual's commands, settings, keys and links are true."""

import re
import shlex
from pathlib import Path

import msgspec
import pytest

from sluice.core.commands.submit import ALIASES
from sluice.core.commands.table import BUILT_IN
from sluice.core.engine.runtime import Runtime
from sluice.core.settings import Settings
from sluice.tui.cli import SUBCOMMANDS, chat_parser, subcommand_parser
from sluice.tui.plain.frontend import KEYS

ROOT = Path(__file__).parents[1]
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


def first_cells(page):
    return {name for cell in re.findall(r"^\| (.*?) \|", PAGES[page], re.M) for name in re.findall("`(.*?)`", cell)}


def setting_names(table, prefix=""):
    for field in table.fields:
        if isinstance(field.type, msgspec.inspect.StructType):
            yield from setting_names(field.type, f"{prefix}{field.name}.")
        elif isinstance(getattr(field.type, "value_type", None), msgspec.inspect.StructType):
            yield from setting_names(field.type.value_type, f"{field.name}.NAME.")
        else:
            yield prefix + field.name


def test_every_setting_is_listed():
    listed = {name for name in first_cells("docs/settings.md") if not name.isupper()}
    assert listed == set(setting_names(msgspec.inspect.type_info(Settings)))


def test_every_command_and_flag_is_listed():
    page = PAGES["docs/commands.md"].replace("\\|", "|")
    for command in BUILT_IN:
        assert f"| `{f'/{command.name} {command.argument}'.strip()}` | {command.help} |" in page
    assert set(re.findall(r"^\| `sluice ([a-z]+)", page, re.M)) == set(SUBCOMMANDS)
    assert set(re.findall(r"--[a-z-]+", chat_parser().format_help())) - {"--help", "--version"} <= set(
        re.findall(r"--[a-z-]+", page)
    )


@pytest.mark.parametrize("page", PAGES)
def test_slash_commands_exist(page):
    known = {*ALIASES, *(command.name for command in BUILT_IN)} | {key[1:] for key, _ in KEYS if key.startswith("/")}
    routes = {"props", "models", "health", "messages", "responses"}
    folders = {"tmp", "run", "home", "proc", "dev", "etc", "usr", "var", "opt", "mnt", "media"}
    assert set(re.findall(r"`/([a-z]+)[` ]", PAGES[page])) <= known | routes | folders


@pytest.mark.parametrize("page", PAGES)
def test_shell_examples_parse(page):
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", PAGES[page], re.S))
    for line in re.findall(r"(?:^|\| |uv run )sluice( [^|<>\n]*)", blocks.replace("\\\n", ""), re.M):
        name, *rest = words = shlex.split(line, comments=True) or [""]
        assert subcommand_parser(name).parse_args(rest) if name in SUBCOMMANDS else chat_parser().parse_args(words)


@pytest.mark.parametrize("page", PAGES)
def test_config_examples_load(page, home, workspace):
    for block in re.findall(r"```toml\n(.*?)```", PAGES[page], re.S):
        if re.match(r"(#.*\n)*\[*(\w+)", block)[2] in Settings.__struct_fields__:
            home.settings_file.write_text(block)
            assert Runtime(workspace, home).settings != Settings()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        headings = re.findall("^#+ (.*)", path.read_text(), re.M)
        assert anchor in {"", *(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)}


def test_the_readme_lists_every_page():
    manual = PAGES["README.md"].partition("## Manual")[2]
    assert set(re.findall(r"\]\((docs/[^)#]*)", manual)) == set(PAGES) - {"README.md"}
