"""/rules, /audit and /trust."""

import time
from collections.abc import Iterator

from sluice.core.commands.frontend import Frontend
from sluice.core.dialogs import Action, Menu, Report, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.trust_check import TRUST_MEANS, listing
from sluice.core.entries import Decision, Result
from sluice.core.errors import UsageError
from sluice.core.gate.approval import call_title
from sluice.core.gate.rules import SCOPES, Rule
from sluice.core.store.log import Log
from sluice.core.text import revealed

AUDIT_LINES = 1000
_ADD = Action("add", "Add an allow rule", "ctrl+n", needs_row=False)
_DECISIONS = {"run": "ran", "deny": "denied", "refuse": "refused"}


async def rules(chat: Conversation, ui: Frontend, argument: str) -> None:
    while True:
        in_force = chat.rules.in_force()
        listed = [(kind, rule) for kind in ("block", "ask", "allow") for rule in getattr(in_force, kind)]
        rows = [Row(str(n), revealed(rule.text), (kind, rule.origin)) for n, (kind, rule) in enumerate(listed)]
        intro = "Choose a rule to remove it." if rows else "There are no rules. `a` on a card makes one."
        if not (picked := await ui.choose(Menu("Approval rules", rows, intro, [_ADD]))):
            return
        if picked.action == _ADD.id or not picked.row:
            await _add(chat, ui)
        else:
            await _remove(chat, ui, *listed[int(picked.row.id)])


async def _add(chat: Conversation, ui: Frontend) -> None:
    if text := (await ui.ask("Allow in this workspace, as TOOL or TOOL(PATTERN)") or "").strip():
        chat.rules.add("workspace", [text])


async def _remove(chat: Conversation, ui: Frontend, kind: str, rule: Rule) -> None:
    if not await ui.confirm(f"Remove the {kind} rule {revealed(str(rule))}?"):
        return
    runtime = chat.runtime

    def without(texts: list[str] | tuple[str, ...]) -> list[str]:
        return [text for text in texts if text.strip() != rule.text]

    if scope := next((scope for scope in SCOPES if rule.origin.endswith(scope)), None):
        chat.rules.save(scope, without(chat.rules.saved(scope)))
    elif rule.origin == "--allow":
        runtime.allow = tuple(without(runtime.allow))
    else:
        runtime.config.reload()  # The file may have been edited since it was read.
        runtime.config.save(["policy", kind], without(getattr(runtime.settings.policy, kind)))
        chat.cards.reconsider()
    runtime.announcer.say(f"Removed the rule {rule.text}.")


def _decisions(chat: Conversation, log: Log, agent: str = "") -> Iterator[str]:
    """Newest first, with those of sub-agents. What was rewound still happened, so it is there too."""
    for item in reversed(list(log.forwards(Decision, Result, rewound=True))):
        if agent and item.at < log.header.created:  # A forked sub-agent starts with its parent's entries.
            break
        if isinstance(made := item.entry, Decision):
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(item.at))
            call = call_title(made.tool, made.subject)
            how = f"{_DECISIONS[made.decision]} by {made.by}{', after an edit' if made.arguments is not None else ''}"
            yield f"{when}  {agent}{call}\n    {how}: {made.reason}"
        elif isinstance(made, Result) and made.child:
            try:
                child = chat.runtime.store.open(made.child)
            except UsageError:  # A fork or an import has no copy of it.
                continue
            yield from _decisions(chat, child, "(sub-agent) ")


async def audit(chat: Conversation, ui: Frontend, argument: str) -> None:
    lines = [line for line in _decisions(chat, chat.log) if argument.strip().casefold() in line.casefold()]
    if (older := len(lines) - AUDIT_LINES) > 0:
        lines[AUDIT_LINES:] = [f"{older:,} older decisions are in /export, and /audit TEXT finds them."]
    await ui.show(Report("Decisions, newest first", "\n".join(lines) or "No call has been decided."))


async def trust(chat: Conversation, ui: Frontend, argument: str) -> None:
    state = chat.runtime.trust
    files = state.files()
    details = Report(str(chat.runtime.workspace), f"{TRUST_MEANS}\n\n{listing(files)}".strip())
    if state.granted and not state.covers_git and await ui.confirm("Git's configuration has changed. Trust it?"):
        await chat.runtime.record_trust(True, files)
    elif state.granted:
        if await ui.confirm("This workspace is trusted. Stop trusting it?", details):
            await chat.runtime.record_trust(False, files)
    elif await ui.confirm("Trust this workspace?", details):
        await chat.runtime.record_trust(True, files)
