"""The entries of a conversation's log. This is the stored format: a change here needs a migration."""

import re
import stat
import zlib
from typing import Generic, Literal, Self, TypeVar
from urllib.parse import unquote

from msgspec import Struct

from sluice.providers.messages import AssistantMessage, Image, Json, Record, Stop, ToolSpec, Usage

StopReason = Literal[Stop, "step_limit", "cost_limit", "timeout", "blocked"]
ToolKind = Literal["read", "search", "edit", "execute", "fetch", "other"]  # Frontends show each in its own way.
Outcome = Literal["ok", "failed", "denied", "not run", "unknown"]


class Tagged(Record, frozen=True, tag_field="type", tag=str.lower):
    pass


class Attachment(Record, frozen=True):
    """A file that the user named with `@`."""

    name: str
    text: str = ""
    image: Image | None = None


class User(Tagged, frozen=True):
    text: str
    attachments: tuple[Attachment, ...] = ()
    topic: str = ""  # As for a result: set if it holds a skill.
    output_schema: Json | None = None  # A JSON Schema that the turn's last reply must fit.
    typed: str = ""  # The line that the user wrote, if a command or a skill made the text from it.

    @property
    def as_typed(self) -> str:
        """What goes back into a draft. The text of a command must not pass for the user's own."""
        return self.typed or self.text


class UserShell(Tagged, frozen=True):
    """A `!command` that the user ran."""

    command: str
    output: str
    status: int | None  # None if it was stopped.
    colours: str = ""  # The last lines of `output` with their colours, if they had any.
    job: int = 0  # The job that it became, if it was sent to the background. It then has no status.


class Reply(Tagged, frozen=True):
    message: AssistantMessage
    model: str = ""
    stop: Stop = "finished"
    usage: Usage = Usage()
    seconds: float = 0  # From the first token to the last.


class Decision(Tagged, frozen=True):
    """The gate's last word on a call, stored before the call runs."""

    call_id: str
    tool: str
    subject: str
    decision: Literal["run", "deny", "refuse"]
    by: str  # "user", "rule", "auto-accept", "policy", "hook" or "unattended".
    reason: str
    arguments: Json | None = None  # Only if the user edited them.


class Result(Tagged, frozen=True):
    call_id: str
    tool: str  # The real tool, not the bridge.
    text: str  # What the model is given.
    outcome: Outcome = "ok"
    subject: str = ""  # What the call acted on.
    summary: str = ""  # The outcome in a few words: "42 lines".
    whole: str = ""  # The blob that holds the whole text, if `text` was cut.
    diff: str = ""
    images: tuple[Image, ...] = ()
    protected: bool = False  # From a protected file, so never indexed.
    child: str = ""  # The log of the sub-agent that did the work.
    indexed: bool = True  # False if it repeats other stored text, which may be protected or local-only.
    recalled: bool = False  # It may hold local-only memory, so only the model that asked for it is shown it.
    kind: ToolKind = "other"
    colours: str = ""  # A command's last lines with their colours, if they had any.
    topic: str = ""  # Compaction keeps the latest result on each topic, such as a skill.

    @property
    def is_error(self) -> bool:
        return self.outcome != "ok"

    @property
    def shows_protected(self) -> bool:
        """Whether its text may be a protected file's, which only the provider that asked for it is shown."""
        return self.protected and self.outcome in ("ok", "failed") and not self.diff


class Note(Tagged, frozen=True):
    """News for the model. It is appended, so that the prompt only grows."""

    text: str
    topic: str = ""


class Epoch(Tagged, frozen=True):
    """The fixed part of every request until the next epoch."""

    reason: str
    model: str
    system: str
    tools: tuple[ToolSpec, ...]
    window: int = 0
    allowance: int = 0  # The most tokens that one message may take.
    persona: str = ""  # The `State.persona` that it was made for.
    profile: str = "full"
    local: bool | None = None  # Whether the model ran on the user's own machines. Sluice 0.1 did not say.
    workspace: str = ""  # Nor this.
    trusted_files: str = ""  # A digest of the workspace's own agents and skills, if they were in force.


class Disclosed(Tagged, frozen=True):
    """A change in what the model knows of its tools. It is an entry so that a rewind takes it back."""

    shown: tuple[str, ...] = ()  # Tools whose schemas were put into a result.
    promoted: tuple[str, ...] = ()  # Tools that the next epoch may advertise.
    connected: dict[str, bool] | None = None  # Every connection's tool as the model was told: whether it is callable.


class Task(Record, frozen=True):
    text: str
    status: Literal["pending", "active", "done"]


class TaskList(Tagged, frozen=True):
    """The steps that the model has set itself. The latest list replaces the others."""

    tasks: tuple[Task, ...]


class Carried(Record, frozen=True):
    """Text that stands beside a summary, word for word."""

    text: str
    topic: str = ""  # Empty for a message of the user's.
    seq: int = 0  # The entry that holds the whole.


class Compaction(Tagged, frozen=True):
    kind: Literal["microcompact", "summary", "digest", "undone"]
    tokens_before: int
    tokens_after: int
    through: int = 0  # The last entry that it covers; for "undone", the marker that is undone.
    summary: str = ""
    kept: tuple[int, ...] = ()  # Requests that it covers but that stay word for word, and the ends of stopped ones.
    carried: tuple[Carried, ...] = ()


class Checkpoint(Tagged, frozen=True):
    """A file as it was before an edit. Only Sluice 0.1 wrote these."""

    call_id: str
    path: str
    before: str  # A blob; empty if there was no file.
    after: str  # The digest of what was written.


class FileVersion(Record, frozen=True):
    """A file, folder or link at one moment."""

    mode: int  # As `stat` gives it, with its type.
    digest: str = ""  # Of the copy that snapshots hold. A folder needs none.
    stamp: int = 0  # Set if they hold no copy. It tells such versions apart.

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class FileChange(Record, frozen=True):
    """None stands for no file."""

    name: str  # The path, with `%` and bytes that are no UTF-8 percent-encoded.
    before: FileVersion | None = None
    after: FileVersion | None = None

    @classmethod
    def of(cls, path: str, before: FileVersion | None, after: FileVersion | None) -> Self:
        return cls(re.sub("[%\udc80-\udcff]", lambda found: f"%{ord(found[0]) % 256:02X}", path), before, after)

    @property
    def path(self) -> str:
        """From the top of the workspace, or absolute if it is outside."""
        return unquote(self.name, errors="surrogateescape")


class FilesChanged(Tagged, frozen=True):
    """What a call of any agent did to files, or what the user had Sluice take back."""

    workspace: str
    changes: tuple[FileChange, ...]
    call_id: str = ""
    # "job" may as well be the user's: between turns while a job ran, beside their `!command` or git, or after a kill.
    # "brought" is a call's too, but its new files may have been moved in, or be all that is left of something.
    cause: Literal["call", "job", "brought", "undo", "revert"] = "call"
    rewinds: bool = False  # The next `Rewind` belongs to it.
    redoes: int = 0  # The undo or revert that it reverses.
    began: int = 0  # Where it belongs in the log, if Sluice was killed before it could be recorded.
    head: str | None = None  # If git's state changed, the commit that HEAD was at before. Empty if there was none.


class Rewind(Tagged, frozen=True):
    """Entries from `to` up to this one are out of every view. They stay in the log and its export.

    Rewinding a `Rewind` brings its entries back.
    """

    to: int
    summary: str = ""  # What became of the files, for the user and the model.


class DiffStat(Record, frozen=True):
    """How many lines a file gained and lost."""

    path: str
    added: int
    removed: int
    old_path: str = ""  # If it was renamed.

    @property
    def label(self) -> str:
        return f"{self.old_path} → {self.path}" if self.old_path else self.path


class TurnEnd(Tagged, frozen=True):
    stop_reason: StopReason
    error: str = ""
    changes: tuple[DiffStat, ...] | None = None  # The files that the turn changed. None if that is not known.
    cost: float = 0  # In dollars, sub-agents and summaries included.


Entry = (
    User
    | UserShell
    | Reply
    | Decision
    | Result
    | Note
    | Epoch
    | Disclosed
    | Compaction
    | Checkpoint
    | FilesChanged
    | TaskList
    | Rewind
    | TurnEnd
)
E = TypeVar("E", bound=Entry, covariant=True)


class Logged(Struct, Generic[E], frozen=True):
    """An entry in its place. Also the event that tells of a new one."""

    seq: int
    at: float
    entry: E


def spoken(entry: Entry) -> str:
    """What the user or the model said in an entry, if anything."""
    return entry.text if isinstance(entry, User) else entry.message.text if isinstance(entry, Reply) else ""


class State(Struct, omit_defaults=True):
    """What is current about a conversation, beside its history."""

    title: str = ""
    model: str = ""
    auto_accept: bool = False
    work: bool = False  # Never without `auto_accept`.
    plan: bool = False
    effort: str = ""  # Outranks the model's options.
    max_cost: float = 0  # In dollars. 0 is no limit.
    system: str = ""  # In place of the main agent's own instructions.
    tools: bool = True
    agent: str = ""  # The definition that stands in for the usual main agent.
    draft: str = ""
    local_only: bool = True  # Nothing of it has gone to a remote provider.
    spent: Usage = Usage()  # Sub-agents and summaries included.
    context_tokens: int = 0
    window: int = 0

    @property
    def persona(self) -> str:
        """Changes with the choices that shape the system prompt. Empty if none is made."""
        choices = self.system, self.tools, self.agent
        return "" if choices == ("", True, "") else f"{zlib.crc32(ascii(choices).encode()):08x}"

    @property
    def is_over_budget(self) -> bool:
        return 0 < self.max_cost <= (self.spent.cost or 0)
