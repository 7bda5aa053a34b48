"""What a tool is. It describes a call before it runs one, and only the gate runs it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from sluice.core.entries import ToolKind
from sluice.core.process.jobs import Jobs
from sluice.core.protocol import Card, Choice
from sluice.core.store.log import Log
from sluice.core.tools.buffers import Buffers
from sluice.core.tools.seen_files import SeenFiles
from sluice.providers.messages import Image, Json, ToolSpec

Args = TypeVar("Args")


class Effects(Struct, frozen=True):
    """What a call would do: all that the policy judges."""

    tool: str  # The name that rules match.
    subject: str = ""  # What it acts on, for one line of the screen.
    read_only: bool = False  # As the tool declares it. For a command, the policy finds out.
    internal: bool = False  # It only consults Sluice's own state.
    reads: tuple[Path, ...] = ()  # Absolute, with `~` expanded. The policy resolves links.
    writes: tuple[Path, ...] = ()
    command: str = ""
    url: str = ""
    action: str = ""  # A connection's own name for the tool, without the server's.
    arguments: Json | None = None  # A connection tool's arguments, in which the policy looks for paths, URLs and verbs.
    refusal: str = ""  # Why it cannot run at all, such as a scope that is off.
    must_ask: str = ""  # Why no rule covers it, such as local-only history going to a remote provider.
    waived_by: str = ""  # The flag that takes `must_ask` away, if there is one.
    outside: bool = False  # The model asks to run the command outside work mode's sandbox.
    delegates: bool = False  # It starts a sub-agent, whose own calls are judged one by one.
    inner: tuple["Effects", ...] = ()  # Actions within the call. The strictest verdict decides.


class Output(Struct, frozen=True):
    """What a call returns."""

    text: str
    summary: str = ""
    is_error: bool = False
    diff: str = ""
    images: tuple[Image, ...] = ()
    child: str = ""  # The log of the sub-agent that did the work.
    topic: str = ""  # Compaction keeps the latest result on each topic.
    protected: bool = False  # It repeats a protected file, which the call does not name.


class Caller(Struct, frozen=True):
    """The agent that makes a call."""

    name: str  # Empty for the main agent.
    model: str
    is_local: bool  # Its model is.
    stays_local: bool  # So are the models of all the agents that it answers to.
    is_archivist: bool = False


class ToolContext(Struct):
    """What a tool is given for one call. A tool that needs more gets it when it is constructed."""

    workspace: Path
    call_id: str
    caller: Caller
    log: Log  # The calling agent's.
    conversation_log: Log  # The main agent's. It holds the state.
    files: SeenFiles
    result_budget: int  # The most UTF-8 bytes of a result that the model is shown.
    progress: Callable[[str], None]  # Shows output while the call runs.
    ask: Callable[[Card], Awaitable[Choice | None]] | None  # None where there is nobody to ask.
    environment: Callable[[], Mapping[str, str]]  # For commands.
    jobs: Jobs  # The conversation's.
    buffers: Buffers
    line_numbers: bool = False  # Files are shown with them. They cost tokens, and small models copy them.
    reply_seq: int = 0  # The reply that made the call. The model has read nothing that came later.

    on_shown: Callable[[bool], None] = lambda _: None  # A tool may set it, to learn whether its result was left uncut.

    # The gate fills in the rest.
    previewed: str | None = None  # What the call was judged or shown with: a file's digest, or an agent's model.
    approved: bool = False  # The user allowed it once, on a card.
    is_hidden: Callable[[Path], bool] = lambda _: False  # Files whose contents a search must leave out.
    is_protected: Callable[[str], bool] = lambda _: False  # Those of them whose names may be told.
    is_restricted: Callable[[Effects], bool] = lambda _: False  # Whether an ask or block rule singles them out.
    confine: Callable[[Sequence[str]], Sequence[str]] = lambda argv: argv  # Puts a command in the sandbox, if due.

    def __post_init__(self) -> None:
        self.reply_seq = self.log.last_seq


class Tool(ABC, Generic[Args]):
    """Something that a model can call. Each method may raise `ToolError`."""

    spec: ToolSpec
    connection = ""  # The server that it comes from.
    action = ""  # That server's own name for it.
    aliases: tuple[str, ...] = ()  # What other agents call it.
    lock = ""  # If its scope is off: all that the model is told of it.
    defaults: Json = {}  # The user's values for arguments that a call leaves out.

    # Its traits. No other module knows a tool by its name.
    kind: ToolKind = "other"
    concurrent = False  # It may run beside other calls of the same reply.
    writes = False  # Its purpose is to change things, so a read-only agent does not get it.
    delegates = False  # It starts a sub-agent.
    is_bridge = False  # It leads to the tools that are not advertised.
    is_plumbing = False  # It reaches nothing that an agent lacks, so a definition need not list it.
    indexed = True  # Search finds its results. Not so if they repeat other stored text.
    recalls = False  # Its results may hold local-only memory.
    keeps_placeholders = False  # What it is given only comes back to models, so it has no use for a secret's value.
    advertised_from: int | None = None  # The smallest window in which it keeps its schema when others are deferred.

    @property
    def is_announced(self) -> bool:
        """Whether the system prompt tells the model to call it, so that even the briefest profile must show it."""
        return False

    @property
    def accepts(self) -> Json:
        """The schema that a call is repaired against. It may hold more than is advertised."""
        return self.spec.schema

    def with_defaults(self, arguments: Json) -> Json:
        return arguments | {key: value for key, value in self.defaults.items() if arguments.get(key) is None}

    @abstractmethod
    def validate(self, arguments: Json) -> Args:
        """Raises `InvalidArguments`."""

    async def corrections(self, args: Args, ctx: ToolContext) -> Json:
        """Arguments to use instead, as the workspace shows that they were meant. It reads no file's contents."""
        return {}

    @abstractmethod
    def effects(self, args: Args, ctx: ToolContext) -> Effects:
        """Changes nothing and reads no file's contents."""

    def preview(self, args: Args, ctx: ToolContext) -> str:
        """A unified diff for the card. Called only for a card, and in a thread, so it may not use the store."""
        return ""

    @abstractmethod
    async def run(self, args: Args, ctx: ToolContext) -> Output: ...
