"""The settings, and the parts that are made from them on first use. None of these knows of conversations."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sluice.core.config import Config
from sluice.core.crash import explain
from sluice.core.engine.announcer import Announcer
from sluice.core.errors import UsageError
from sluice.core.gate.rules import check_rules
from sluice.core.home import Home
from sluice.core.instructions.sources import Sources
from sluice.core.protocol import Capabilities
from sluice.core.settings import Settings
from sluice.core.store.store import Store
from sluice.providers.errors import ProviderError
from sluice.providers.secrets import guard
from sluice.providers.services import key_variables

if TYPE_CHECKING:
    from sluice.core.gate.known_secrets import KnownSecrets
    from sluice.core.gate.redaction import Redactor
    from sluice.core.gate.trust import Trust
    from sluice.core.instructions.roster import Roster
    from sluice.core.memory.file import Memory
    from sluice.core.process.hooks import Hooks
    from sluice.core.snapshots.store import Snapshots
    from sluice.core.tools.buffers import Buffers
    from sluice.providers.registry import Providers


class Resources:
    """The base of `Runtime`. The slow imports wait until something needs them."""

    def __init__(
        self, workspace: Path, home: Home, capabilities: Capabilities, allow: tuple[str, ...], *, lenient: bool
    ) -> None:
        if not workspace.is_dir():
            raise UsageError(f"The workspace {workspace} is not a folder.")
        self.workspace = workspace
        self.home = home
        self.capabilities = capabilities
        self.allow = allow
        self.announcer = Announcer(self.report, headless=not capabilities.has_commands)
        self.config = Config(home.settings_file, self._apply, self.announcer.say)
        self.trusted_files: str | None = None  # Their digest, as it was last put in force.
        self.settings_problem = ""  # Only if `lenient`.
        try:
            self.config.reload()
        except UsageError as error:
            if not lenient:
                raise
            self.settings_problem = str(error)
            self._apply(self.settings)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def _apply(self, settings: Settings) -> None:
        check_rules(settings.policy, self.allow, self.home.settings_file)
        self.key_variables = key_variables(settings.providers)
        for variable in self.key_variables:
            guard(os.environ.get(variable, "").strip())
        if "providers" in vars(self):
            self.providers.configure(settings.providers, settings.models)

    @cached_property
    def store(self) -> Store:
        store = Store(self.home.data)
        store.writer.on_problem = lambda text: self.announcer.say(text, assertive=True)
        return store

    @cached_property
    def providers(self) -> Providers:
        from sluice.providers.registry import Providers

        providers = Providers(self.settings.providers, self.home.cache, self.settings.models)
        providers.restarts_replies = self.capabilities.can_retract
        return providers

    @cached_property
    def snapshots(self) -> Snapshots:
        from sluice.core.engine.work import snapshots_of

        return snapshots_of(self.workspace, self.home, self.config)

    @cached_property
    def buffers(self) -> Buffers:
        from sluice.core.tools.buffers import Buffers

        return Buffers()

    @cached_property
    def known_secrets(self) -> KnownSecrets:
        from sluice.core.gate.known_secrets import KnownSecrets

        return KnownSecrets(self.store.secrets, self.workspace, self.config)

    @cached_property
    def redactor(self) -> Redactor:
        from sluice.core.gate.redaction import Redactor

        self.known_secrets.learn_once()
        return Redactor(self.store.secrets, self.known_secrets)

    @cached_property
    def trust(self) -> Trust:
        from sluice.core.gate.trust import Trust
        from sluice.core.instructions.skills import project_skill_files

        return Trust(self.workspace, self.store, lambda: project_skill_files(self.sources))

    @property
    def was_asked_for_trust(self) -> bool:
        """Most workspaces never are, and this loads nothing."""
        return self.store.fact(self.workspace, "trust", dict) is not None

    @cached_property
    def roster(self) -> Roster:
        from sluice.core.instructions.roster import Roster

        return Roster(self.workspace, self.home, self.config, lambda: self.trust.granted, self.announcer.say)

    @cached_property
    def memory(self) -> Memory:
        return self.memory_of(self.workspace)

    def memory_of(self, workspace: Path) -> Memory:
        from sluice.core.memory.file import Memory

        return Memory(self.home.of_workspace(workspace) / "MEMORY.md", workspace, self.store, self.is_local)

    @cached_property
    def hooks(self) -> Hooks:
        from sluice.core.process.hooks import Hooks

        return Hooks(
            self.workspace,
            lambda: self.settings.hooks,
            lambda: self.trust.granted,
            self.environment,
            self.announcer.say,
        )

    @property
    def sources(self) -> Sources:
        return Sources(self.workspace, self.home.config, self.settings.policy.credentials, lambda: self.trust.granted)

    def environment(self) -> dict[str, str]:
        """For commands."""
        from sluice.core.process.shell import command_environment

        return command_environment(self.workspace, self.key_variables)

    def is_local(self, ref: str) -> bool:
        """Whether a model runs on the user's own machines. One that is unknown counts too: nothing can go to it."""
        try:
            return self.providers.model(ref).local
        except ProviderError:
            return True

    def report(self, error: BaseException) -> None:
        """Announce an error that nobody else can handle."""
        self.announcer.say(explain(error, self.home), assertive=True)
