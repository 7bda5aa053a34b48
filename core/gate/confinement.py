"""How one command is held: which sandbox it gets, and what is masked in it."""

import os
from collections.abc import Sequence
from pathlib import Path

from sluice.core.errors import ToolError
from sluice.core.gate import git_masks
from sluice.core.gate.judge import Judge, Judgement
from sluice.core.gate.parts import Part
from sluice.core.gate.path_inspector import GLANCE_ENTRIES, SURVEY_ENTRIES, TOO_LARGE, PathInspector
from sluice.core.gate.repositories import git_folders, repository
from sluice.core.patterns.paths import is_git_config, real, within
from sluice.core.sandbox import bubblewrap as sandbox

MASKS = 1500  # bubblewrap takes at most 9,000 arguments.
ATTRIBUTES = "/dev/git-attributes"  # Of the sandbox's folders, only /dev can still take a new file.


def prefix(judge: Judge, judgement: Judgement, approved: bool, scratch: Path) -> list[str]:
    """What goes before the command's arguments. It may put files in `scratch`."""
    mode, inspector = judge.mode, judge.inspector
    parts, verdict = judgement
    only_reads = not any(part.not_read_only_reason for part in parts)
    writable = mode.confinement == "workspace" and not only_reads
    if approved:
        restricted = mode.has_sandbox and (mode.confinement != "none" or mode.plan)
        return sandbox.writes_confined(mode.workspace, writable=writable) if restricted else []
    if verdict.sandboxed:
        view = _view(parts, inspector, writable, scratch)
        return [*sandbox.enclosed(view), *git_masks.environment(ATTRIBUTES)]
    if only_reads and _uses_git(parts):
        attributes = git_masks.attributes(inspector.policy.credentials, _masked(parts, inspector, mode.workspace))
        return git_masks.environment(sandbox.stand_in(attributes, scratch))
    return []


def _uses_git(parts: Sequence[Part]) -> bool:
    return any(part.is_git for part in parts)


def _view(parts: Sequence[Part], inspector: PathInspector, writable: bool, scratch: Path) -> sandbox.Visibility:
    workspace, home = inspector.workspace, real(os.path.expanduser("~"))
    top = repository(workspace)
    folders = git_folders(top) if top and (writable or _uses_git(parts)) else []
    # Git needs the whole of the repository that the workspace is in, unless that takes in the home folder.
    root = top if folders and not within(home, top) else workspace
    masked = _masked(parts, inspector, root)
    if len(masked) > MASKS:
        raise ToolError(f"The sandbox cannot mask {len(masked):,} protected files. Name a smaller folder.")

    repositories = _repositories_in_sight(parts, root) - {top}
    if folders:
        repositories.add(top)
    empty = sandbox.stand_in(b"", scratch)
    stand_ins = {path: empty for path in masked if os.path.isfile(path) and not is_git_config(path)}
    attributes = git_masks.attributes(inspector.policy.credentials, masked)
    stand_ins[ATTRIBUTES] = sandbox.stand_in(attributes, scratch)
    stand_ins |= git_masks.stand_ins(repositories, attributes, masked, root, scratch)

    hidden = [*inspector.own, *filter(os.path.isdir, masked)]
    shown = [path for path in (root, *folders) if not within(path, workspace)]
    if writable:  # A hook would start a program later, so these stay read-only.
        shown += [real(f"{folder}/hooks") for folder in folders]
    return sandbox.Visibility(workspace, writable, shown, hidden, stand_ins)


def _repositories_in_sight(parts: Sequence[Part], root: str) -> set[str]:
    """The top of each one that git works in and that keeps all its files below `root`."""
    touches = (touch for part in parts for touch in part.touches)
    tops = {repository(touch.real) for touch in touches if touch.reach == "repository" and touch.inside} - {""}
    return {top for top in tops if (own := git_folders(top)) and all(within(folder, root) for folder in own)}


def _masked(parts: Sequence[Part], inspector: PathInspector, root: str) -> list[str]:
    """The files and folders to mask, without those inside another."""
    # What a known command goes through has been surveyed in full. The rest only guards against a mistake.
    limit = SURVEY_ENTRIES if any(part.not_read_only_reason for part in parts) else GLANCE_ENTRIES
    found = [*inspector.below(root, limit=limit), *(touch for part in parts for touch in part.below)]
    paths = {touch.real for touch in found if touch.protected != TOO_LARGE and within(touch.real, root)}
    return sorted(path for path in paths if paths.isdisjoint(map(str, Path(path).parents)))
