"""Putting an agent together. Here each part is handed what it uses, so that no part needs the whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sluice.core.context.egress import Egress
from sluice.core.context.lookahead import Lookahead
from sluice.core.context.manager import ContextManager, Observers
from sluice.core.context.prompt import DATE, Prompt, Section, fitted, plan_reminder
from sluice.core.context.sizing import Sizing
from sluice.core.context.warnings import Warnings
from sluice.core.context.workspace_map import WorkspaceMap
from sluice.core.crash import explain
from sluice.core.engine.agent import Agent
from sluice.core.engine.guidance import Guidance, connection_notes
from sluice.core.engine.job_notes import job_notes, last_word_on_jobs
from sluice.core.engine.schema_check import SchemaCheck
from sluice.core.entries import FilesChanged, Logged, Reply, Rewind, User
from sluice.core.errors import UsageError
from sluice.core.instructions.main_agent import main_definition
from sluice.core.instructions.role import Role
from sluice.core.instructions.skill_search import SkillSearch
from sluice.core.memory.file import SAVED
from sluice.core.patterns.paths import real
from sluice.core.protocol import Emit, Event, StateChanged, TurnStarted
from sluice.core.store.log import Log
from sluice.core.tools.builtin.attached import AttachedFiles
from sluice.core.tools.profiles import FULL, Profile
from sluice.core.tools.seen_files import SeenFiles
from sluice.core.tools.tool import Caller
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.messages import Waiting
from sluice.providers.model import Model

if TYPE_CHECKING:
    from sluice.core.engine.conversation import Conversation
    from sluice.core.engine.runtime import Runtime
    from sluice.core.gate.gate import Gate

MEMORY_SHARE = 1 / 16  # Of the window.
WITHHELD = "[More is saved. memory_read asks the user for it.]"


def unknown_tools(runtime: Runtime) -> Iterator[str]:
    """A warning for each name in an agent's definition that is no tool's."""
    unlisted = [each.prefix for each in runtime.connections.by_name.values() if not each.known]
    return runtime.roster.unknown_tools(runtime.catalog.names, unlisted)


def build_main_agent(chat: Conversation) -> Agent:
    roster = chat.runtime.roster
    agent = build_agent(chat, None, Role(main_definition(chat.state, roster.definitions)), chat.log, chat.emit)
    attached = AttachedFiles(agent.files, agent.buffers, agent.workspace, lambda text: chat.log.secrets.hide(text))

    basis = chat.state.persona, chat.runtime.trusted_files

    warned: set[str] = set()

    def follow(changed: FilesChanged) -> None:
        """Tells the agent whose command it was. The changes of sub-agents are in the conversation's log too."""
        for each in [each for each in chat.runtime.agents.values() if each.main is agent]:
            if any((call.id, call.name) == (changed.call_id, "shell") for call in each.context.view.calls):
                each.files.follow(each.workspace, changed.changes, each.log.last_seq)

    def on_event(event: Event) -> None:
        nonlocal basis
        if isinstance(event, TurnStarted):
            roster.reload()
            if any(each.disallowed_tools for each in map(roster.definitions.__getitem__, roster.sources)):
                for warning in set(unknown_tools(chat.runtime)) - warned:
                    warned.add(warning)
                    chat.notify(warning, assertive=True)
        if isinstance(event, TurnStarted | StateChanged):
            now = chat.state.persona, chat.runtime.trusted_files
            if isinstance(event, TurnStarted) or now != basis:
                agent.role.definition, basis = main_definition(chat.state, roster.definitions), now
        elif isinstance(event, Logged) and isinstance(event.entry, User):
            attached.add(event.entry.attachments, event.seq)
            agent.guidance.touch(real(agent.workspace / each.name) for each in event.entry.attachments)
        elif isinstance(event, Logged) and isinstance(event.entry, Rewind):
            attached.forget_from(event.entry.to)
        elif isinstance(event, Logged) and isinstance(event.entry, Reply):
            attached.sent(agent.context.view.cut_requests)
        elif isinstance(event, Logged) and isinstance(event.entry, FilesChanged):
            follow(event.entry)

    chat.subscribe(on_event)
    return agent


def build_agent(chat: Conversation, parent: Agent | None, role: Role, log: Log, emit: Emit) -> Agent:
    runtime = chat.runtime
    runtime.known_secrets.learn_once()  # Before anything is put in a prompt or a log.
    warnings = Warnings(chat.notify if role.is_main else lambda _: None)  # A sub-agent's troubles are not announced.

    def model() -> Model:
        return runtime.providers.model(log.state.model)

    async def tools_ready() -> None:
        await runtime.connections.ready(lambda names: emit(Waiting(f"Connecting to {', '.join(names)}")))

    def of_connections() -> dict[str, str]:
        """The instructions of the servers that this agent may use."""
        servers = (each for each in runtime.connections.by_name.values() if each.extras.instructions)
        return {each.name: each.extras.instructions for each in servers if not all(map(role.excludes, each.tools))}

    def profile() -> Profile:
        """Other agents have prompts and tools of their own."""
        return sizing.profile if role.origin.is_main else FULL

    def instructions() -> str:
        definition = role.origin.definition
        if runtime.roster.has_shipped_prompt(definition):
            return profile().instructions or definition.system_prompt
        return log.secrets.hide_in_prompt(definition.system_prompt)

    def map_text(tokens: int) -> str:
        """A remote model is told the names of files only in a mode in which it could list them unasked."""
        return workspace_map.text(tokens) if model().local or chat.state.auto_accept else ""

    def hidden_paths() -> Callable[[Path], bool]:
        from sluice.core.gate.judge import Judge

        return Judge(agent.gate.inputs, for_commands=False).inspector.is_hidden

    sizing = Sizing(log, model, runtime.store, chat.id, role.name, warnings)
    toolbox = Toolbox(runtime.catalog, log, lambda: runtime.settings.tools, role.excludes, tools_ready, profile)
    workspace_map = WorkspaceMap(runtime.workspace, hidden_paths)
    lookahead = Lookahead(log, toolbox, workspace_map, lambda: sizing.window) if role.is_main else None
    schema_check = SchemaCheck(log)
    reminders = [DATE, plan_reminder(chat.state), schema_check.reminder]
    prompt = Prompt(log, toolbox, warnings, instructions, reminders, workspace_map=map_text)
    guidance = Guidance(lambda: runtime.sources, log, warnings)
    if not role.is_archivist:
        prompt.workspace, prompt.trusted_files = runtime.workspace, lambda: runtime.trusted_files or ""
        prompt.sections = _sections(chat, role, guidance, lambda: agent.caller, log, warnings)
        prompt.news = [guidance.nested, lambda told, window: connection_notes(of_connections(), told, window, log)]
    if role.origin.is_main:
        prompt.choices = chat.state
    if role.is_main:
        prompt.news = [*prompt.news, partial(job_notes, chat.jobs, last_word_on_jobs(chat.log))]
    agent: Agent = Agent(
        role=role,
        parent=parent,
        log=log,
        files=SeenFiles(runtime.store, log.id),
        toolbox=toolbox,
        context=ContextManager(
            log,
            model,
            toolbox,
            prompt,
            sizing,
            _observers(chat, role, emit),
            _egress(chat, parent, role, log, model),
            chat.id,
            lookahead,
        ),
        build_gate=partial(_gate, chat),
        workspace=runtime.workspace,
        config=runtime.config,
        capabilities=runtime.capabilities,
        model=model,
        is_local=runtime.is_local,
        emit=emit,
        notify=chat.notify,
        ask=chat.cards.ask,
        explain=partial(explain, home=runtime.home),
        environment=runtime.environment,
        jobs=chat.jobs,
        buffers=runtime.buffers,
        guidance=guidance,
        schema_check=schema_check,
        refresh_tools=runtime.connections.refresh,
        build_child=partial(build_agent, chat),
    )
    runtime.agents[log.id] = agent
    return agent


def _sections(
    chat: Conversation, role: Role, guidance: Guidance, reader: Callable[[], Caller], log: Log, warnings: Warnings
) -> list[Section]:
    runtime = chat.runtime

    def skills(window: int) -> str:
        return "" if role.excludes(runtime.catalog.tools[SkillSearch.name]) else guidance.skills(window)

    def memory(window: int) -> str:
        try:
            text = runtime.memory.read_for(reader())
        except UsageError as error:
            warnings.once(f"MEMORY.md was left out. {error}")
            return ""
        if runtime.memory.withholds_from(reader()):
            warnings.once("Memory from local-only conversations is kept from this remote model, until it asks you.")
            text = f"{text}\n{WITHHELD}".strip()
        return fitted(text, "MEMORY.md", int(window * MEMORY_SHARE), log, warnings)

    return [
        Section("Skills", skills, f"When one fits the task, first load it with {SkillSearch.name}.\n"),
        Section("Instructions", guidance.instructions),
        *([Section("Memory", memory, f"{SAVED}\n")] if role.origin.is_main else []),
    ]


def _observers(chat: Conversation, role: Role, emit: Emit) -> Observers:
    def on_size(tokens: int, window: int) -> None:
        if role.is_main:
            chat.update(context_tokens=tokens, window=window)

    return Observers(emit, chat.notify, on_size)


def _egress(chat: Conversation, parent: Agent | None, role: Role, log: Log, model: Callable[[], Model]) -> Egress:
    def on_send(model: Model) -> None:
        """A conversation is local-only until a remote model is sent it, and again once a local one adds to it."""
        if role.is_main or (role.origin.is_main and not model.local):
            chat.update(local_only=model.local)

    ask = chat.cards.ask if chat.runtime.capabilities.can_ask else None
    above = parent.context.egress if parent else None
    return Egress(log, model, above, chat.runtime.is_local, chat.runtime.send_to, ask, on_send)


def _gate(chat: Conversation, agent: Agent) -> Gate:
    """It is put together at the agent's first call, and only then imported: a reply alone needs none of it."""
    from sluice.core.gate.approval import Approver
    from sluice.core.gate.gate import Gate
    from sluice.core.gate.judge import PolicyInputs

    runtime, role = chat.runtime, agent.role
    inputs = PolicyInputs(
        runtime.workspace,
        runtime.home,
        runtime.config,
        chat.rules,
        runtime.trust,
        chat.state,
        lambda: role.confinement,
        role.is_archivist,
        runtime.snapshots,
    )
    if agent.parent:
        approver = agent.parent.gate.approver
    else:
        approver = (
            Approver(chat.cards, chat.rules, chat.notify, partial(chat.set_work, True))
            if runtime.capabilities.can_ask
            else None
        )

    async def check_trust() -> None:
        if runtime.trusted_files and runtime.hooks.workspace_has_some:  # Its guards are looked up for each call.
            chat.trust_check.expire()
        if not role.is_archivist:  # It runs between turns, when no card is expected.
            await chat.trust_check.check()

    return Gate(
        agent.log, agent.toolbox, inputs, approver, chat.work.runner, runtime.hooks, runtime.redactor, check_trust
    )
