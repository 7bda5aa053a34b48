"""Whether one simple command is known to be read-only, and which paths it reads."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from sluice.core.gate.parts import Access, History, Reach
from sluice.core.gate.shell import flags, git, scripts
from sluice.core.gate.shell.flags import Arguments, NotReadOnly, entry, known_name, names, parse
from sluice.core.gate.shell.special_arguments import IRREGULAR
from sluice.core.gate.shell.syntax import Command
from sluice.core.gate.shell.words import Word
from sluice.providers import lazy

_SYSTEM_PROGRAM = lazy.regex(r"\A(?:/usr)?/bin/(?=[^/]+\Z)")
_VERSION_QUERY = lazy.regex(
    r"(node|npm|pnpm|yarn|bun|ruby|php|perl|tsc|gcc|make) -v|(python3?|pip3?|uv|cargo|rustc) -V"
    r"|go version|javac? -version"
)
_RUNS_CODE = "it may run the workspace's code"
_OPERAND_REACHES: tuple[Reach, ...] = "list", "walk", "read", "search"
_SCRIPTS = {
    **dict.fromkeys(("sed", "gsed"), scripts.sed_only_reads),
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), scripts.awk_only_reads),
    "jq": scripts.jq_only_reads,
    "yq": scripts.yq_only_reads,
}
# What the operands, joined by newlines, must be. More of them would name an output file or a new value.
_OPERANDS = {
    "uniq": r".*",
    "xxd": r".*",
    "date": r"(\+.*)?",
    **dict.fromkeys(("strings", "nm", "size", "readelf", "objdump"), r"[^@]*"),  # @FILE holds more arguments.
    **dict.fromkeys(("less", "more"), r"[^+]*"),
    "yq": r"(?s)(?!(e|ea|eval|eval-all)\n).*",
    "git symbolic-ref": r".*",
    "git cat-file": r"(?![0-9a-fA-F]{4}).*",
    "go env": r"(GO(PATH|ROOT|OS|ARCH|VERSION|MOD|MODCACHE|CACHE|BIN|WORK)\n?)+",  # GOPROXY may hold a password.
    "git config": r"(?i)user\.(name|email)|(core|init|pull|push|branch)\.[\w./-]+|remote\.[\w-]+\.url",
}
_OPERANDS["git config get"] = _OPERANDS["git config"]


class Reading(NamedTuple):
    name: tuple[str, ...] = ()  # The known program, with any subcommand.
    not_read_only_reason: str = ""  # Why it is not known to be read-only.
    accesses: Sequence[Access] = ()
    needs_sandbox: str = ""  # Why it is only harmless there.
    history: History | None = None
    argument: str = ""  # The one that is in doubt.


def read(command: Command, workspace: str) -> Reading:
    program, cwd = _SYSTEM_PROGRAM.sub("", command.words[0].text), command.cwd
    words = [command.words[0]._replace(text=program), *command.words[1:]]
    texts = [word.text for word in words]
    if not_read_only_reason := _doubt_about(words):
        return Reading(not_read_only_reason=not_read_only_reason)
    if _only_asks_for_help(texts):
        return Reading(tuple(texts), needs_sandbox=_RUNS_CODE if program in names("versioned") else "")
    if program in names("process_viewers"):
        return Reading(not_read_only_reason=f"{program} shows other processes, whose arguments may hold keys")

    name: tuple[str, ...] = (program,)
    # Wherever a wildcard stands, the names that it matches are seen.
    accesses = [Access(os.path.join(cwd, word.text), "glimpse") for word in words if word.globbed]
    try:
        if accesses_of := IRREGULAR.get(program):
            accesses += [access._replace(path=os.path.join(cwd, access.path)) for access in accesses_of(texts)]
            return Reading(name, accesses=accesses)
        if program == "git":
            words, cwd = git.after_options(words, cwd)
            accesses.append(Access(cwd, "repository"))
        name = _name_of(words)
        if not name:
            raise NotReadOnly(words[1].text if len(words) > 1 and program in names("with_subcommands") else "")
        reading = _read_known(name, words[len(name) :], cwd, command.piped, workspace)
    except NotReadOnly as error:
        culprit = " ".join([*(name or [program]), str(error)]).strip()
        return Reading(name, f"{culprit} is not known to be read-only", argument=str(error))
    return reading._replace(accesses=[*accesses, *reading.accesses])


def _name_of(words: Sequence[Word]) -> tuple[str, ...]:
    """Its entry in programs.toml. Empty if it has none."""
    name = known_name([word.text for word in words])
    unknown_subcommand = name == ("git",) and len(words) > 1
    return () if unknown_subcommand or any(word.globbed for word in words[: len(name)]) else name


def _doubt_about(words: Sequence[Word]) -> str:
    """A word whose value is unknown can only be printed."""
    format_at = 2 if any(word.text == "--" for word in words) else 1
    has_format = all(word.known for word in words[: format_at + 1])
    prints = words[0].text == "echo" or (words[0].text == "printf" and has_format)
    for word in words:
        if not word.known and not (prints and word.printable):
            return f"the value of {word.text} is not known"
        if word.globbed and (word is words[0] or word.text.startswith("-")):
            return f"a wildcard stands for {word.text}, which would not be taken as a file"
    return ""


def _only_asks_for_help(texts: Sequence[str]) -> bool:
    program, *rest = texts
    is_known = program in names("versioned") or program in IRREGULAR or known_name([program])
    asks = rest in (["--version"], ["--help"]) or _VERSION_QUERY.fullmatch(" ".join(texts))
    return bool(is_known and asks) and program not in ("cd", "set", "[[")


def _read_known(name: tuple[str, ...], words: Sequence[Word], cwd: str, piped: bool, workspace: str) -> Reading:
    """Raises `NotReadOnly`."""
    known = entry(name)
    arguments = parse(known, _without_jq_variables(words) if name == ("jq",) else words)
    _check_operands(name, arguments)
    if "script" in known.traits and not arguments.marked(flags.LISTS_NAMES):
        arguments = _without_script(name[0], arguments)

    accesses = [Access(os.path.join(cwd, file), "read") for file in arguments.marked(flags.FILE)]
    included = [pattern for pattern in arguments.marked(flags.FILE_PATTERN) if not pattern.startswith("!")]
    accesses += [Access(os.path.join(cwd, pattern), "mention") for pattern in included]
    needs_sandbox, history = "", None
    if name[0] == "git":
        command = git.GitCommand(name, arguments, cwd)
        accesses += command.accesses()
        needs_sandbox, history = command.needs_sandbox(workspace), command.history()
    accesses += _operand_accesses(name, arguments, cwd, piped)

    if "sandboxed" in known.traits:
        needs_sandbox = _RUNS_CODE
    elif any(access.reach == "search" and not os.path.isfile(access.path) for access in accesses):
        needs_sandbox = "it reads files recursively"
    return Reading(name, "", accesses, needs_sandbox, history)


def _without_script(program: str, arguments: Arguments) -> Arguments:
    """Checks the script or pattern, which is the first operand unless a flag gives it."""
    texts, operands = arguments.marked(flags.SCRIPT), arguments.operands
    if operands and not texts and not arguments.has("-f", "--file"):
        script, *operands = operands
        if script.globbed:  # Which of the matches comes first depends on the locale.
            raise NotReadOnly(f"with a wildcard for {script.text}")
        texts = [script.text]
    if program in _SCRIPTS and not all(map(_SCRIPTS[program], texts)):
        raise NotReadOnly("with this script")
    return arguments._replace(operands=operands)


def _operand_accesses(name: tuple[str, ...], arguments: Arguments, cwd: str, piped: bool) -> list[Access]:
    traits, operands = entry(name).traits, arguments.operands
    reach = next((each for each in _OPERAND_REACHES if each in traits), None)
    if not reach:
        return []
    if arguments.marked(flags.RECURSIVE) or arguments.marked(flags.LISTS_NAMES):
        reach = "search" if reach == "read" else "walk"
    reads_input = reach == "read" or (piped and name == ("rg",) and reach == "search")
    if not operands and not reads_input:
        operands = [Word(os.path.expanduser("~") if name == ("cd",) else ".")]
    follows_links = flags.FOLLOWS_LINKS in traits or bool(arguments.marked(flags.FOLLOWS_LINKS))
    accesses = []
    for word in operands:
        path = os.path.join(cwd, word.text)
        only_glimpsed = word.globbed and (reach == "list" or (reach == "walk" and not os.path.isdir(path)))
        if word.text != "-" and not only_glimpsed:
            accesses.append(Access(path, reach, follows_links))
    return accesses


def _check_operands(name: tuple[str, ...], arguments: Arguments) -> None:
    known, texts = entry(name), [word.text for word in arguments.operands]
    lacks_flag = any(flags.NEEDED in marks for marks in known.flags.values()) and not arguments.marked(flags.NEEDED)
    takes_none = "none" in known.traits or lacks_flag
    shape = _OPERANDS.get(" ".join(name))
    if (texts and takes_none) or (shape and not re.fullmatch(shape, "\n".join(texts))):
        raise NotReadOnly(" ".join(texts))
    if name[0] == "tar" and any(":" in text for text in (*texts, *(given.value for given in arguments.flags))):
        raise NotReadOnly("with an archive on another host")


def _without_jq_variables(words: Sequence[Word]) -> Sequence[Word]:
    """`--arg NAME VALUE` takes two values, which programs.toml cannot say."""
    start = 0
    while start < len(words) and re.fullmatch("--arg(json)?|-[rjcSnsRe]+", words[start].text):
        start += 3 if words[start].text.startswith("--") else 1
    return words if any(word.globbed for word in words[:start]) else words[start:]
