"""How one command is held: which sandbox it gets, and what is masked in it."""

import os
from collections.abc import Sequence
from pathlib import Path

from sluice.core.gate.judge import Judge, Judgement
from sluice.core.gate.masks import blank_copy, masked_paths
from sluice.core.gate.parts import Part
from sluice.core.gate.path_inspector import PathInspector
from sluice.core.gate.repositories import git_folders, repository, restrained_git, without_keys
from sluice.core.patterns.paths import is_git_config, real, within
from sluice.core.sandbox import bubblewrap as sandbox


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
        return [*sandbox.enclosed(view), *restrained_git()]
    return restrained_git() if only_reads and _uses_git(parts) else []


def _uses_git(parts: Sequence[Part]) -> bool:
    return any(part.is_git for part in parts)


def _view(parts: Sequence[Part], inspector: PathInspector, writable: bool, scratch: Path) -> sandbox.Visibility:
    workspace, home = inspector.workspace, real(os.path.expanduser("~"))
    top = repository(workspace)
    folders = git_folders(top) if top and (writable or _uses_git(parts)) else []
    # Git needs the whole of the repository that the workspace is in, unless that takes in the home folder.
    root = top if folders and not within(home, top) else workspace
    masked = masked_paths(parts, inspector, root)
    stand_ins = {path: blank_copy(path, scratch) for path in masked if os.path.isfile(path)}
    hidden = [*inspector.own, *filter(os.path.isdir, masked)]
    shown = [path for path in (root, *folders) if not within(path, workspace)]
    configs = {touch.real for part in parts for touch in part.below if is_git_config(touch.real)}
    if folders or _uses_git(parts):
        repositories = {repository(touch.real) for part in parts for touch in part.touches if touch.inside} - {""}
        own = [*folders, *(folder for each in repositories for folder in git_folders(each) if within(folder, root))]
        configs |= {f"{home}/.gitconfig", f"{home}/.config/git/config", *(f"{folder}/config" for folder in own)}
    for path in configs:  # Git needs them, but not the passwords in them.
        if os.path.isfile(path) and not (os.path.islink(path) and within(path, root)):
            stand_ins[path] = sandbox.stand_in(without_keys(path), scratch)
    if writable:  # These would start a program later, so they stay read-only.
        shown += [real(f"{folder}/{name}") for folder in folders for name in ("hooks", "info")]
    return sandbox.Visibility(workspace, writable, shown, hidden, stand_ins)
