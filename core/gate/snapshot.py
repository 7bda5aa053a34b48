"""Git commands that discard uncommitted work: how they are recognised, and the copy that is kept first."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sluice.core.gate.parts import Discard

if TYPE_CHECKING:
    from sluice.core.tools.tool import ToolContext

SECONDS = 60
# By subcommand, the argument that makes it discard. The subcommand itself counts as the first.
_DISCARDING = {
    "reset": r"--ha(rd?)?|--merge",
    "checkout": r"--|-[a-z]*f[a-z]*|--force",
    "switch": r"-[a-z]*f[a-z]*|--force|--discard-changes",
    "restore": "restore",
    "clean": "clean",
}
# It uses an index of its own, so the real one, the files and the stash stay as they are.
_SAVE = """
set -e
folder=$(mktemp -d); trap 'rm -r "$folder"' EXIT
cp -p "$(git rev-parse --git-path index)" "$folder/index" || true
export GIT_INDEX_FILE=$folder/index
git add --all :/
tree=$(git write-tree)
[ "$tree" != "$(git rev-parse 'HEAD^{tree}')" ] || exit 0
commit=$(git -c user.name=Sluice -c user.email=sluice@localhost commit-tree --no-gpg-sign -m 'Uncommitted work' "$tree")
git update-ref "refs/sluice/${commit:0:12}" "$commit"
echo "refs/sluice/${commit:0:12}"
"""


def discard_in(words: Sequence[str], cwd: str) -> Discard | None:
    arguments, cwd = _from_subcommand(words, cwd)
    if not arguments or arguments[0] not in _DISCARDING or _keeps_files(arguments):
        return None
    subcommand = arguments[0]
    for word in arguments:
        names_file = subcommand == "checkout" and "-b" not in arguments and os.path.lexists(os.path.join(cwd, word))
        if names_file or re.fullmatch(_DISCARDING[subcommand], word):
            return Discard(word, cwd)
    return None


def _from_subcommand(words: Sequence[str], cwd: str) -> tuple[list[str], str]:
    """The words from git's subcommand on, wherever git stands among them, and the folder that it works in."""
    start = next((index for index, word in enumerate(words) if os.path.basename(word) == "git"), len(words))
    rest = list(words[start + 1 :])
    while len(rest) > 1 and rest[0].startswith("-"):
        option = rest.pop(0)
        if option == "-C":
            cwd = os.path.join(cwd, rest.pop(0))
        elif option == "-c":
            rest.pop(0)
    return rest, cwd


def _keeps_files(arguments: Sequence[str]) -> bool:
    """It only unstages, or is a dry run."""
    if arguments[0] == "restore":
        return "--staged" in arguments and {"-W", "--worktree"}.isdisjoint(arguments)
    return arguments[0] == "clean" and any(re.fullmatch("-[dfxX]*n[dfxX]*|--dry-run", each) for each in arguments)


async def save(folder: str, ctx: ToolContext) -> str:
    """Returns what to tell the user and the model. Empty if there was nothing to keep."""
    script = f"cd {shlex.quote(folder)} || exit\n{_SAVE}"
    output, status = await ctx.run_process(script, SECONDS, quiet=True)
    if status != 0:
        return "No copy of the uncommitted work could be kept first."
    if not (found := re.search(r"^refs/sluice/\w+$", output, re.MULTILINE)):
        return ""
    return f"The uncommitted work was saved first. `git restore --source={found[0]} :/` brings it back."
