"""The parts of a command line, as the policy judges them."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from sluice.core.gate.parts import Access, Part
from sluice.core.gate.shell import hazards, programs, wrappers
from sluice.core.gate.shell.discards import discard_in
from sluice.core.gate.shell.flags import names
from sluice.core.gate.shell.syntax import COMMAND_CHARS, Command, Redirect, steps
from sluice.core.gate.shell.words import Unclear
from sluice.core.patterns.deny import Denial, MoreWords, match_added, match_name
from sluice.core.patterns.paths import GUESSED_PATH_CHARS, with_tilde
from sluice.core.patterns.tables import load
from sluice.providers import lazy

NAME_CHARS = 200  # Of a command's words, where they are matched against the deny patterns.
RULE_WORDS = 32  # Of a command that is not understood, where it is matched against a rule.
_STREAMS = frozenset(("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"))
_LOOSE_WORD = lazy.regex(r"[^\s;&|<>(){}`]+")
# A shell's arguments, each ended by a NUL: options alone, or then `-s`, its own input, or a `-c` for `xargs`.
_WITHOUT_SCRIPT = lazy.regex(
    r"(?s)(?:[-+][a-zA-Z]*[oO]\0[^\0]*\0|[-+][^\0cs-]*\0|--(?!version|help)[^\0]*\0)*+(?:(?:-\w*s\w*|/dev/stdin)\0.*|-c\0)?"
)

Found = tuple[Part, list[Access]]


def analyse(command: str, call: Part, workspace: str, more: MoreWords) -> list[Found]:
    """Each part starts as a copy of `call`."""
    try:
        parsed = steps(command, workspace)
        found = [
            _command(step, call, workspace, more) if isinstance(step, Command) else _redirect(step, call, more)
            for step in parsed
            if isinstance(step, Command) or any(word.text not in _STREAMS for word in step.targets)
        ]
    except Unclear as problem:
        return [_unclear(command, f"it has {problem}", call, workspace, more)]
    if any(isinstance(step, Command) and _runs_its_input(step) for step in parsed):
        found.append(_unclear(command, "a shell runs its input", call, workspace, more))
    no_command: Found = call._replace(kind="redirect"), []  # Such as a line with only a comment.
    return _with_activations(found) or [no_command]


def _runs_its_input(step: Command) -> bool:
    """Any other word of the line may then be a command. Its own here-document is read as one already."""
    words = [word.text for word in step.words]
    if step.given or words[:2] in (["command", "-v"], ["command", "-V"]):
        return False
    shells = (command[1:] for command in wrappers.commands_run(words) if command[0] in names("shells"))
    return any(_WITHOUT_SCRIPT.fullmatch("".join(f"{word}\0" for word in rest)) for rest in shells)


def _with_activations(found: list[Found]) -> list[Found]:
    """A rule that covers `pytest` also covers the `source .venv/bin/activate` just before it."""
    for index, ((part, reached), (following, _)) in enumerate(itertools.pairwise(found)):
        if wrappers.activates_environment(part.words) and wrappers.runs_python(following.plain_words):
            found[index] = part._replace(plain_words=following.plain_words), reached
    return found


def _with_hazards(part: Part, commands: Iterable[Sequence[str]], more: MoreWords) -> Part:
    commands = list(commands)
    hazard = hazards.beyond_the_sandbox(commands, more)
    return part._replace(
        leaves_sandbox=part.leaves_sandbox or str(hazard or ""), runs_git=any(words[0] == "git" for words in commands)
    )


def _unclear(text: str, not_read_only_reason: str, call: Part, cwd: str, more: MoreWords) -> Found:
    """Its words still count for the rules that restrict, and as paths."""
    words = _loose_words([text[:COMMAND_CHARS]])
    if len(text) > COMMAND_CHARS:
        call = call._replace(must_ask=f"It is too long to be checked: {not_read_only_reason}.")
    part = call._replace(
        kind="unclear",
        not_read_only_reason=not_read_only_reason,
        readings=_suffixes(words),
        must_ask=_must_ask(call, words),
    )
    return _with_hazards(part, wrappers.commands_in(text[:COMMAND_CHARS]), more), list(_mentions(words, cwd))


def _redirect(step: Redirect, call: Part, more: MoreWords) -> Found:
    texts = [word.text for word in step.targets]
    operator = ">" if step.writes else "<"
    if not all(word.known for word in step.targets):
        return _unclear(" ".join(texts), f"the value of {texts[0]} is not known", call, step.cwd, more)
    if any(text.startswith(("/dev/tcp/", "/dev/udp/")) for text in texts):
        part, mentions = _unclear(texts[0], f"{texts[0]} is a network connection", call, step.cwd, more)
        denial = str(Denial("egress", texts[0]))
        return part._replace(denial=denial, leaves_sandbox=denial), mentions
    part = call._replace(kind="redirect", subject=f"{operator} {texts[0]}", readings=((operator, texts[0]),))
    if step.writes:
        part = part._replace(not_read_only_reason=f"it writes to {texts[0]}", denial=str(Denial("state-changing", ">")))
    return part, [Access(os.path.join(step.cwd, text), "write" if step.writes else "read") for text in texts]


def _command(step: Command, call: Part, workspace: str, more: MoreWords) -> Found:
    spelled, texts = tuple(word.text for word in step.spelled), tuple(word.text for word in step.words)
    prefix, reading = _read(step, workspace)
    part = call._replace(
        kind="command",
        subject=" ".join(spelled),
        not_read_only_reason=reading.not_read_only_reason,
        words=spelled,
        unknown_words=tuple(word.text for word in step.spelled if not word.known),
        readings=tuple(dict.fromkeys([texts, spelled])),
        program=reading.name,
        history=reading.history,
    )
    if prefix:
        readings = *part.readings, texts[prefix:], *_suffixes(texts)[:prefix]
        part = part._replace(plain_words=spelled[prefix:], readings=readings)
    if not reading.not_read_only_reason:
        accesses = [access for access in reading.accesses if access.path not in _STREAMS]
        denial = match_added(" ".join(reading.name), more)
        part = part._replace(denial=str(denial or ""), leaves_sandbox=part.leaves_sandbox or str(denial or ""))
        return part._replace(needs_sandbox=reading.needs_sandbox, runs_git=part.is_git), accesses
    return _doubtful(step, part, reading, more)


def _read(step: Command, workspace: str) -> tuple[int, programs.Reading]:
    """A read-only command stays so behind `timeout 5` and the like. The number is that of those words."""
    if step.assigns:
        return 0, programs.Reading(not_read_only_reason="it sets a variable")
    prefix = wrappers.neutral_prefix([word.text for word in step.words])
    is_literal = step.words[:prefix] == step.spelled[:prefix] and len(step.spelled) > prefix
    # After `time` these are still bash's own syntax, which the parser has not followed there.
    if prefix and is_literal and step.words[prefix].text not in ("cd", "[["):
        reading = programs.read(step._replace(words=step.words[prefix:]), workspace)
        if not reading.not_read_only_reason:
            return prefix, reading
    return 0, programs.read(step, workspace)


def _doubtful(step: Command, part: Part, reading: programs.Reading, more: MoreWords) -> Found:
    """A command that is not known to be read-only. If it wraps another, that one's words count too."""
    texts = [word.text for word in step.words]
    program = next((text for text in texts if not wrappers.ASSIGNMENT.match(text)), "")
    wraps = os.path.basename(program) in names("wrappers") or step.assigns or not step.words[0].known
    wrapped = _loose_words([*texts, step.given]) if wraps else []
    words = [*texts, *wrapped]
    discard = discard_in(words, step.cwd) if wraps or os.path.basename(program) == "git" else None
    denial = Denial("destructive", discard.word) if discard else _category(program, texts, reading, more)
    plain = wrappers.without_harmless_prefix(part.words)
    grave = dict(hazards.grave_words(plain, step.given, step.cwd))
    if not denial or denial.category in ("state-changing", "process spawning"):
        denial = next(iter(grave.values()), denial)
    part = _with_hazards(part, wrappers.commands_run(texts, step.given), more)._replace(
        denial=str(denial or ""),
        plain_words=plain,
        has_document=bool(step.given),
        grave_words=tuple(grave),
        discard=discard,
        readings=(*part.readings, *_suffixes(wrapped)),
        must_ask=_must_ask(part, words if wraps else words[:1]),
    )
    mentions = list(_mentions(words, step.cwd))
    if wrappers.activates_environment(texts) or plain[:2] in (("git", "add"), ("git", "commit")):
        mentions = [access._replace(reach="used") for access in mentions]
    return part, mentions


def _category(program: str, texts: Sequence[str], reading: programs.Reading, more: MoreWords) -> Denial | None:
    """Only for the card: the command asks in any case."""
    name = os.path.basename(program)
    listed = (category for category, text in load("programs")["categories"].items() if name in text.split())
    if category := next(listed, ""):
        return Denial(category, name)
    if reading.name:
        return match_name(reading.argument[:NAME_CHARS], more)
    if name in names("wrappers") and name not in names("with_subcommands") and len(texts) > 1:
        return Denial("process spawning", name)
    return match_name(
        " ".join(texts[:2])[:NAME_CHARS] if name in names("with_subcommands") else name[:NAME_CHARS], more
    )


def _must_ask(call: Part, programs_started: Sequence[str]) -> str:
    starts_sluice = any(os.path.basename(word) == "sluice" for word in programs_started)
    return call.must_ask or ("It starts Sluice, which can change its own rules and scopes." if starts_sluice else "")


def _loose_words(texts: Iterable[str]) -> list[str]:
    """The words of text that may be a command line, without regard to its syntax."""
    return _LOOSE_WORD.findall(re.sub(r"""['"\\]""", "", " ".join(texts).replace("${HOME}", "~")))


def _suffixes(words: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """A command may start at any of them."""
    return tuple(tuple(words[start : start + RULE_WORDS]) for start in range(len(words)))


def _mentions(words: Iterable[str], cwd: str) -> Iterator[Access]:
    """The arguments that may be paths, also in `--file=PATH`, `-fPATH`, `@PATH` and `HOST:PATH`."""
    for word in dict.fromkeys(words):
        if len(word) > GUESSED_PATH_CHARS or "\n" in word or "\0" in word or "://" in word.replace("file://", ""):
            continue
        readings = [*re.split("[=@:,]", word), word[2:] if word.startswith("-") else word, word]
        for text in dict.fromkeys(readings):
            if not text or text in _STREAMS:
                continue
            path = os.path.join(cwd, os.path.expanduser(with_tilde(text)))
            if (re.search("[./_]", text) and " " not in text) or os.path.lexists(path):
                yield Access(path, "mention")
