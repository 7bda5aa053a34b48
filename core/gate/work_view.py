"""What a command sees of the workspace in work mode: it can write only what a snapshot holds or a build can remake."""

import contextlib
import glob
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePath

from sluice.core.gate.linked_packages import linked_packages
from sluice.core.gate.path_inspector import PathInspector
from sluice.core.gate.path_rules import PathRule
from sluice.core.gate.repositories import contents, git_folders, holds_keys, without_keys
from sluice.core.patterns.paths import is_credential, real, within
from sluice.core.patterns.tables import listed
from sluice.core.process.git import GitFailed, ask_git
from sluice.core.sandbox.bubblewrap import Visibility, is_always_shown, stand_in
from sluice.core.sandbox.work import WorkSandbox
from sluice.core.snapshots.tree import Kind, Node, Tree, nodes_of, notable_nodes
from sluice.providers import lazy

_SETTING = lazy.regex(rb'(?m)^\s*(\w+)\s*=\s*"?([^"\n]*[^"\s])')
# With Cargo.toml in sight, cargo would insist on its other members.
_PROJECT_SETTINGS = lazy.regex(r"(?!Cargo\.toml)(?:\..+|.+\.(?:toml|ini|cfg|jsonc?|ya?ml|config\.\w+))")
_RUNS = b"hookspath", b"fsmonitor", b"path"
_SHAPES_A_COMMIT = b"hookspath", b"path", b"excludesfile", b"attributesfile"


def work_view(
    sandbox: WorkSandbox, tree: Tree, rules: Sequence[PathRule], inspector: PathInspector, *, writable: bool
) -> Visibility:
    """`rules` are the ask and block rules on paths. Raises `OSError`."""
    workspace = sandbox.workspace
    nodes = {os.path.join(workspace, path): node for path, node in notable_nodes(tree)}

    def of_kind(*kinds: Kind) -> set[str]:
        return {path for path, node in nodes.items() if node.kind in kinds and not stat.S_ISLNK(node.mode)}

    hidden = of_kind(Kind.PRIVATE) | {path for path in of_kind(Kind.LEFT_OUT) if _is_channel(nodes[path])}
    fixed = of_kind(Kind.PROTECTED, Kind.LEFT_OUT, Kind.REPOSITORY) | set(
        filter(os.path.exists, run_indirectly(workspace, tree))
    )
    for rule in rules:
        paths = (os.path.join(workspace, path) for path, node in nodes_of(tree) if not stat.S_ISLNK(node.mode))
        (fixed if rule.only_writes else hidden).update(filter(rule.binds_path, paths))
    hidden = _outermost(hidden)
    read_only = _outermost(fixed | of_kind(Kind.DEPENDENCIES) | _linked_from_outside(nodes) | hidden) - hidden

    # A mount point cannot be renamed. Otherwise `mv` of a folder would carry these to where nothing protects them.
    above = {str(folder) for path in (read_only & fixed) | hidden for folder in PurePath(path).parents}
    pinned = {path for path in above if writable and within(path, workspace) and path != workspace}
    pinned = {path for path in pinned if read_only.isdisjoint([path, *map(str, PurePath(path).parents)])}

    above_it, private = _from_above(workspace, rules, inspector)
    hidden |= _outermost(private)
    empty = stand_in(b"", sandbox.folder)
    stand_ins = {path: empty for path in hidden if not os.path.isdir(path)}
    repositories = {os.path.dirname(path) for path in of_kind(Kind.REPOSITORY)}
    outer = [folder for folder in git_folders(workspace) if not within(folder, workspace)]  # A linked worktree's.
    for config in (f"{folder}/config" for folder in (*outer, *(f"{top}/.git" for top in repositories))):
        if holds_keys(config) and real(config) == config:
            stand_ins[config] = stand_in(without_keys(config), sandbox.folder)
    # pytest takes the folder of its settings for the project's, and keeps its cache there.
    caches = {f"{os.path.dirname(path)}/.pytest_cache" for path in above_it if os.path.isfile(path)}
    scratch = _scratch_folders(sandbox, of_kind(Kind.DEPENDENCIES))
    scratch |= dict.fromkeys(caches, sandbox.private("scratch/pytest") if caches else "")
    return Visibility(
        workspace,
        writable,
        shown=[*read_only, *outer, *above_it],
        hidden=[*inspector.own, *filter(os.path.isdir, hidden)],
        stand_ins=stand_ins,
        environments={*of_kind(Kind.DEPENDENCIES), *(path for path in above_it if path.endswith("/.venv"))},
        writable_stand_ins={path: path for path in pinned} | scratch,
    )


def _from_above(workspace: str, rules: Sequence[PathRule], inspector: PathInspector) -> tuple[list[str], set[str]]:
    """A package of a larger repository finds its dependencies further up, and the settings of its formatters.

    Returns the paths to show, and those among their contents to hide.
    """
    folders = [Path(workspace), *Path(workspace).parents]
    top = next((index for index, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    above = folders[1 : top + 1]
    shown = [str(folder / name) for folder in above for name in ("node_modules", ".venv")]
    packages: dict[str, list[str]] = {}
    if above and not within(real(os.path.expanduser("~")), str(above[-1])):
        packages = linked_packages(str(above[-1]), inspector)
        direct = (f":(glob){glob.escape(str(folder.relative_to(above[-1])))}/*" for folder in above)
        with contextlib.suppress(GitFailed):
            for name in map(os.fsdecode, ask_git(str(above[-1]), "ls-files", "-z", "--", *direct).split(b"\0")):
                path = os.path.join(above[-1], name)
                is_wanted = _PROJECT_SETTINGS.fullmatch(os.path.basename(name)) and os.path.isfile(path)
                is_bound = any(not rule.only_writes and rule.binds_path(path) for rule in rules)
                if is_wanted and not (is_bound or is_credential(path, inspector.policy.credentials)):
                    shown.append(path)
    private = {path for paths in packages.values() for path in paths if os.path.exists(path)}
    return [path for path in (*shown, *packages) if real(path) == path], private


def _is_channel(node: Node) -> bool:
    """A pipe or a device, which a read-only mount would leave open to writing."""
    return not (stat.S_ISREG(node.mode) or stat.S_ISDIR(node.mode))


def _outermost(paths: set[str]) -> set[str]:
    return {path for path in paths if paths.isdisjoint(map(str, PurePath(path).parents))}


def _linked_from_outside(nodes: dict[str, Node]) -> set[str]:
    """The files that have another name somewhere else."""
    linked = {path: node for path, node in nodes.items() if node.is_hard_linked and node.kind is Kind.HELD}
    names = Counter(node.inode for node in linked.values())
    return {path for path, node in linked.items() if names[node.inode] < node.links}


def run_indirectly(workspace: str, tree: Tree) -> list[str]:
    """Where protected links lead, and the hooks and includes that git's settings keep among the other files."""
    links = (path for path, node in notable_nodes(tree) if node.kind is Kind.PROTECTED and stat.S_ISLNK(node.mode))
    paths = [os.path.join(workspace, path) for path in links]
    paths += _named_by_git(workspace, _RUNS)
    return [path for path in map(real, paths) if within(path, workspace) and path != workspace]


def git_files_out_of_sight(workspace: str) -> list[str]:
    """The hooks and settings that the repository keeps elsewhere. Git would go without them, and not say so.

    They are not shown instead, as a stranger's repository could name any file.
    """
    outside = (path for path in map(real, _named_by_git(workspace, _SHAPES_A_COMMIT)) if not within(path, workspace))
    return [path for path in dict.fromkeys(outside) if os.path.exists(path) and not is_always_shown(path)]


def _named_by_git(workspace: str, settings: Collection[bytes]) -> list[str]:
    """Its hooks, and the files that these settings name, in the repository's own file or one that it includes."""
    paths, files = [], [f"{workspace}/.git/config"]
    for file in files:
        for setting, name in _SETTING.findall(contents(file)):
            if setting.lower() in settings:
                is_include = setting.lower() == b"path"
                folder = os.path.dirname(file) if is_include else workspace
                paths.append(path := real(os.path.join(folder, os.path.expanduser(os.fsdecode(name)))))
                if is_include and within(path, workspace) and path not in files:
                    files.append(path)
    if os.path.isdir(hooks := f"{workspace}/.git/hooks"):
        paths += [hooks, *(entry.path for entry in os.scandir(hooks) if entry.is_symlink())]
    return paths


def _scratch_folders(sandbox: WorkSandbox, dependencies: Iterable[str]) -> dict[str, str]:
    """Build tools keep caches in node_modules. What the sandbox writes there must not be run outside it later."""
    folders = {}
    for modules in dependencies:
        if modules.endswith("/node_modules") and os.access(modules, os.W_OK):
            for name in listed("workspace", "dependency_scratch"):
                if not os.path.lexists(path := f"{modules}/{name}"):
                    os.mkdir(path)
                if os.path.isdir(path) and not os.path.islink(path):
                    folders[path] = sandbox.private("scratch/" + path.removeprefix(sandbox.workspace).replace("/", "%"))
    return folders
