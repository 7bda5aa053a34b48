"""Trying a sandbox on this machine, before anything relies on it."""

import os
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sluice.core.sandbox.programs import program

TIMEOUT = 10
# It prints whatever it manages to do. `test -w` asks the kernel, and changes nothing.
_SCRIPT = """
for path in / /var/tmp /proc/sys/kernel/hostname "$HOME"; do test -w "$path" && echo "it can write to $path"; done
test "$(stat -Lc %d /var/tmp 2>/dev/null)" = "$3" && echo "it can see a hidden folder"
(: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null && echo "it can reach the network"
test "$(readlink /proc/self/ns/pid)" = "$2" && echo "it can see other processes"
grep -q '^Seccomp:.2' /proc/self/status || echo "it can open Unix sockets"
exit 0
"""
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = (
    "AppArmor stops it until its profile is loaded: `sudo apt install apparmor-profiles && sudo install -m 644 "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)


def self_test(prefix: Sequence[str]) -> str:
    """What is wrong with the sandbox that `prefix` starts, and how to mend it. Empty if it holds."""
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            # A hidden folder is on another device. It need not be empty: HOME may be mounted in it.
            device = os.stat("/var/tmp").st_dev if os.path.isdir("/var/tmp") else None
            arguments = str(listener.getsockname()[1]), os.readlink("/proc/self/ns/pid"), str(device)
            trial = subprocess.run(
                [*prefix, program("bash"), "-c", _SCRIPT, "self-test", *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT,
                env={name: value for name, value in os.environ.items() if name in ("PATH", "HOME")},
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The sandbox does not start: {error}."
    if trial.returncode:
        is_restricted = _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1"
        remedy = _APPARMOR_REMEDY if is_restricted else "It needs unprivileged user namespaces."
        return f"bubblewrap does not work here ({trial.stderr.strip()}). {remedy}"
    return f"The sandbox failed its self-test: {', '.join(trial.stdout.splitlines())}." if trial.stdout else ""
