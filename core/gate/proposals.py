"""The narrowest useful rules that would let a call run."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from sluice.core.errors import UsageError
from sluice.core.gate.matching import SELECTS
from sluice.core.gate.parts import Part, ResolvedAccess
from sluice.core.gate.policy import Line, Mode, decide
from sluice.core.gate.rules import parse_rules
from sluice.core.gate.shell.flags import names
from sluice.core.gate.shell.hazards import beyond_the_sandbox
from sluice.core.gate.shell.wrappers import activates_environment, commands_run
from sluice.core.patterns.deny import match_name
from sluice.core.patterns.wildcards import escape
from sluice.providers import lazy

MAX_RULES = 8
_SUBCOMMAND = lazy.regex(r"[a-z][\w:.-]*")
# A wildcard would cover the real thing.
_ONLY_TRIES = lazy.regex("--(?:dry-run(?:=.*)?|(?:syntax-)?check|list(?:-.*)?|status|noop|simulate)")
_ABOUT_ITSELF = "--version", "--help", "-v", "-V", "-h"
_IS_VERBOSE = ("pytest", "-v"), ("tox", "-v"), ("nox", "-v"), ("mypy", "-v"), ("ctest", "-V")
_LOOKS_AT_FORGE = lazy.regex("(?:gh|glab) (?:pr|mr|issue|run) (?:view|list|diff|checks|status)")
_NOUNS = "config", "db", "cache"  # The verb follows them.
_RUN_A_PROGRAM = ("uv", "run"), ("poetry", "run"), ("pdm", "run")
# Commands of these kinds are allowed only as they were written.
_GRAVE = ("credentials", "destructive", "egress", "deploy/install")


def would_run(parts: Sequence[Part], mode: Mode, rules: Sequence[str]) -> bool:
    try:
        return decide(parts, mode.allowing(parse_rules(rules, "proposed"))).decision == "run"
    except UsageError:
        return False


def auto_accept_would_run(parts: Sequence[Part], mode: Mode) -> bool:
    return decide(parts, mode._replace(auto_accept=True)).decision == "run"


def work_mode_would_run(parts: Sequence[Part], mode: Mode) -> bool:
    return decide(parts, mode._replace(auto_accept=True, work=True)).decision == "run"


def propose(parts: Sequence[Part], mode: Mode) -> list[str]:
    """Empty if no narrow rule can cover the call."""
    verdict = decide(parts, mode)
    rules = list(dict.fromkeys(rule for part in verdict.uncovered for rule in _rules_for(part, mode.workspace)))
    return rules if verdict.line is Line.OTHER and len(rules) <= MAX_RULES and would_run(parts, mode, rules) else []


def flags_that_allow(parts: Sequence[Part], mode: Mode) -> str:
    """For a run with nobody to ask. Empty if the call always needs a person."""
    if auto_accept_would_run(parts, mode):
        return "--auto-accept"
    rules = propose(parts, mode) or list(dict.fromkeys(part.tool for part in decide(parts, mode).uncovered))
    allow = " ".join(f"--allow {shlex.quote(rule)}" for rule in rules) if would_run(parts, mode, rules) else ""
    return " or ".join(filter(None, ["--work" if work_mode_would_run(parts, mode) else "", allow]))


def _rules_for(part: Part, workspace: str) -> list[str]:
    if part.kind == "command":
        if activates_environment(part.words) and part.plain_words != part.words:  # The next command's rule covers it.
            return []
        return [f"shell({_command_pattern(part)})"]
    if part.kind == "redirect":
        operator = ">" if part.not_read_only_reason else "<"
        return [f"shell({operator} {_path_pattern(touch.real, workspace)})" for touch in part.touches] or ["shell(< *)"]
    if part.has_sql:  # Even if that does not cover it: a rule for the tool would cover DROP TABLE.
        return [f"{part.tool}({SELECTS})"]
    is_guessed = part.action and all(map(_is_only_a_word, part.touches))
    if part.urls and not (part.paths_to_allow and is_guessed):
        with contextlib.suppress(ValueError):
            sites = (f"{url.scheme}://{escape(url.netloc.lower())}/*" for url in map(urlsplit, part.urls) if url.netloc)
            folders = (_neighbours(touch, workspace) for touch in part.paths_to_allow)
            return [f"{part.tool}({pattern})" for pattern in (*sites, *folders)]
        return []
    if part.kind == "unclear":
        return []
    if part.tool == "spawn_subagent" and part.subject:
        return [f"{part.tool}({escape(part.subject.split()[0])})"]
    if part.action and part.is_harmless and part.touches:
        return [f"{part.tool}(**)"]
    return [f"{part.tool}({_neighbours(touch, workspace)})" for touch in part.touches if not is_guessed] or [part.tool]


def _is_only_a_word(touch: ResolvedAccess) -> bool:
    """Such as a mail address or a branch, which was taken for a path because of its dot or slash."""
    return touch.reach == "mention" and touch.inside and not os.path.lexists(touch.real)


def _path_pattern(path: str, workspace: str) -> str:
    relative = "." if path == workspace else path.removeprefix(os.path.join(workspace, ""))
    return escape(f"./{relative}" if re.match(r"[~<>\s]", relative) else relative)


def _neighbours(touch: ResolvedAccess, workspace: str) -> str:
    """Inside the workspace, the file's folder; at its top and outside it, the file alone."""
    if os.path.isdir(touch.real):
        too_broad = os.path.dirname(touch.real) == "/" or touch.real == os.path.expanduser("~")
        pattern = _path_pattern(touch.real, workspace)
        if pattern == ".":
            return "**"
        return pattern if too_broad else f"{pattern}/**"
    folder = os.path.dirname(touch.real)
    if touch.inside and folder != workspace:
        return f"{_path_pattern(folder, workspace)}/**"
    return _path_pattern(touch.real, workspace)


def _command_pattern(part: Part) -> str:
    def quoted(words: Sequence[str]) -> str:
        return shlex.join(map(escape, words))

    stem, words = _stem(part), part.plain_words or part.words
    if stem and not (part.is_harmless or part.runs_git) and beyond_the_sandbox(commands_run(words), {}):
        stem = _with_all_subcommands(stem, part)
    if stem and (trial := next(filter(_ONLY_TRIES.fullmatch, words), None)):
        stem = (*stem, trial) if words.index(trial) == len(stem) else ()
    return f"{quoted(stem)} *" if stem and not _may_publish(stem, words) else quoted(part.words)


def _may_publish(stem: Sequence[str], words: Sequence[str]) -> bool:
    """By a verb that the wildcard would stand for. After `-k` or `-b` it is only a test's or a branch's name."""
    later = (word for before, word in pairwise(words[len(stem) - 1 :]) if not re.fullmatch("-[kb]", before))
    return not {"push", "upload"}.isdisjoint(later)


def _with_all_subcommands(stem: tuple[str, ...], part: Part) -> tuple[str, ...]:
    """For a program that acts beyond the workspace, such as `kubectl`, each plain word may change what it does."""
    words = part.plain_words or part.words
    while stem[-1] not in ("logs", "describe", "inspect") and _has_subcommand(words[len(stem) - 1 :], part):
        stem = words[: len(stem) + 1]
    return stem if len(stem) > 1 and (names("wrappers") | names("databases")).isdisjoint(stem[1:]) else ()


def _stem(part: Part) -> tuple[str, ...]:
    """The first words, if they say what the command does whatever follows them."""
    words = part.plain_words or part.words
    if part.unknown_words or part.grave_words or "=" in words[0] or words[0] in names("databases"):
        return ()
    program = os.path.basename(words[0])
    is_about_itself = len(words) == 2 and words[1] in _ABOUT_ITSELF and (program, words[1]) not in _IS_VERBOSE
    if is_about_itself and not part.program:  # That says nothing of what else it does.
        return ()
    if part.program:
        return part.program if part.is_harmless and words[: len(part.program)] == part.program else ()
    if re.fullmatch(r"python[\d.]*", program):
        return _python_stem(words, part)
    if _LOOKS_AT_FORGE.fullmatch(" ".join(words[:3])):
        return words[:3]
    if part.denial.startswith(_GRAVE):
        return ()
    if program not in names("with_subcommands"):
        if match_name(program) or program in names("wrappers"):
            return ()
        return _through_subcommand(words, part)

    if words[1:2] == ("workspace",):  # Any command may follow the package's name.
        return ()
    has_two_levels = len(words) > 1 and (words[1] in names("second_level") or program in ("gh", "glab"))
    levels = 2 if has_two_levels else 1
    subcommands = words[1 : 1 + levels]
    if len(subcommands) < levels or not all(map(_SUBCOMMAND.fullmatch, subcommands)):
        return ()
    denial = match_name(" ".join([program, *subcommands]))
    if (denial and denial.category in _GRAVE) or subcommands[-1] in names("wrappers"):
        return ()
    names_program = program in ("npx", "bunx", "uvx") or subcommands[0] in ("exec", "x") or words[:2] in _RUN_A_PROGRAM
    end = 1 + levels + (names_program and _has_subcommand(words[levels:], part))
    return words[: end + (words[end - 1] in _NOUNS and _has_subcommand(words[end - 1 :], part))]


def _python_stem(words: tuple[str, ...], part: Part) -> tuple[str, ...]:
    """A module, or a script with a subcommand, as in `python manage.py test`."""
    if words[1:2] == ("-m",):
        return () if words[2:3] in ((), ("pip",)) else (*words[:2], *_through_subcommand(words[2:], part))
    if len(words) < 3 or not words[1].endswith(".py"):
        return ()
    end = 3 + (words[2] in _NOUNS)
    if not _has_subcommand(words[end - 2 :], part) or words[end - 1].endswith("shell"):
        return ()
    return () if match_name(" ".join(words[2:end])) else words[:end]


def _through_subcommand(words: tuple[str, ...], part: Part) -> tuple[str, ...]:
    """The program alone, if it has none. Options may come first, and the word after one may be its value."""
    places = (at for at in range(len(words)) if not words[at].startswith("-"))
    return next((words[: at + 2] for at in places if _has_subcommand(words[at : at + 2], part)), words[:1])


def _has_subcommand(words: Sequence[str], part: Part) -> bool:
    """Any program may have them, so a first argument that is a plain word, and no file, is taken for one."""
    files = (os.path.basename(touch.named) for touch in part.touches if os.path.lexists(touch.real))
    return len(words) > 1 and bool(re.fullmatch(r"[a-z][\w:-]*", words[1])) and words[1] not in files
