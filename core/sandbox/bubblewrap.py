"""Running a command under bubblewrap: only the system and the workspace in sight, and no network."""

import contextlib
import errno
import hashlib
import os
import platform
import pwd
import re
import socket
import struct
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from sluice.core.files import write_atomically
from sluice.core.patterns.paths import real, within
from sluice.core.sandbox.programs import program
from sluice.core.sandbox.self_test import self_test
from sluice.core.secrets.sources import in_variables
from sluice.providers import lazy

MAX_MOUNTS = 2500  # bubblewrap takes at most 9,000 arguments.
_ISOLATION = "--unshare-all", "--die-with-parent", "--new-session"
# The network and the processes are those of the namespaces that it joins, and end with them.
_JOINED_ISOLATION = "--unshare-user", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"
# Root could change the kernel's settings even with no capabilities.
_KERNEL = {
    "/dev": ("--dev", "/dev"),
    "/proc": ("--proc", "/proc"),
    "/proc/sys": ("--ro-bind", "/proc/sys", "/proc/sys"),
}
# By processor: the kernel's name for it, and the number of socket(2).
_ARCHITECTURES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
# Nothing else of the machine is there: other projects and their credentials may be anywhere.
_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /sys /opt /nix /gnu /snap /var/lib/dpkg /var/cache/fontconfig"
_HIDDEN = "/run", "/tmp", "/var/tmp", "/etc/ssh", "/etc/ssl/private"  # These are there, and empty.
_HOLD_PROJECTS = "/opt", "/usr/src", "/usr/local/src"  # Hidden if the workspace is in one.
_EMPTIED = "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"
# In the home folder. Whole folders such as ~/.cargo and ~/.config would bring credentials with them.
_TOOLCHAINS = """
.cargo/bin .cargo/registry .rustup .nvm .fnm .volta .bun/bin .bun/install .deno/bin .pyenv .rbenv .asdf .sdkman go
.local/bin .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx .local/share/mise
.local/share/fnm .local/share/pnpm .nix-profile .linuxbrew miniconda3 miniforge3 anaconda3 micromamba .tool-versions
.config/git/ignore .gitignore .gitignore_global .cargo/git .conda/envs .virtualenvs .local/share/virtualenvs
.local/share/hatch .cache/pypoetry/virtualenvs .cache/node/corepack .cache/ms-playwright .m2/repository .nuget/packages
.config/git/attributes
"""
_SECRET_VARIABLE = lazy.regex("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH(?!OR_)|COOKIE|_URL$|_DSN$", re.IGNORECASE)
_PYTHON = lazy.regex(r".*/bin/(python|pypy)[\d.]*t?")


class Visibility(NamedTuple):
    """What a command in the sandbox sees of the file system."""

    workspace: str
    writable: bool = False  # The workspace, and nothing else.
    shown: Iterable[str] = ()  # More paths, read-only.
    hidden: Iterable[str] = ()  # More folders, which look empty.
    stand_ins: Mapping[str, str] = {}  # Files and folders, each with the one that takes its place.
    writable_stand_ins: Mapping[str, str] = {}  # The same, for folders that it can write to.
    environments: Iterable[str] = ()  # Virtual ones, whose Python it needs wherever that is installed.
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
    if not os.path.isabs(program("bwrap")):
        return "bubblewrap is not installed. Install your system's `bubblewrap` package."
    try:
        return self_test(enclosed(Visibility("/usr")))
    except OSError as error:
        return f"The sandbox cannot be set up: {error}."


def stand_in(data: bytes, folder: Path) -> str:
    """A file with these contents. It stays, as a command may start, or go on, after its call has ended."""
    if not (file := folder / "stand-ins" / hashlib.sha256(data).hexdigest()[:32]).exists():
        write_atomically(file, data)
    return str(file)


def _bwrap(workspace: str, joins: Sequence[str] = ()) -> list[str]:
    isolation = _JOINED_ISOLATION if joins else _ISOLATION
    start = [*joins, program("bwrap"), *isolation, "--cap-drop", "ALL"]
    # /dev/shm is the sandbox's own, and so a place for temporary files.
    return [*start, "--setenv", "TMPDIR", "/dev/shm", "--chdir", workspace]


def writes_confined(workspace: str, *, writable: bool) -> list[str]:
    """What goes before a command that the user approved for a restricted agent. It sees and reaches all as usual."""
    mounts = ["--ro-bind", "/", "/", *chain(*_KERNEL.values()), *(["--bind", workspace, workspace] if writable else [])]
    return [*_bwrap(workspace), "--share-net", *mounts, "--"]


def enclosed(view: Visibility) -> list[str]:
    """What goes before a command that nobody has looked at. Raises `OSError`."""
    mounts = _mounts(view)
    if len(mounts) > MAX_MOUNTS:
        raise OSError(f"it would have to hide or protect {len(mounts):,} files, and can do so for {MAX_MOUNTS:,}")
    _remove_planted_links(view, mounts)
    arguments = _bwrap(view.workspace, view.joins)
    arguments += chain(*mounts.values())
    arguments += chain(*(("--remount-ro", path) for path, mount in mounts.items() if mount[0] == "--tmpfs"))
    arguments += "--remount-ro", "/"
    for name in _secret_variables(tuple(os.environ.items())):  # Git fails if one of its numbered settings is missing.
        arguments += ("--setenv", name, "") if name.startswith("GIT_CONFIG_VALUE_") else ("--unsetenv", name)
    arguments += chain(*(("--setenv", name, value) for name, value in view.variables.items()))
    # bubblewrap takes the filter as an open file, so a shell opens it first, as descriptor 9.
    return ["/bin/sh", "-c", 'exec "$@" 9<"$0"', _socket_filter(), *arguments, "--seccomp", "9", "--"]


@lru_cache(1)
def _secret_variables(environment: tuple[tuple[str, str], ...]) -> list[str]:
    """By their names, or by their values, such as a proxy's address with a password in it."""
    return [
        name
        for name, value in environment
        if not name.startswith("GIT_CONFIG_KEY_") and (_SECRET_VARIABLE.search(name) or in_variables({name: value}))
    ]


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
    workspace, homes = view.workspace, _home_folders()
    outside = *map(real, _HIDDEN), *homes, *(folder for folder in _HOLD_PROJECTS if within(workspace, folder))
    hidden = {*(folder for folder in outside if not within(folder, workspace)), *view.hidden} - {"/"}
    toolchains = [f"{home}/{name}" for home in (*homes, "/home/linuxbrew") for name in _TOOLCHAINS.split()]
    toolchains += _program_folders(workspace, view.environments)
    shown = {path for path in (*_SYSTEM.split(), *toolchains) if not within(path, workspace)} - hidden - {"/"}
    # Such as /bin, or a /home that is kept elsewhere.
    links = {path for path in (*_SYSTEM.split(), "/home") if os.path.islink(path) and workspace != "/"}
    shown = {
        real(path) if any(within(path, link) for link in links) else path for path in shown if os.path.exists(path)
    }

    mounts: dict[str, tuple[str, ...]] = {path: ("--symlink", real(path), path) for path in links}
    mounts |= {path: ("--symlink", real(path), path) for path in _links_on_the_way(workspace, shown | links)}
    mounts |= {path: ("--ro-bind", path, path) for path in (*shown, *filter(os.path.exists, view.shown))}
    mounts |= {folder: ("--tmpfs", folder) for folder in hidden if os.path.isdir(folder)}
    mounts[workspace] = "--bind" if view.writable and workspace != "/" else "--ro-bind", workspace, workspace
    mounts |= {path: ("--ro-bind", other, path) for path, other in view.stand_ins.items()}
    mounts |= {path: ("--ro-bind", os.devnull, path) for path in _EMPTIED if os.access(path, os.R_OK)}
    mounts |= {path: ("--bind", other, path) for path, other in view.writable_stand_ins.items()}
    keep = {workspace, *view.shown, *view.stand_ins, *view.writable_stand_ins, *_EMPTIED, *_KERNEL}
    return _without_needless(mounts | _KERNEL, keep)


def _links_on_the_way(workspace: str, shown: set[str]) -> set[str]:
    """Those by which the user knows the workspace and their home folder, unless the sandbox has them anyway."""
    spellings = [each for each in (os.environ.get("PWD", ""),) if os.path.isabs(each) and real(each) == workspace]
    folders = (each for path in map(Path, (*spellings, os.path.expanduser("~"))) for each in (path, *path.parents))
    links = {os.path.join(real(str(each.parent)), each.name) for each in folders if each.is_symlink()}
    return {link for link in links if not any(within(link, folder) for folder in (workspace, "/tmp", *shown))}


def is_always_shown(path: str) -> bool:
    tools = (f"{home}/{name}" for home in _home_folders() for name in _TOOLCHAINS.split())
    return any(within(path, top) for top in ("/dev", *_SYSTEM.split(), *tools))


def _home_folders() -> set[str]:
    """HOME may have been set to another folder than the account's."""
    homes = {real(os.path.expanduser("~"))}
    with contextlib.suppress(KeyError):
        homes.add(real(pwd.getpwuid(os.getuid()).pw_dir))
    return homes


def _program_folders(workspace: str, environments: Iterable[str]) -> list[str]:
    """The folders on the PATH and those that their links lead to, each with the libraries beside it."""
    folders = [os.path.normpath(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    folders.append(os.path.dirname(sys.executable))
    links = (f"{folder}/python" for folder in (*folders, *(f"{each}/bin" for each in environments)))
    # A command may have made such a link, so it counts only if it does lead to a Python.
    targets = [real(link) for link in links if os.path.islink(link) and os.access(link, os.X_OK)]
    folders += [os.path.dirname(target) for target in targets if _PYTHON.fullmatch(target)]
    linked = _linked_programs(workspace, tuple(os.get_exec_path()))
    folders += {os.path.dirname(path) for path in linked if os.path.dirname(path).endswith("/bin")}
    beside = "lib", "libexec", "include", "pyvenv.cfg"
    return [*folders, *linked, *(os.path.join(os.path.dirname(folder), name) for folder in folders for name in beside)]


@lru_cache(8)
def _linked_programs(workspace: str, search_path: tuple[str, ...]) -> set[str]:
    """Where the links in the user's own folders of programs lead. No command can have made one of those."""
    folders = {real(folder) for folder in search_path if os.path.isabs(folder) and not within(folder, workspace)}
    targets = set()
    for folder in folders - {"/usr/bin", "/usr/sbin", "/bin", "/sbin"}:
        if not within(folder, workspace):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                links = [os.path.join(folder, os.readlink(entry)) for entry in entries if entry.is_symlink()]
                targets |= {real(link) for link in links if not within(os.path.normpath(link), workspace)}
    return {path for path in targets if os.path.isfile(path) and os.access(path, os.X_OK) and not within(path, "/usr")}


def _without_needless(mounts: Mapping[str, tuple[str, ...]], keep: set[str]) -> dict[str, tuple[str, ...]]:
    """Outermost first, and without what the mount around it already does. Each mount slows down all later ones."""
    kept: dict[str, tuple[str, ...]] = {}
    for path in sorted(mounts):
        outer = os.path.dirname(path)
        while outer not in kept and outer != "/":
            outer = os.path.dirname(outer)
        around = kept[outer][0] if outer in kept else "--dir"
        if mounts[path][0] == "--tmpfs" and around in ("--dir", "--tmpfs"):
            kept[path] = "--dir", path
        elif path in keep or around != mounts[path][0]:
            kept[path] = mounts[path]
    return kept


@cache
def _socket_filter() -> str:
    """The path of a seccomp program, in a file that has no name.

    A Unix socket can be reached on a read-only file system, so none may be made.
    Internet sockets only reach the sandbox's own loopback.
    """
    architecture, socket_call = _ARCHITECTURES[platform.machine()]
    load, if_equal, if_at_least, finish = 0x20, 0x15, 0x35, 0x06
    io_uring_setup, x32_calls, allow, deny = 425, 0x40000000, 0x7FFF0000, 0x00050000 | errno.EACCES
    call_number, call_architecture, first_argument = 0, 4, 16  # Offsets in the kernel's `struct seccomp_data`.
    steps = [  # An operation, how many to skip if it is true and if it is false, and its operand.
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
    with tempfile.TemporaryFile(buffering=0) as file:  # Pythons built for an old glibc have no `os.memfd_create`.
        file.write(b"".join(struct.pack("=HBBI", *step) for step in steps))
        handle = os.dup(file.fileno())
    return f"{real('/proc/self')}/fd/{handle}"
