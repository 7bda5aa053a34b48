"""What a command would reach that work mode's sandbox does not offer, or destroy that no snapshot holds."""

import os
import stat
from collections.abc import Callable
from pathlib import PurePath

from sluice.core.gate.parts import GUESSED, Part, ResolvedAccess
from sluice.core.gate.repositories import repository
from sluice.core.patterns.paths import real, within
from sluice.core.snapshots.ignores import Ignores
from sluice.core.snapshots.tree import MAX_FILE_BYTES, Kind, Tree, notable_nodes
from sluice.core.text import some


def with_outside_paths(part: Part) -> Part:
    outside = [touch.named for touch in part.touches if _is_outside(touch)]
    if part.leaves_sandbox or not outside:
        return part
    return part._replace(leaves_sandbox=f"paths outside the workspace ({some(outside)})")


def _is_outside(touch: ResolvedAccess) -> bool:
    """The sandbox has a /tmp of its own, which serves for any name that the real one does not have."""
    top = PurePath(touch.real).parts[:3]
    if touch.inside or (top[:2] == ("/", "tmp") and not os.path.lexists(os.path.join(*top))):
        return False
    if touch.reach not in GUESSED:
        return True
    # Any argument counts as a path, so `/api/users` must not, and nor must the program itself.
    is_program = os.path.isfile(touch.real) and os.access(touch.real, os.X_OK)
    folder = os.path.dirname(touch.real)
    return not is_program and (os.path.lexists(touch.real) or (folder != "/" and os.path.isdir(folder)))


def with_losses(part: Part, workspace: str, tree: Tree) -> Part:
    """For a part that destroys."""
    if part.discard and not within(repository(part.discard.folder) or real(part.discard.folder), workspace):
        return part._replace(unsaved=("the files outside the workspace",))
    targets = {touch.real for touch in part.touches if touch.inside}
    ignores, unsaved, fixed = Ignores(workspace), [], []
    for name, node in notable_nodes(tree):
        path, is_folder = os.path.join(workspace, name), stat.S_ISDIR(node.mode)
        if part.discard:  # Credential files are copied for it.
            is_unheld = node.kind is Kind.LEFT_OUT or (node.kind is Kind.PRIVATE and is_folder)
            if is_unheld and (part.discard.removes_ignored or not ignores.match(name + "/" * is_folder)):
                unsaved.append(name)
        elif any(within(path, target) or within(target, path) for target in targets):
            is_copied = node.kind is Kind.PRIVATE and not is_folder and path in targets
            if node.kind in (Kind.LEFT_OUT, Kind.PRIVATE, Kind.REPOSITORY) and not is_copied:
                unsaved.append(name)
            elif node.kind in (Kind.DEPENDENCIES, Kind.PROTECTED) and not part.runs_git:
                fixed.append(name)
    read_only = f"files that are read-only in the sandbox ({some(fixed)})" if fixed and not part.finds_by_name else ""
    return part._replace(unsaved=tuple(unsaved), leaves_sandbox=part.leaves_sandbox or read_only)


def with_overwritten(part: Part, workspace: str, survey: Callable[[], Tree]) -> Part:
    """A file that is too large for any snapshot is lost if another takes its name, unless a build can remake it."""
    large = [path for path in part.destinations if os.path.isfile(path) and os.path.getsize(path) > MAX_FILE_BYTES]
    if not large or not {"-n", "--no-clobber"}.isdisjoint(part.plain_words):
        return part
    built = [os.path.join(workspace, name) for name, node in notable_nodes(survey()) if node.kind is Kind.BUILD]
    lost = (os.path.basename(path) for path in large if not any(within(path, each) for each in built))
    return part._replace(unsaved=(*part.unsaved, *lost))
