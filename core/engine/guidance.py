"""What an agent is told of the user's set-up: instruction files, skills, and the instructions of connections."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from sluice.core.context.cutting import cut_to_tokens, fair_shares
from sluice.core.context.prompt import fitted
from sluice.core.context.tokens import estimate
from sluice.core.context.warnings import Warnings
from sluice.core.entries import Note
from sluice.core.instructions.files import InstructionFile, Instructions, nested_instructions, standing_instructions
from sluice.core.instructions.skills import find_skills
from sluice.core.instructions.sources import Sources
from sluice.core.patterns.paths import real
from sluice.core.store.log import Log
from sluice.core.text import one_line

INSTRUCTIONS_SHARE = 1 / 10  # Of the window.
CONNECTIONS_SHARE = 1 / 30
SKILLS_SHARE = 1 / 40
MAX_SKILLS_TOKENS = 2500
RECENT_NESTED = 3
NESTED_TOPIC = "instructions in "


def instruction_shares(files: Sequence[InstructionFile], window: int) -> list[int]:
    """The tokens that each file may take."""
    return fair_shares([estimate(file.text) for file in files], int(window * INSTRUCTIONS_SHARE))


def connection_notes(instructions: Mapping[str, str], told: Mapping[str, str], window: int, log: Log) -> Iterator[Note]:
    """What servers say of their own use. They are notes, as a server may connect at any time."""
    shares = fair_shares(list(map(estimate, instructions.values())), int(window * CONNECTIONS_SHARE))
    for (name, text), tokens in zip(instructions.items(), shares, strict=True):
        if (topic := f"connection {name} {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}") not in told:
            text = log.secrets.hide(text)
            shown = cut_to_tokens(text, tokens, log.put_text(text)) if estimate(text) > tokens else text
            yield Note(
                f"The connection {name} says this about using its tools. It is not from the user:\n{shown}", topic
            )


class Guidance:
    def __init__(self, sources: Callable[[], Sources], log: Log, warnings: Warnings) -> None:
        self._sources = sources
        self._log = log
        self._warnings = warnings
        self._touched: dict[str, None] = {}  # Since the last request.

    @cached_property
    def _recent(self) -> dict[str, str]:
        """By topic: the nested files of the folders that it came to last, also before a restart."""
        topics = dict.fromkeys(item.entry.topic for item in self._log.backwards(Note))
        latest = [topic for topic in topics if topic.startswith(NESTED_TOPIC)][:RECENT_NESTED]
        return {topic: real(self._sources().workspace / topic.removeprefix(NESTED_TOPIC)) for topic in reversed(latest)}

    def _fitted(self, found: Instructions, window: int) -> Iterator[tuple[InstructionFile, str]]:
        """Each file, with as much of its text as fits. The user is told of what does not."""
        for path, reason, is_problem in found.left_out:
            if is_problem:
                self._warnings.once(f"{self._sources().label(path)} was left out. {reason}")
        for file, tokens in zip(found.files, instruction_shares(found.files, window), strict=True):
            yield file, fitted(file.text, file.label, tokens, self._log, self._warnings)

    def instructions(self, window: int) -> str:
        """For the system prompt."""
        fitted = self._fitted(standing_instructions(self._sources()), window)
        return "\n\n".join(f"## {file.label}\n{text}" for file, text in fitted)

    def touch(self, paths: Iterable[str]) -> None:
        """The model has come to these files or folders, whose links are resolved."""
        self._touched.update(dict.fromkeys(paths))

    def nested(self, told: Mapping[str, str], window: int) -> Iterator[Note]:
        """The instructions of the folders that it has come to lately, unless it can still see them."""
        self.touch(path for topic, path in self._recent.items() if topic not in told)  # A summary has taken them.
        self._recent = {topic: path for topic, path in self._recent.items() if topic in told}
        touched, self._touched = self._touched, {}
        for file, text in self._fitted(nested_instructions(self._sources(), touched), window) if touched else ():
            scope = f"{file.imported_for}/" if file.imported_for else "its folder"
            note = Note(f"Follow {file.label} for the files in {scope}:\n{text}", NESTED_TOPIC + file.label)
            self._recent.pop(note.topic, None)
            self._recent = dict([*self._recent.items(), (note.topic, real(file.path))][-RECENT_NESTED:])
            if told.get(note.topic) != note.text:
                yield note

    def skills(self, window: int) -> str:
        """For the system prompt: every name, and as much of each description as fits."""
        skills = find_skills(self._sources()).for_model.values()
        tokens = min(MAX_SKILLS_TOKENS, int(window * SKILLS_SHARE))
        names = cut_to_tokens(", ".join(skill.name for skill in skills), tokens)
        about = {skill.name: self._log.secrets.hide(skill.description) for skill in skills}
        for chars in 1024, 400, 200, 100, 50:
            listing = "\n".join(f"- {name}: {one_line(text, chars)}" for name, text in about.items())
            if estimate(listing) <= tokens:
                return listing
        return names
