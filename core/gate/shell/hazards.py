"""What in a command's words neither the sandbox nor a rule's wildcard may let through."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from sluice.core.gate.arguments import STATEMENT
from sluice.core.gate.shell.flags import known_name, names
from sluice.core.patterns.deny import Denial, MoreWords, match_added, match_name
from sluice.core.patterns.tables import load
from sluice.providers import lazy

NAME_CHARS = 200
_BEYOND_THE_SANDBOX = "credentials", "deploy/install", "egress"
_GRAVE = "destructive", "deploy/install"
_SUBCOMMAND = lazy.regex(r"[A-Za-z][\w:-]*")
_LOOPBACK = lazy.regex(r"(https?://)?(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])([:/?].*)?", re.DOTALL)
# Options that destroy, or run any command, and whose names do not say so. Each with its program and subcommand.
_GRAVE_FLAGS = (
    (("docker", "podman"), "down", "-v$|--volumes"),
    (("git",), "rebase", "-[a-z]*x|--exec"),
    (("git",), "switch", "-[a-z]*C"),
    (("git",), "checkout", "-[a-z]*B"),
    (("git",), "branch", "-[a-z]*[DMCf]"),
    (("git",), "tag", "-[a-ln-z]*[df]"),
    (("git",), "push", "-[a-z]*[df]|--mirror|[+:]."),  # `+main` forces, and `:main` deletes.
)


def beyond_the_sandbox(commands: Iterable[Sequence[str]], more: MoreWords) -> Denial | None:
    """Why work mode asks about a command: it would fail in the sandbox, or do what cannot be taken back."""
    return next(filter(None, (_hazard(words, more) for words in commands)), None)


def _hazard(words: Sequence[str], more: MoreWords) -> Denial | None:
    program, subcommands = words[0], _subcommands(words)
    name = " ".join([program, *subcommands])[:NAME_CHARS]
    if denial := match_added(name, more) or _listed(program, subcommands, words):
        return denial
    if list(words) in (["yarn"], ["bundle"]):  # By themselves they install.
        return Denial("deploy/install", program)
    if program == "git":
        is_local = not subcommands or subcommands[0] in names("local_git") or len(known_name(["git", *subcommands])) > 1
        return None if is_local else Denial("git beyond everyday commits and branches", f"git {subcommands[0]}")
    if program in ("curl", "wget") and _only_fetches_from_loopback(words):
        return None
    if program == "env" and any(not word.startswith("-") and "=" not in word for word in words[1:]):
        return None
    # A script's name says little: login.py or request.sh may well be under test.
    return match_name(name, only=("deploy/install",) if "." in program else _BEYOND_THE_SANDBOX)


def _subcommands(words: Sequence[str]) -> list[str]:
    """The words after the program that say what it does."""
    program, *rest = words
    if program not in names("with_subcommands"):
        return []
    values = ("-C", "-c", "-f", "--prefix", "--filter", "--project", "--directory")
    pairs = itertools.pairwise([program, *itertools.takewhile(lambda word: word != "--", rest)])
    bare = [word for before, word in pairs if before not in values and _SUBCOMMAND.fullmatch(word)]
    if program in names("with_goals"):
        return bare
    return bare[: 2 if bare and bare[0] in names("second_level") else 1]


def _listed(program: str, subcommands: Sequence[str], words: Sequence[str]) -> Denial | None:
    for denial in _listed_by_program().get(program, ()):
        rest = denial.word.split()[1:]
        if rest[:1] in ([], subcommands[:1]) and set(rest).issubset(words):
            return denial
    return None


@cache
def _listed_by_program() -> dict[str, list[Denial]]:
    listed: dict[str, list[Denial]] = {}
    for category, phrases in load("programs")["asks_in_work_mode"].items():
        for phrase in phrases.split(","):
            listed.setdefault(phrase.split()[0], []).append(Denial(category, phrase.strip()))
    return listed


def _only_fetches_from_loopback(words: Sequence[str]) -> bool:
    addresses = [word for word in words if re.match(r"\w+://", word) or _LOOPBACK.fullmatch(word)]
    is_in_variable = any(word.startswith("$") for word in words)  # If it is another host, the sandbox stops it.
    return (bool(addresses) or is_in_variable) and all(map(_LOOPBACK.fullmatch, addresses))


def grave_words(words: Sequence[str], given: str, cwd: str) -> Iterator[tuple[str, Denial]]:
    """Each argument that destroys or deploys, with the pattern that it matches. `given` is the command's input."""
    program, subcommands = words[0], _subcommands(words)
    for at, (before, word) in enumerate(itertools.pairwise([*words, given]), 1):
        is_free_text = before in names("free_text_flags") or re.fullmatch("-[a-z]m", before)  # `-am` too.
        if is_free_text or (program == "git" and word in ("reset", "clean")):  # `discard_in` knows when those destroy.
            continue
        if any(
            program.startswith(start) and verb in words[:at] and re.match(flags, word) and subcommands[:1] != ["stash"]
            for start, verb, flags in _GRAVE_FLAGS
        ):
            denial: Denial | None = Denial("destructive", word)
        elif statement := STATEMENT.search(word):
            verb = statement[statement.lastindex or 0]
            is_sql = program in names("databases")
            denial = match_name(verb, only=_GRAVE) or (Denial("state-changing", verb) if is_sql else None)
        elif word.removeprefix("--") in ("push", "upload") and word in ("--push", *subcommands) and program != "git":
            denial = Denial("egress", word)
        elif flag := re.match("(?:--|-(?=destroy))([a-z]+)", word):  # `--release` and `--upgrade` only say how.
            denial = match_name(flag[1], only=("destructive",))
        elif word in subcommands or (_SUBCOMMAND.fullmatch(word) and not os.path.lexists(os.path.join(cwd, word))):
            denial = match_name(word[:NAME_CHARS], only=_GRAVE)
        else:
            continue
        if denial:
            yield word, denial
