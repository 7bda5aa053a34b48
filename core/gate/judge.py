"""A call, put to the policy in the present state of an agent, its conversation and the file system."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from sluice.core.config import Config
from sluice.core.entries import State
from sluice.core.gate.examine import examine
from sluice.core.gate.losses import with_losses, with_overwritten
from sluice.core.gate.matching import binds
from sluice.core.gate.parts import Part
from sluice.core.gate.path_inspector import PathInspector
from sluice.core.gate.path_rules import path_rules
from sluice.core.gate.policy import Mode, Verdict, decide
from sluice.core.gate.rules import Rulebook
from sluice.core.gate.trust import Trust
from sluice.core.home import Home
from sluice.core.sandbox import bubblewrap as sandbox
from sluice.core.sandbox import work as work_sandbox
from sluice.core.snapshots.store import Snapshots
from sluice.core.tools.tool import Effects


class Judgement(NamedTuple):
    """A call as the policy saw it, and what the policy said."""

    parts: list[Part]
    verdict: Verdict


class PolicyInputs(NamedTuple):
    """Where one agent's `Mode` comes from. Each source is live, as the user may change it while a card waits."""

    workspace: Path
    home: Home
    config: Config
    rules: Rulebook
    trust: Trust
    state: State  # The conversation's.
    confinement: Callable[[], Literal["none", "read_only", "workspace"]]
    is_archivist: bool
    snapshots: Snapshots


class Judge:
    """The policy, with the mode and the file system as they were when it was made."""

    mode: Mode

    def __init__(self, inputs: PolicyInputs, *, for_commands: bool) -> None:
        self._inputs = inputs
        self._for_commands = for_commands
        self._has_met_git = False  # Trust takes reading the project's skills, and matters only to git.
        self.refresh()
        on_paths = *self.mode.ask_paths, *self.mode.block_paths
        self.inspector = PathInspector(inputs.workspace, inputs.home, inputs.config.settings.policy, on_paths)

    def refresh(self) -> None:
        """Take the rules and switches as they are now."""
        inputs = self._inputs
        workspace, rules = str(inputs.workspace), inputs.rules.in_force()
        git = f"{workspace}/.git"
        self.mode = Mode(
            workspace,
            rules,
            path_rules(rules.ask, workspace),
            path_rules(rules.block, workspace),
            inputs.state.auto_accept,
            inputs.state.plan,
            inputs.confinement(),
            inputs.is_archivist,
            has_sandbox=self._for_commands and sandbox.available(),
            trusts_git=self._for_commands and self._has_met_git and inputs.trust.covers_git,
            work=inputs.state.work and inputs.state.auto_accept,
            sandbox_problem=self._work_sandbox_problem(),
            snapshot_problem=inputs.snapshots.problem,
            has_repository=self._for_commands and os.path.isdir(git) and not os.path.islink(git),
            is_linked_worktree=self._for_commands and os.path.isfile(git),
        )

    def _work_sandbox_problem(self) -> str:
        """Its self-test waits until work mode is on."""
        if not self._for_commands:
            return ""
        if not sandbox.available():
            return sandbox.problem() or "There is none."
        return work_sandbox.problem() if self._inputs.state.work else ""

    def examine(self, effects: Effects) -> list[Part]:
        """It may go through the whole workspace. `refresh` before deciding on the parts."""
        parts, snapshots = examine(effects, self.inspector), self._inputs.snapshots
        self._has_met_git |= any(part.is_git for part in parts)
        if any(part.destroys for part in parts):
            tree = snapshots.survey()
            parts = [with_losses(part, snapshots.workspace, tree) if part.destroys else part for part in parts]
        return [
            with_overwritten(part, snapshots.workspace, snapshots.survey) if part.destinations else part
            for part in parts
        ]

    def is_restricted(self, effects: Effects) -> bool:
        """For what a call comes upon as it runs: whether an ask or block rule binds it by a pattern."""
        rules = [rule for rule in (*self.mode.rules.ask, *self.mode.rules.block) if rule.pattern]
        return bool(rules) and any(binds(rule, part) for part in self.examine(effects) for rule in rules)

    def judge(self, effects: Effects) -> Judgement:
        had_met_git, parts = self._has_met_git, self.examine(effects)
        if self._has_met_git and not had_met_git:
            self.refresh()
        return Judgement(parts, decide(parts, self.mode))


def runs_command(effects: Effects) -> bool:
    return bool(effects.command) or any(map(runs_command, effects.inner))
