"""Running a command under bubblewrap: a read-only file system, no network, and nothing private in sight."""

import contextlib
import errno
import hashlib
import os
import platform
import pwd
import re
import shutil
import socket
import struct
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sluice.core.files import write_atomically
from sluice.core.patterns.paths import real, within
from sluice.core.sandbox.self_test import self_test

MAX_MOUNTS = 2500  # bubblewrap takes at most 9,000 arguments.
_ISOLATION = "--unshare-all", "--die-with-parent", "--new-session"
# The network and the processes are those of the namespaces that it joins, and end with them.
_JOINED_ISOLATION = "--unshare-user", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"
# Root could change the kernel's settings even with no capabilities.
_ROOT = "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"
# By processor: the kernel's name for it, and the number of socket(2).
_ARCHITECTURES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_HIDDEN = "/run", "/var/run", "/tmp", "/var/tmp", "/home", "/root", "/mnt", "/media", "/etc/ssh", "/etc/ssl/private"
_EMPTIED = "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"
# In the home folder. Whole folders such as ~/.cargo and ~/.config would bring credentials with them.
_TOOLCHAINS = """
.cargo/bin .cargo/registry .rustup .nvm .fnm .volta .bun/bin .bun/install .deno/bin .pyenv .rbenv .asdf .sdkman go
.local/bin .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx .local/share/mise
.local/share/fnm .local/share/pnpm .nix-profile .linuxbrew miniconda3 miniforge3 anaconda3 micromamba .tool-versions
.config/git/ignore .gitignore .gitignore_global .cargo/git .conda/envs .virtualenvs .local/share/virtualenvs
.local/share/hatch .cache/pypoetry/virtualenvs .cache/node/corepack .cache/ms-playwright .m2/repository .nuget/packages
"""
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|COOKIE|_URL$|_DSN$", re.IGNORECASE)


class Visibility(NamedTuple):
    """What a command in the sandbox sees of the file system."""

    workspace: str
    writable: bool = False  # The workspace, and nothing else.
    shown: Iterable[str] = ()  # More paths, read-only.
    hidden: Iterable[str] = ()  # More folders, which look empty.
    stand_ins: Mapping[str, str] = {}  # Files and folders, each with the one that takes its place.
    writable_stand_ins: Mapping[str, str] = {}  # The same, for folders that it can write to.
    variables: Mapping[str, str] = {}
    joins: Sequence[str] = ()  # From `SharedNamespaces`. Otherwise it has a loopback and processes of its own.


def available() -> bool:
    """The first call starts a process, which takes some milliseconds."""
    return not problem()


@cache
def problem() -> str:
    """Why there is no sandbox, and how to get one. Empty if there is one."""
    if sys.platform != "linux" or platform.machine() not in _ARCHITECTURES:
        return "The sandbox needs Linux on x86-64 or ARM64."
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Install your system's `bubblewrap` package."
    return self_test(enclosed(Visibility("/usr")))


def stand_in(data: bytes, folder: Path) -> str:
    """A file with these contents. It stays, as a command may start, or go on, after its call has ended."""
    if not (file := folder / "stand-ins" / hashlib.sha256(data).hexdigest()[:32]).exists():
        write_atomically(file, data)
    return str(file)


def _bwrap(workspace: str, joins: Sequence[str] = ()) -> list[str]:
    isolation = _JOINED_ISOLATION if joins else _ISOLATION
    start = [*joins, shutil.which("bwrap") or "bwrap", *isolation, "--cap-drop", "ALL", *_ROOT]
    # /dev/shm is the sandbox's own, and so a place for temporary files.
    return [*start, "--setenv", "TMPDIR", "/dev/shm", "--chdir", workspace]


def writes_confined(workspace: str, *, writable: bool) -> list[str]:
    """What goes before a command that the user approved for a restricted agent. It sees and reaches all as usual."""
    mount = ["--bind", workspace, workspace] if writable else []
    return [*_bwrap(workspace), "--share-net", *mount, "--"]


def enclosed(view: Visibility) -> list[str]:
    """What goes before a command that nobody has looked at. Raises `OSError`."""
    mounts = _mounts(view)
    if len(mounts) > MAX_MOUNTS:
        raise OSError(f"it would have to hide or protect {len(mounts):,} files, and can do so for {MAX_MOUNTS:,}")
    _remove_planted_links(view, mounts)
    arguments = _bwrap(view.workspace, view.joins)
    arguments += [argument for mount in mounts.values() for argument in mount]
    for path, mount in mounts.items():
        if mount[0] == "--tmpfs":
            arguments += ["--remount-ro", path]
    for name in os.environ:
        if _SECRET_VARIABLE.search(name) and not name.startswith("GIT_CONFIG_"):
            arguments += ["--unsetenv", name]
    arguments += [argument for name, value in view.variables.items() for argument in ("--setenv", name, value)]
    # bubblewrap takes the filter as an open file, so a shell opens it first, as descriptor 9.
    seccomp = "".join(f"\\{byte:o}" for byte in _socket_filter())
    return ["bash", "-c", 'exec "$@" 9< <(printf "$0")', seccomp, *arguments, "--seccomp", "9", "--"]


def _remove_planted_links(view: Visibility, mount_points: Iterable[str]) -> None:
    """bubblewrap makes the mount points in a private folder, and would follow a link that a command left there."""
    for shown_at, folder in view.writable_stand_ins.items():
        for path in mount_points if shown_at != folder else ():
            if within(path, shown_at) and not within(os.path.dirname(path), view.workspace):
                relative = Path(path).relative_to(shown_at)
                for each in (*reversed(relative.parents), relative):
                    if Path(folder, each).is_symlink():
                        Path(folder, each).unlink()


def _mounts(view: Visibility) -> dict[str, tuple[str, ...]]:
    """The arguments for each path, in the order in which they are mounted."""
    homes = _home_folders()
    outside = [folder for folder in map(real, (*_HIDDEN, *homes)) if not within(folder, view.workspace)]
    hidden = set(filter(os.path.isdir, (*outside, *view.hidden))) - {"/"}
    toolchains = [os.path.join(home, name) for home in (*homes, "/home/linuxbrew") for name in _TOOLCHAINS.split()]
    toolchains += _program_folders()
    shown = {path for path in toolchains if any(within(path, folder) for folder in hidden)} - hidden
    shown = {path for path in shown if not within(path, view.workspace)} | {*view.shown}
    mounts: dict[str, tuple[str, ...]] = {folder: ("--tmpfs", folder) for folder in hidden}
    mounts |= {path: ("--ro-bind", path, path) for path in shown if os.path.exists(path)}
    if view.workspace != "/":  # That would cover the sandbox's own /dev and /proc.
        mounts[view.workspace] = "--bind" if view.writable else "--ro-bind", view.workspace, view.workspace
    mounts |= {path: ("--ro-bind", other, path) for path, other in view.stand_ins.items()}
    mounts |= {path: ("--ro-bind", os.devnull, path) for path in _EMPTIED if os.access(path, os.R_OK)}
    mounts |= {path: ("--bind", other, path) for path, other in view.writable_stand_ins.items()}
    return _without_needless(
        mounts, keep={view.workspace, *view.shown, *view.stand_ins, *view.writable_stand_ins, *_EMPTIED}
    )


def _home_folders() -> set[str]:
    """HOME may have been set to another folder than the account's."""
    homes = {real(os.path.expanduser("~"))}
    with contextlib.suppress(KeyError):
        homes.add(real(pwd.getpwuid(os.getuid()).pw_dir))
    return homes


def _program_folders() -> list[str]:
    """The folders on the PATH, with the libraries beside them, and those that their links lead to."""
    folders = [os.path.normpath(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    folders += [os.path.dirname(real(path)) for folder in folders if os.path.islink(path := f"{folder}/python")]
    beside = "lib", "pyvenv.cfg"
    return [*folders, *(os.path.join(os.path.dirname(folder), name) for folder in folders for name in beside)]


def _without_needless(mounts: Mapping[str, tuple[str, ...]], keep: set[str]) -> dict[str, tuple[str, ...]]:
    """Outermost first, and without what the mount around it already does."""
    kept: dict[str, tuple[str, ...]] = {}
    for path in sorted(mounts):
        outer = next((kept[str(parent)] for parent in Path(path).parents if str(parent) in kept), ("",))
        if path in keep or outer[0] != mounts[path][0]:
            kept[path] = mounts[path]
    return kept


def _socket_filter() -> bytes:
    """A seccomp program. A Unix socket can be reached on a read-only file system, so none may be made.

    Internet sockets only reach the sandbox's own loopback.
    """
    architecture, socket_call = _ARCHITECTURES[platform.machine()]
    load, if_equal, if_at_least, finish = 0x20, 0x15, 0x35, 0x06
    io_uring_setup, x32_calls, allow, deny = 425, 0x40000000, 0x7FFF0000, 0x00050000 | errno.EACCES
    call_number, call_architecture, first_argument = 0, 4, 16  # Offsets in the kernel's `struct seccomp_data`.
    program = [  # An operation, how many to skip if it is true and if it is false, and its operand.
        (load, 0, 0, call_architecture),
        (if_equal, 0, 8, architecture),  # Deny any other, as its calls have other numbers.
        (load, 0, 0, call_number),
        (if_at_least, 6, 0, x32_calls),  # Deny, for the same reason.
        (if_equal, 5, 0, io_uring_setup),  # Deny, as it can make sockets too.
        (if_equal, 0, 5, socket_call),  # Allow any other call.
        (load, 0, 0, first_argument),
        (if_equal, 3, 0, socket.AF_NETLINK),  # Allow, as servers list the network's interfaces with it.
        (if_equal, 2, 0, socket.AF_INET),  # Allow.
        (if_equal, 1, 0, socket.AF_INET6),  # Allow.
        (finish, 0, 0, deny),
        (finish, 0, 0, allow),
    ]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
