"""A call as the policy sees it: parts that are judged one by one, with the paths that each reaches."""

import os
from typing import Literal, NamedTuple

Reach = Literal[
    "glimpse",  # Its name is seen, because a wildcard matched it.
    "list",  # Its name, size and the like are read.
    "walk",  # So are those of all that is below it.
    "read",
    "search",  # All that is below it is read.
    "repository",  # Git works in it.
    "history",  # Git shows the contents of files below it.
    "committed",  # Git shows or searches its own copy of it.
    "write",
    "mention",  # It is an argument of something that is not understood, and may be read or written.
    "used",  # The same, where the command is known not to write it.
]
GUESSED = "mention", "used"
Kind = Literal["tool", "url", "command", "redirect", "unclear"]


class Access(NamedTuple):
    path: str  # Absolute, but not resolved.
    reach: Reach
    follows_links: bool = False
    is_word: bool = False  # An argument that only looks like a path, such as `text/html`. Nothing has that name.


class ResolvedAccess(NamedTuple):
    """An access, looked up in the file system."""

    named: str
    real: str
    reach: Reach
    inside: bool  # The workspace.
    protected: str = ""  # What kind of protected path it is.
    is_word: bool = False


class History(NamedTuple):
    """Git's own copies of files, as far as a call shows or searches them."""

    folder: str
    ever: bool = True  # In any commit. Otherwise only in the index and the latest commit.
    paths: tuple[str, ...] = ()  # The files and folders that it keeps to. Empty for the whole repository.


class Discard(NamedTuple):
    """A git command that throws uncommitted work away."""

    word: str  # The argument that makes it do so. A rule covers the command only if it spells this out.
    folder: str
    removes_ignored: bool = False


class Part(NamedTuple):
    tool: str
    kind: Kind = "tool"
    subject: str = ""
    touches: tuple[ResolvedAccess, ...] = ()
    below: tuple[ResolvedAccess, ...] = ()  # What is protected or under a rule, below the folders that it goes through.
    not_read_only_reason: str = ""  # Why it is not known to be read-only.
    denial: str = ""  # The deny pattern that matches.
    internal: bool = False
    refusal: str = ""
    must_ask: str = ""
    action: str = ""  # A connection's own name for the tool.
    urls: tuple[str, ...] = ()  # The one that it fetches, or those that a connection's tool is sent to.
    has_sql: bool = False  # A connection's tool is given some.
    only_selects: bool = False  # All of it reads, and the tool is given nothing beyond the workspace.
    is_inner: bool = False
    is_envelope: bool = False  # It only carries the inner parts.
    words: tuple[str, ...] = ()  # A command, as allow rules see it.
    unknown_words: tuple[str, ...] = ()  # Those of them that no wildcard may stand for.
    plain_words: tuple[str, ...] = ()  # The same without `timeout 60` and the like, which they cover too.
    grave_words: tuple[str, ...] = ()  # Those that destroy or deploy. No wildcard stands for them, but for `shell(*)`.
    has_document: bool = False  # A here-document, which only a last wildcard stands for.
    readings: tuple[tuple[str, ...], ...] = ()  # Each command that it may run, as ask and block rules see it.
    program: tuple[str, ...] = ()  # Its name in programs.toml, if it has one.
    discard: Discard | None = None
    history: History | None = None
    needs_sandbox: str = ""  # Why it is only harmless in the sandbox.
    leaves_sandbox: str = ""  # Why work mode cannot run it there.
    unsaved: tuple[str, ...] = ()  # What it may destroy that no snapshot holds.
    runs_git: bool = False
    delegates: bool = False  # It starts a sub-agent, whose own calls are judged in turn.

    @property
    def finds_by_name(self) -> bool:
        """Such a `find` is not after whole folders, and the sandbox guards whatever it matches."""
        return self.plain_words[:1] == ("find",) and not {"-name", "-iname"}.isdisjoint(self.plain_words)

    @property
    def is_shell(self) -> bool:
        return self.kind in ("command", "redirect", "unclear")

    @property
    def is_edit(self) -> bool:
        """One of Sluice's own tools, which writes only the files that it names."""
        return self.kind == "tool" and not self.action and any(touch.reach == "write" for touch in self.touches)

    @property
    def destroys(self) -> bool:
        return self.is_shell and self.denial.startswith("destructive")

    @property
    def changes_files(self) -> bool:
        """Whether that is what the command is for, as with `mv`. A test or a build may change files too."""
        return self.destroys or (self.is_shell and self.denial.startswith("state-changing"))

    @property
    def destinations(self) -> list[str]:
        """The paths that `mv` or `cp` may put files at: its target, or their names in that folder."""
        if self.plain_words[:1] not in (("mv",), ("cp",)) or len(self.touches) < 2:
            return []
        *sources, last = self.touches
        if self.plain_words[1:2] == ("-t",):
            last, *sources = self.touches
        return [last.real, *(os.path.join(last.real, os.path.basename(each.named)) for each in sources)]

    @property
    def paths_to_allow(self) -> tuple[ResolvedAccess, ...]:
        """Those that need a rule. In a call to an address, that leaves out the words that only look like paths."""
        if not self.urls:
            return self.touches
        return tuple(touch for touch in self.touches if not (touch.is_word and touch.inside))

    @property
    def is_git(self) -> bool:
        return self.program[:1] == ("git",)

    @property
    def outside(self) -> ResolvedAccess | None:
        """The first path that it is known to reach outside the workspace."""
        return next((touch for touch in self.touches if not touch.inside and touch.reach not in GUESSED), None)

    @property
    def is_harmless(self) -> bool:
        """Known to be read-only, matching no deny pattern, and inside the workspace."""
        return not (self.not_read_only_reason or self.denial or self.outside)
