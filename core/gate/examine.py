"""From what a tool says that a call would do, to the parts that the policy judges. Nothing is changed."""

from collections.abc import Iterable

from sluice.core.gate.arguments import git_histories, inspect
from sluice.core.gate.losses import with_outside_paths
from sluice.core.gate.parts import Access, History, Part, ResolvedAccess
from sluice.core.gate.path_inspector import GLANCE_ENTRIES, SURVEY_ENTRIES, PathInspector
from sluice.core.patterns.deny import match_name
from sluice.core.tools.tool import Effects


def examine(effects: Effects, inspector: PathInspector, *, is_inner: bool = False) -> list[Part]:
    call = Part(
        effects.tool,
        "url" if effects.url else "tool",
        effects.url or effects.subject,
        internal=effects.internal,
        refusal=effects.refusal,
        must_ask=effects.must_ask,
        action=effects.action,
        urls=(effects.url,) if effects.url else (),
        is_inner=is_inner,
        leaves_sandbox="running outside the sandbox, as the model wants" if effects.outside else "",
        delegates=effects.delegates,
    )
    accesses = [Access(str(path), "read") for path in effects.reads]
    accesses += [Access(str(path), "write") for path in effects.writes]
    inner = [part for each in effects.inner for part in examine(each, inspector, is_inner=True)]
    if effects.command:
        return [*inner, *_command_parts(effects.command, call, accesses, inspector)]
    acts_itself = effects.action or effects.url or accesses or effects.arguments
    if inner and not acts_itself and (effects.read_only or any(part.not_read_only_reason for part in inner)):
        return [call._replace(is_envelope=True), *inner]
    return [_tool_part(effects, call, accesses, inspector), *inner]


def _command_parts(command: str, call: Part, accesses: list[Access], inspector: PathInspector) -> list[Part]:
    from sluice.core.gate.shell.analysis import analyse

    found = analyse(command, call, inspector.workspace, inspector.policy.deny_words)
    searches = any(access.reach == "search" for part, reached in found if not part.is_git for access in reached)
    parts = []
    for part, reached in found:
        histories = [part.history] if part.history else []
        if part.is_git and searches:  # The masks that the search needs would make git lie about a tracked file.
            histories.append(History(inspector.workspace, ever=False))
        parts.append(with_outside_paths(_with_paths(part, [*accesses, *reached], histories, inspector)))
    return parts


def _tool_part(effects: Effects, call: Part, accesses: list[Access], inspector: PathInspector) -> Part:
    more = inspector.policy.deny_words
    denial = match_name(effects.action or effects.tool.rpartition("__")[2], more)
    changes = bool(effects.writes) or not (effects.read_only or effects.internal)
    selects = False
    if effects.arguments:
        findings = inspect(effects.action, effects.arguments, not changes, inspector.workspace, more)
        accesses = [*accesses, *findings.accesses]
        denial, selects = denial or findings.denial, findings.only_selects
        call = call._replace(readings=(findings.values,), urls=call.urls or findings.urls, has_sql=findings.has_sql)
    # A connection may declare that a tool only reads. A verb such as `delete` overrules that.
    names_a_change = effects.action and denial and denial.category not in ("egress", "credentials")
    if changes or names_a_change or any(access.reach == "write" for access in accesses):
        call = call._replace(not_read_only_reason=f"{effects.tool} is not known to be read-only")
    if denial:
        call = call._replace(denial=str(denial))
    elif effects.url:
        call = call._replace(denial="egress (a URL)")
    histories = git_histories(effects, accesses, inspector.workspace) if effects.action else []
    part = _with_paths(call, accesses, histories, inspector)
    return part._replace(only_selects=selects and not part.urls and all(touch.inside for touch in part.touches))


def _with_paths(part: Part, accesses: Iterable[Access], histories: Iterable[History], inspector: PathInspector) -> Part:
    touches: list[ResolvedAccess] = []
    below = [touch for history in histories for touch in inspector.committed(history)]
    for access in dict.fromkeys(accesses):
        touch = inspector.touch(access)
        touches.append(touch)
        # A program that is not understood may go through any folder that it is given.
        goes_through = touch.reach in ("walk", "history", "mention", "used") and (
            inspector.has_rules or access.follows_links
        )
        if touch.reach != "search" and not goes_through:
            continue
        limit = SURVEY_ENTRIES if touch.inside else GLANCE_ENTRIES
        for found in inspector.below(touch.real, access.follows_links, limit):
            if access.follows_links and touch.inside and not found.inside:  # A link out of the workspace.
                touches.append(found._replace(reach="read"))
            else:
                below.append(found._replace(reach=touch.reach))
    return part._replace(touches=tuple(dict.fromkeys(touches)), below=tuple(dict.fromkeys(below)))
