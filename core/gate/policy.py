"""The decision table, as one pure function. For each part of a call, the first line that applies wins."""

import glob
import os
from collections.abc import Sequence
from enum import Enum
from typing import Literal, NamedTuple

from sluice.core.gate.matching import binds, covering
from sluice.core.gate.parts import GUESSED, Part, ResolvedAccess
from sluice.core.gate.path_inspector import TOO_LARGE
from sluice.core.gate.path_rules import PathRule
from sluice.core.gate.rules import Rule, Rules
from sluice.core.patterns.paths import real, within
from sluice.core.text import one_line

MAX_REASONS = 3  # On one card.
REASON_CHARS = 160
SUBJECT_CHARS = 40
_HELD = "Held by policy:"


class Line(Enum):
    """Numbered as in docs/policy.md."""

    REFUSED = 1
    PROTECTED = 2
    INTERNAL = 3
    ALLOWED = 4
    AUTOMATIC = 5
    WORK = 6
    OTHER = 7


# A call that needs both a rule and auto-accept is put down to the rule.
_STRICTEST_FIRST = Line.REFUSED, Line.PROTECTED, Line.OTHER, Line.ALLOWED, Line.WORK, Line.AUTOMATIC, Line.INTERNAL


class Mode(NamedTuple):
    """All that the decision depends on, but for the call."""

    workspace: str
    rules: Rules = Rules()
    ask_paths: Sequence[PathRule] = ()
    block_paths: Sequence[PathRule] = ()
    auto_accept: bool = False
    plan: bool = False
    confinement: Literal["none", "read_only", "workspace"] = "none"
    is_archivist: bool = False
    has_sandbox: bool = False
    trusts_git: bool = False
    work: bool = False
    sandbox_problem: str = ""  # Why work mode has no sandbox.
    snapshot_problem: str = ""
    has_repository: bool = False  # Its `.git` is at the top of the workspace.
    is_linked_worktree: bool = False  # Or a submodule. The sandbox shows its repository, read-only.

    def allowing(self, rules: Sequence[Rule]) -> "Mode":
        return self._replace(rules=self.rules._replace(allow=(*self.rules.allow, *rules)))


class Verdict(NamedTuple):
    line: Line
    reason: str
    sandboxed: bool = False  # If it runs unasked.
    uncovered: tuple[Part, ...] = ()  # The parts that ask for want of a rule.

    @property
    def decision(self) -> Literal["run", "ask", "refuse"]:
        if self.line is Line.REFUSED:
            return "refuse"
        return "ask" if self.line in (Line.PROTECTED, Line.OTHER) else "run"

    @property
    def by(self) -> str:
        return {Line.ALLOWED: "rule", Line.AUTOMATIC: "auto-accept", Line.WORK: "work mode"}.get(self.line, "policy")


def decide(parts: Sequence[Part], mode: Mode) -> Verdict:
    """The strictest verdict on any part."""
    # A command that a rule lets change things runs outside the sandbox, and so does all that is chained to it.
    sandboxed = mode.has_sandbox and (mode.confinement != "none" or all(part.is_harmless for part in parts))
    needs_work_mode = mode.work and not all(part.is_harmless for part in parts)
    beyond = _beyond_work_mode(parts, mode) if needs_work_mode else ""
    works = needs_work_mode and not beyond
    by_line: dict[Line, list[tuple[Part, str]]] = {}
    for part in parts:
        line, reason = _line(part, mode, (sandboxed or works) and part.is_shell, works)
        by_line.setdefault(line, []).append((part, reason))
    strictest = min(by_line, key=_STRICTEST_FIRST.index)
    uncovered = tuple(part for part, _ in by_line.get(Line.OTHER, []))
    reason = beyond if beyond and strictest is Line.OTHER else _summary(by_line[strictest])
    return Verdict(strictest, reason, sandboxed or works, uncovered)


def _line(part: Part, mode: Mode, sandboxed: bool, works: bool) -> tuple[Line, str]:
    part = part._replace(needs_sandbox="" if sandboxed else _needs_sandbox(part, mode))
    rule = covering(mode.rules.allow, part, mode.workspace)
    obstacle = _obstacle(part, mode)

    if reason := part.refusal or _blocked(part, mode) or _excluded(part, mode, sandboxed, works):
        return Line.REFUSED, reason
    if reason := part.must_ask or _protected(part, mode, sandboxed) or _held_by_rule(part, mode, sandboxed, works):
        return Line.PROTECTED, reason
    if (rule or works) and (reason := _may_break_rule(part, mode, works) or _unsaved_work(part, mode)):
        return Line.PROTECTED, reason
    if part.internal or part.is_envelope:
        return Line.INTERNAL, "It only uses Sluice's own state."
    if works and (reason := _covered_by_work_mode(part)):  # Before the rules, as they would run it unconfined.
        return Line.WORK, reason
    if rule:
        return Line.ALLOWED, f"The rule {rule} allows it."
    if mode.auto_accept and not obstacle:
        return Line.AUTOMATIC, "It is known to be read-only, and no deny pattern matches."
    return Line.OTHER, obstacle or "It only reads, but auto-accept is off."


def _summary(deciding: Sequence[tuple[Part, str]]) -> str:
    """The gravest reasons: deny patterns first, and those of harmless parts only if there are no others."""
    denied = [reason for part, reason in deciding if part.denial]
    not_harmless = [reason for part, reason in deciding if not part.is_harmless]
    first, *others = dict.fromkeys([*denied, *not_harmless] or [reason for _, reason in deciding])
    sentences = [first, *(reason.replace(_HELD, "Also", 1) for reason in others)]
    if len(sentences) > MAX_REASONS:
        sentences[MAX_REASONS:] = [f"And {len(sentences) - MAX_REASONS} more."]
    return " ".join(sentences)


# Each function below gives a reason, or nothing if it does not apply.


def _beyond_work_mode(parts: Sequence[Part], mode: Mode) -> str:
    """What keeps work mode from a call of the kinds that it covers."""
    commands = [part for part in parts if part.is_shell]
    if mode.snapshot_problem and (commands or any(part.is_edit for part in parts)):
        return mode.snapshot_problem
    if commands and mode.sandbox_problem:
        return f"Without a sandbox, work mode covers only the edit tools. {mode.sandbox_problem}"
    for part in commands:
        if part.leaves_sandbox or (part.unsaved and not part.finds_by_name):
            return f"Work mode asks about {part.leaves_sandbox or 'destruction that cannot be undone'}."
        if part.runs_git and not (mode.has_repository or (mode.is_linked_worktree and part.is_harmless)):
            return "Work mode asks about git, as the workspace has no .git folder at its top."
    return ""


def _covered_by_work_mode(part: Part) -> str:
    if part.is_shell or (part.is_edit and not part.outside):
        return "Work mode covers it, as /undo can take it back."
    return "Work mode covers it, as the agent's own calls are judged in turn." if part.delegates else ""


def _unsaved_work(part: Part, mode: Mode) -> str:
    if part.discard and (part.unsaved or mode.snapshot_problem):
        return f"It discards work that cannot all be saved first. {mode.snapshot_problem}".strip()
    return ""


def _blocked(part: Part, mode: Mode) -> str:
    searched = [touch for touch in part.below if touch.reach == "search"]
    found = _restriction(part, mode.rules.block, mode.block_paths, searched, mode)
    return f"It is blocked by the rule {found}." if found else ""


def _excluded(part: Part, mode: Mode, sandboxed: bool, works: bool) -> str:
    """By plan mode, or by what the agent may do."""
    if part.internal:
        return ""
    if mode.is_archivist:
        return "The archivist can only write to memory."
    if not part.not_read_only_reason:
        return ""
    # In plan mode, work mode's sandbox has the workspace read-only, which is enough for tests.
    only_tries = works and part.is_shell and not (part.changes_files or part.runs_git)
    if mode.plan and not only_tries:
        return f"Plan mode is on, so nothing may be changed, and {part.not_read_only_reason}."
    if mode.confinement == "read_only":
        return f"This agent is read-only, and {part.not_read_only_reason}."
    if mode.confinement == "workspace" and (cause := _may_write_outside(part, mode, sandboxed)):
        return f"This agent may only write inside the workspace, and {cause}."
    return ""


def _may_write_outside(part: Part, mode: Mode, sandboxed: bool) -> str:
    written = [touch for touch in part.touches if touch.reach == "write"]
    if outside := next((touch for touch in written if not touch.inside), None):
        return f"{_label(outside, mode)} is outside it"
    if part.is_shell:
        return "" if sandboxed else "there is no sandbox to hold a command to that"
    return "" if part.is_edit else f"{part.tool} acts elsewhere"


def _protected(part: Part, mode: Mode, sandboxed: bool) -> str:
    for touch in (*part.touches, *(touch for touch in part.below if _is_exposed(touch, sandboxed))):
        if touch.protected:
            return f"{_HELD} {touch.protected} ({_label(touch, mode)})."
    return ""


def _is_exposed(below: ResolvedAccess, sandboxed: bool) -> bool:
    """The sandbox masks the files that were found below a folder, but not git's copies of them."""
    if below.reach == "search":
        return not sandboxed or below.protected == TOO_LARGE
    return below.reach == "committed"


def _held_by_rule(part: Part, mode: Mode, sandboxed: bool, works: bool) -> str:
    """An ask rule, or a block rule on a path that the part may reach without searching it."""
    below = [touch for touch in part.below if touch.reach != "walk" or not sandboxed]
    if works and part.is_shell and not part.changes_files:  # Its sandbox hides them from whatever goes through.
        below = [touch for touch in below if touch.reach not in GUESSED]
    found = _restriction(part, mode.rules.ask, (*mode.ask_paths, *mode.block_paths), below, mode)
    return f"Held by the rule {found}." if found else ""


def _restriction(
    part: Part, rules: Sequence[Rule], on_paths: Sequence[PathRule], below: Sequence[ResolvedAccess], mode: Mode
) -> str:
    if rule := next((rule for rule in rules if binds(rule, part)), None):
        return str(rule)
    for path_rule in on_paths:
        if touch := next(filter(path_rule.binds, (*part.touches, *below)), None):
            return f"{path_rule.rule}, as it reaches {_label(touch, mode)}"
    return ""


def _may_break_rule(part: Part, mode: Mode, works: bool) -> str:
    """A command that was not understood may be just what an ask or block rule is about."""
    if part.kind != "unclear" and not (part.unknown_words and part.not_read_only_reason):
        return ""
    rules = [rule for rule in (*mode.rules.block, *mode.rules.ask) if rule.words]
    if not works:  # That sandbox enforces the rules on paths.
        rules += [each.rule for each in (*mode.block_paths, *mode.ask_paths)]
    if not rules:
        return ""
    return f"Held by the rule {rules[0]}, which cannot be checked: {one_line(part.not_read_only_reason, REASON_CHARS)}."


def _needs_sandbox(part: Part, mode: Mode) -> str:
    if not part.needs_sandbox and part.is_git and not mode.trusts_git:
        return "git runs the programs that a repository's configuration names, and this one is not trusted (/trust)"
    return part.needs_sandbox


def _obstacle(part: Part, mode: Mode) -> str:
    """What keeps auto-accept from covering the part."""
    if part.denial:
        where = f" in {one_line(part.subject, SUBJECT_CHARS)}" if part.kind == "command" else ""
        return f"{_HELD} {part.denial}{where}."
    if part.not_read_only_reason:
        return f"{_HELD} {one_line(part.not_read_only_reason, REASON_CHARS)}."
    if (outside := part.outside) and not _reads_own_skill(part):
        return f"{_HELD} {_label(outside, mode)} is outside the workspace."
    if part.needs_sandbox:
        return f"{_HELD} it would run without the sandbox, and {part.needs_sandbox}."
    return ""


def _reads_own_skill(part: Part) -> bool:
    """The files beside a skill of the user's are written for the model, as the skill is."""
    if part.tool != "read_file":
        return False
    roots = (glob.escape(os.path.expanduser(f"~/{name}/skills")) for name in (".agents", ".claude"))
    folders = [real(os.path.dirname(skill)) for root in roots for skill in glob.glob(f"{root}/*/SKILL.md")]
    return all(any(within(t.real, each) for each in folders) for t in part.touches)


def _label(touch: ResolvedAccess, mode: Mode) -> str:
    named, target = (path.removeprefix(os.path.join(mode.workspace, "")) for path in (touch.named, touch.real))
    return one_line(named if named == target else f"{named} → {target}", REASON_CHARS)
