"""The user's rules: how they are written, and where they are kept."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec import Struct

from sluice.core.config import Config
from sluice.core.errors import UsageError
from sluice.core.protocol import RuleScope
from sluice.core.settings import PolicySettings
from sluice.core.store.store import Store
from sluice.providers import lazy

SCOPES: tuple[RuleScope, ...] = get_args(RuleScope)
READ_TOOLS = "read_file", "list_dir", "glob", "grep"
WRITE_TOOLS = "write_file", "edit_file"
READS, EDITS = "reads", "edits"  # They stand for all the tools of their kind.
FILE_TOOLS = (*READ_TOOLS, *WRITE_TOOLS, READS, EDITS)
RULE_CHARS = 4096
_RULE = lazy.regex(r"([\w*.:-]+)\s*(?:\((.*)\))?", re.DOTALL)
# Its group is an operator outside quotes.
_OPERATOR = lazy.regex(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|([;&|<>\n])""")
# What other programs call these tools. A block rule under such a name would silently match nothing.
_OTHER_NAMES = {"bash": "shell", "read": READS, "edit": EDITS, "write": EDITS, "webfetch": "web_fetch"}
_COMMON_TOOLS = (*FILE_TOOLS, "shell", "web_fetch", "spawn_subagent")
_MISSPELLING_LIKENESS = 0.88  # About one letter apart.


class Rule(Struct, frozen=True):
    text: str
    tool: str
    pattern: str  # Empty for every call of the tool.
    origin: str
    words: tuple[str, ...] = ()  # Of a shell rule. A rule for a redirection has `<` or `>` and a path.

    @property
    def redirection(self) -> str:
        """`<` or `>`, if the rule is for one."""
        return self.words[0] if self.words[:1] in (("<",), (">",)) else ""

    @property
    def path(self) -> str:
        """Its pattern, taken as one for paths."""
        return self.words[1] if self.redirection else self.pattern

    def __str__(self) -> str:
        return f"{self.text} ({self.origin})"


class Rules(NamedTuple):
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    block: tuple[Rule, ...] = ()


@lru_cache(1024)
def parse_rule(text: str, origin: str) -> Rule:
    """Raises `UsageError`."""
    text = text.strip()

    def wrong(problem: str) -> UsageError:
        return UsageError(f"{origin}: {text[:200]!r} is not a rule. {problem}")

    if len(text) > RULE_CHARS:
        raise wrong(f"It has more than {RULE_CHARS:,} characters.")
    if not (found := _RULE.fullmatch(text)):
        raise wrong("Write TOOL or TOOL(PATTERN), such as shell(pytest *).")
    tool, pattern = found[1].lower(), (found[2] or "").strip()
    if found[2] is not None and not pattern:
        raise wrong(f"Its pattern is empty. For every call, write {tool}.")
    if meant := _misspelling_of(tool):
        raise wrong(f"There is no tool named {found[1]}. Did you mean {meant}?")
    if tool in (READS, EDITS):
        pattern = pattern or "**"
    if tool != "shell" or not pattern:
        return Rule(text, tool, pattern, origin)
    if pattern[0] in "<>":
        return Rule(text, tool, pattern, origin, (pattern[0], pattern.lstrip("<>").strip()))
    if any(_OPERATOR.findall(pattern)):
        raise wrong("A rule matches one command. Give each its own, and a redirection one such as shell(> out.txt).")
    try:
        return Rule(text, tool, pattern, origin, tuple(shlex.split(pattern)))
    except ValueError as error:
        raise wrong(f"{error}.") from error


def _misspelling_of(tool: str) -> str:
    if tool in _COMMON_TOOLS or "__" in tool or "*" in tool:
        return ""
    import difflib

    close = difflib.get_close_matches(tool, _COMMON_TOOLS, n=1, cutoff=_MISSPELLING_LIKENESS)
    return _OTHER_NAMES.get(tool) or next(iter(close), "")


def parse_rules(texts: Iterable[str], origin: str) -> tuple[Rule, ...]:
    return tuple(parse_rule(text, origin) for text in texts)


def check_rules(policy: PolicySettings, allow: Sequence[str], source: Path | str) -> None:
    """Raises `UsageError` for the first rule or deny pattern that is broken."""
    parse_rules(allow, "--allow")
    for kind in Rules._fields:
        parse_rules(getattr(policy, kind), f"{source}: policy.{kind}")
    for category, added in policy.deny_words.items():
        if not all(re.search(r"[^\W_]", word) for word in added):
            raise UsageError(f"{source}: policy.deny_words.{category}: Each entry must have a word in it.")


class Rulebook(Struct):
    """All the rules that hold in one conversation."""

    config: Config
    flags: Callable[[], Sequence[str]]  # From `--allow`.
    store: Store
    workspace: Path
    conversation_id: str
    on_change: Callable[[], None]
    _own: list[str] | None = None  # The conversation's. Unlike the workspace's, nobody else can change them.

    def _owner(self, scope: RuleScope) -> str | Path:
        return self.conversation_id if scope == "conversation" else self.workspace

    def saved(self, scope: RuleScope) -> list[str]:
        """The allow rules that were made on cards."""
        if scope == "conversation" and self._own is not None:
            return [*self._own]
        texts = self.store.fact(self._owner(scope), "rules", list[str]) or []
        if scope == "conversation":
            self._own = [*texts]
        return texts

    def save(self, scope: RuleScope, texts: Iterable[str]) -> None:
        """Replace the saved rules."""
        self.store.set_fact(self._owner(scope), "rules", list(dict.fromkeys(texts)))
        self._own = None
        self.on_change()

    def add(self, scope: RuleScope, texts: Sequence[str]) -> None:
        """Raises `UsageError` if one is not a rule, and then none is saved."""
        parse_rules(texts, "Not saved")
        self.save(scope, [*self.saved(scope), *texts])

    def in_force(self) -> Rules:
        policy = self.config.settings.policy
        allow, ask, block = (parse_rules(getattr(policy, kind), "config.toml") for kind in Rules._fields)
        allow += parse_rules(self.flags(), "--allow")
        for scope in SCOPES:
            allow += parse_rules(self.saved(scope), f"this {scope}")
        return Rules(allow, ask, block)
