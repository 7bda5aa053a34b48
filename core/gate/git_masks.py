"""What git is given in place of its own files and settings, so that it shows no credential and starts no program."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from sluice.core.gate.repositories import contents, git_folders, without_keys
from sluice.core.patterns.paths import MCP_FILE, built_in, is_git_config, real, within
from sluice.core.sandbox.bubblewrap import stand_in

_ASSUME_UNCHANGED = 0x80


def attributes(added_credentials: Sequence[str], masked: Iterable[str]) -> bytes:
    """With these, git says that a credential file differs and not how, in any revision."""
    patterns = [*built_in("credentials").patterns, *added_credentials, MCP_FILE]
    # Of the lines that match a file, the last wins.
    lines = [f"{_in_any_folder(pattern)} -diff" for pattern in patterns if not pattern.startswith("!")]
    lines += [f"{_in_any_folder(pattern[1:])} !diff" for pattern in patterns if pattern.startswith("!")]
    names = [os.path.basename(path) for path in masked if not is_git_config(path)]
    lines += ["**/" + re.sub(r"[^\w./-]", "*", name) + " -diff" for name in names]
    return os.fsencode("\n".join(lines) + "\n")


def _in_any_folder(pattern: str) -> str:
    """One of our patterns as git's, in any letter case."""
    path = f"**/{pattern}**" if pattern.endswith("/") else f"**/{pattern}"
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", path.lower()).replace(" ", "?")


def environment(attributes_file: str) -> list[str]:
    """What goes before a command, to give git these settings on top of any that the environment already gives."""
    settings = {
        "core.attributesFile": attributes_file,
        "core.fsmonitor": "false",
        "diff.submodule": "short",
        "log.follow": "false",  # These two would take git beyond the paths that were judged.
        "submodule.recurse": "false",
        "safe.bareRepository": "explicit",
    }
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = ["GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", f"GIT_CONFIG_COUNT={first + len(settings)}"]
    for number, (key, value) in enumerate(settings.items(), first):
        variables += [f"GIT_CONFIG_KEY_{number}={key}", f"GIT_CONFIG_VALUE_{number}={value}"]
    return ["env", *variables]


def stand_ins(
    tops: Iterable[str], attributes: bytes, masked: Sequence[str], root: str, scratch: Path
) -> dict[str, str]:
    """For the sandbox: the files of the repositories at `tops`, each with the one that takes its place."""
    home = real(os.path.expanduser("~"))
    found: dict[str, str] = {}
    configs = set(filter(is_git_config, masked))
    for top in tops:
        folders = git_folders(top)
        configs |= {f"{home}/.gitconfig", f"{home}/.config/git/config", *(f"{folder}/config" for folder in folders)}
        found |= _info_with(attributes, Path(folders[-1], "info"), scratch)
        found |= _index_without(masked, top, Path(folders[0], "index"), scratch)
    for path in configs:
        if os.path.isfile(path) and not (os.path.islink(path) and within(path, root)):
            found[path] = stand_in(without_keys(path), scratch)
    return found


def _info_with(attributes: bytes, info: Path, scratch: Path) -> dict[str, str]:
    """A stand-in for .git/info, whose attributes outrank every .gitattributes."""
    if not info.is_dir():
        return {}
    copy = Path(tempfile.mkdtemp(dir=scratch))
    for name in "exclude", "sparse-checkout", "grafts", "attributes":
        if (info / name).exists():
            (copy / name).write_bytes(b"" if (info / name).is_symlink() else contents(info / name))
    with (copy / "attributes").open("ab") as file:
        file.write(b"\n" + attributes)
    return {real(info): str(copy)}


def _index_without(masked: Sequence[str], top: str, index: Path, scratch: Path) -> dict[str, str]:
    """Git would report a masked file as emptied, so a copy of the index marks each as "assume unchanged".

    In versions 2 and 3 of the format, that is the top bit of the two bytes before a path, which also hold its length.
    """
    names = [os.fsencode(os.path.relpath(path, top)) for path in masked if not is_git_config(path)]
    if not names or not index.is_file():
        return {}
    original = index.read_bytes()
    data = bytearray(original)
    for name in names:
        for found in re.finditer(re.escape(name) + rb"(?:/[^\0]*)?(?=\0)", original):
            flags_at = found.start() - 2
            if int.from_bytes(original[flags_at : found.start()]) == len(found[0]):
                data[flags_at] |= _ASSUME_UNCHANGED
    if data == original:
        return {}
    copy, changed = stand_in(bytes(data), scratch), index.stat().st_mtime_ns
    os.utime(copy, ns=(changed, changed))  # Git compares it with the times of the files.
    return {str(index): copy}
