"""Noticing that a change has broken the syntax of a file."""

import json
import re
import symtable
import tomllib
import warnings
from collections import deque
from collections.abc import Callable
from pathlib import PurePath

from sluice.core.text import whole_words

MAX_CHARS = 2**20  # A larger file is not checked.
LINE_CHARS = 200


def _python(text: str) -> None:
    with warnings.catch_warnings(action="ignore"):  # An odd escape would be reported on the terminal.
        symtable.symtable(text, "", "exec")  # Up to twice as quick as `ast.parse`, as it builds no tree of objects.


def _yaml(text: str) -> None:
    import yaml

    try:
        deque(yaml.parse(text, yaml.CSafeLoader), maxlen=0)  # Nothing is built, so any tag will do.
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem} (line {line})") from error
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from error


_PARSERS: dict[str, tuple[str, Callable[[str], object]]] = {
    ".py": ("Python", _python),
    ".pyi": ("Python", _python),
    ".json": ("JSON", json.loads),
    ".ipynb": ("JSON", json.loads),
    ".toml": ("TOML", tomllib.loads),
    ".yaml": ("YAML", _yaml),
    ".yml": ("YAML", _yaml),
}


def _problem(parse: Callable[[str], object], text: str) -> str:
    try:
        parse(text)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):  # Python's parser has a stack of its own, and says this when it is full.
        return ""
    return ""


def new_syntax_error(name: str, before: str, after: str) -> str:
    """What to tell the model. Nothing for a file that did not parse before: it may be a template, or a dialect."""
    language, parse = _PARSERS.get(PurePath(name).suffix.lower(), ("", None))
    if not parse or max(len(before), len(after)) > MAX_CHARS:
        return ""
    if not (problem := _problem(parse, after)) or (before.strip() and _problem(parse, before)):
        return ""
    number = int(found[-1]) if (found := re.findall(r"\bline (\d+)", problem)) else 0
    line = whole_words("".join(after.split("\n")[number - 1 : number]), LINE_CHARS)
    return f"But it is not valid {language} now: {problem}. Fix that.\n{line}".rstrip()
