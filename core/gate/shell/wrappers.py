"""Seeing through what stands before a command: variables, `timeout`, `uv run`, `bash -c` and the like."""

import os
import re
from collections.abc import Iterator, Sequence

from sluice.core.gate.shell.flags import names
from sluice.providers import lazy

MAX_DEPTH = 8
ASSIGNMENT = lazy.regex(r"\w+\+?=")
_DURATION = lazy.regex(r"[\d.]+[smhd]?")
_SEPARATOR = lazy.regex(r"[;&|(){}`\n]")
_KEYWORDS = "if", "then", "elif", "else", "while", "until", "do", "!"
_PYTHON = lazy.regex(r"python[\d.]*")


def runs_python(words: Sequence[str]) -> bool:
    """Whether it is a tool for Python projects, which takes its code from the workspace in any case."""
    return bool(words) and (words[0] in names("python_tools") or bool(_PYTHON.fullmatch(words[0])))


def activates_environment(words: Sequence[str]) -> bool:
    return (
        len(words) == 2
        and words[0] in ("source", ".")
        and bool(re.fullmatch(r"(\./)?[\w.-]*\w/bin/activate", words[1]))
    )


def neutral_prefix(words: Sequence[str]) -> int:
    """How many words at the start only time the command after them, limit its time or lower its priority."""
    at = 0
    while at < len(words):
        program, argument = words[at], "".join(words[at + 1 : at + 2])
        has_argument = (program, argument) == ("time", "-p") or (program == "timeout" and _DURATION.fullmatch(argument))
        after = at + (2 if has_argument else 1)
        if not (has_argument or program in ("time", "nice")) or after == len(words) or words[after].startswith("-"):
            break
        at = after
    return at


def without_harmless_prefix(words: Sequence[str]) -> tuple[str, ...]:
    """Without a time limit, and without variables that cannot change what the program is or acts on."""
    rest, needs_python = list(words), False
    while len(rest) > 1:
        name = rest[0].partition("=")[0]
        if length := neutral_prefix(rest):
            del rest[:length]
        elif rest[0] == "env" and not rest[1].startswith("-"):
            del rest[0]
        elif "=" in rest[0] and (name == "PYTHONPATH" or {name, rest[0]} & names("harmless_variables")):
            needs_python |= name == "PYTHONPATH"
            del rest[0]
        else:
            break
    return tuple(words if needs_python and not runs_python(rest) else rest)


def commands_in(text: str, depth: int = 0) -> Iterator[list[str]]:
    """What a line that is not parsed may run. It is a guess, so it may only be a reason to ask."""
    for segment in _SEPARATOR.split(re.sub(r"""['"\\]""", "", text)):
        yield from commands_run(segment.split(), "", depth)


def commands_run(words: Sequence[str], given: str = "", depth: int = 0) -> Iterator[list[str]]:
    """The command, and those that it may start. `given` is its input. A guess, like `commands_in`."""
    start = next((at for at, word in enumerate(words) if word not in _KEYWORDS and not ASSIGNMENT.match(word)), None)
    if start is None or depth > MAX_DEPTH:
        return
    program, *rest = os.path.basename(words[start]), *words[start + 1 :]
    yield [program, *rest]
    operands = next((rest[at:] for at, word in enumerate(rest) if not re.match(r"-|\d|\{\}", word)), [])
    if program in names("shells"):
        yield from commands_in(f"{' '.join(operands)}\n{given}", depth + 1)
    elif program in names("starters") or (_PYTHON.fullmatch(program) and rest[:1] == ["-m"]):
        yield from commands_run(operands, given, depth + 1)
    elif program in names("wrappers") | names("with_subcommands"):
        markers = (
            at for at, word in enumerate(rest) if word in (("run", "exec") if at == 0 else ("-exec", "-execdir"))
        )
        if (marker := next(markers, None)) is not None:
            yield from commands_run(["command", *rest[marker + 1 :]], given, depth + 1)
