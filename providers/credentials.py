"""Keys: from the provider's command, the environment or the system keyring. They are never written to a file."""

import asyncio
import contextlib
import hashlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from msgspec import Struct
from msgspec.structs import replace

from sluice.providers.errors import ProviderError
from sluice.providers.secrets import guard
from sluice.providers.services import Service

KEYRING_SERVICE = "sluice"
KEYRING = "the keyring"
COMMAND = "api_key_command"
COMMAND_TIMEOUT = 60  # A password manager may wait for its user.


class NoKeyring(ProviderError):
    """There is no keyring, or it is locked."""


class Key(Struct, frozen=True):
    """A key, and where it came from."""

    value: str
    source: str  # A variable's name, `KEYRING` or `COMMAND`.

    def __repr__(self) -> str:
        return f"Key(from {self.source})"


def key_advice(service: Service) -> str:
    """How to give the service a key."""
    if service.key_command:
        return f"Check what providers.{service.name}.{COMMAND} prints."
    variable = f" or set {service.key_variables[0]}" if service.key_variables else ""
    return f"Run `sluice auth set {service.name}`{variable}."


def _checked(value: str, source: str) -> Key:
    value = value.strip().strip("\ufeff\"'")
    guard(value)
    if not (value and value.isascii() and value.isprintable()):
        raise ProviderError(f"The key in {source} is empty or has characters that no key has. Copy it again.")
    return Key(value, source)


async def _from_command(service: Service) -> Key:
    """The first line that the command prints. It runs in the home folder, never in a workspace, and has no terminal."""
    where = f"providers.{service.name}.{COMMAND}"
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_shell(
            service.key_command, stdin=nothing, stdout=pipe, stderr=nothing, cwd=Path.home(), start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise ProviderError(f"{where} could not be started: {error}.") from None
    try:
        async with asyncio.timeout(COMMAND_TIMEOUT):
            output, _ = await process.communicate()
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        if isinstance(error, TimeoutError):
            raise ProviderError(f"{where} did not finish within {COMMAND_TIMEOUT} s.") from None
        raise
    if process.returncode:  # What it printed may hold a secret, so it is not shown.
        raise ProviderError(f"{where} failed with exit status {process.returncode}. Run it yourself to see why.")
    return _checked(output.decode(errors="replace").strip().partition("\n")[0], COMMAND)


@contextlib.contextmanager
def system_keyring(instead: str) -> Iterator[ModuleType]:
    """The `keyring` module, if it keeps secrets safely. Otherwise `NoKeyring` advises `instead`."""
    import keyring

    try:
        # keyrings.alt keeps plain files, and the null backend forgets.
        backend = keyring.get_keyring()
        first = next(iter(getattr(backend, "backends", ())), backend)
        if type(first).__module__.startswith(("keyrings.alt", "keyring.backends.null", "keyring.backends.fail")):
            raise NoKeyring(f"This system has no keyring. {instead}")
        yield keyring
    except ProviderError:
        raise
    except Exception as error:  # Each backend fails in its own way.
        raise NoKeyring(f"The system keyring cannot be used ({type(error).__name__}). {instead}") from None


def _keyring(service: Service) -> contextlib.AbstractContextManager[ModuleType]:
    variable = next(iter(service.key_variables), f"a variable, and name it in providers.{service.name}.api_key_env")
    return system_keyring(f"Sluice never keeps a key in a file, so put it in {variable}.")


class Credentials:
    """Finds, stores and removes keys.

    The keyring is slow to import and may prompt, so it is opened only for a service that may have a key in it.
    """

    def __init__(self, cache: Path) -> None:
        self._marks = cache / "keyring"
        self._stored: dict[str, Key] = {}
        self._printed: dict[str, Key] = {}  # By command.
        self._running_command = asyncio.Lock()

    def _mark(self, service: Service) -> Path:
        """An empty file that says that the keyring has a key for the service."""
        return self._marks / hashlib.sha256(service.name.encode()).hexdigest()[:16]

    def has_stored(self, service: Service) -> bool:
        """Whether a key was put in the keyring for the service. It does not open the keyring."""
        return os.path.isdir(self._marks) and os.path.exists(self._mark(service))

    async def key(self, service: Service, *, refresh: bool = False) -> Key | None:
        """The service's key. `refresh` runs its command again, or asks the keyring whatever the service."""
        if command := service.key_command:
            async with self._running_command:
                if refresh or command not in self._printed:
                    self._printed[command] = await _from_command(service)
                return self._printed[command]
        for variable in service.key_variables:
            if value := os.environ.get(variable, "").strip():
                return _checked(value, variable)
        expected = service.needs_key or not service.local or self.has_stored(service)
        if refresh or (expected and service.name not in self._stored):
            self._stored.pop(service.name, None)
            with contextlib.suppress(NoKeyring):
                if stored := await asyncio.to_thread(self._read, service):
                    self._stored[service.name] = _checked(stored, KEYRING)
        return self._stored.get(service.name)

    def _read(self, service: Service) -> str | None:
        with _keyring(service) as keyring:
            value: str | None = keyring.get_password(KEYRING_SERVICE, service.name)
            return value

    async def check(self, service: Service) -> None:
        """Raises `NoKeyring` if a key could not be stored: call it before asking for one."""
        await asyncio.to_thread(self._read, service)

    async def store(self, service: Service, value: str) -> None:
        key = replace(_checked(value, "what you gave"), source=KEYRING)

        def write() -> None:
            with _keyring(service) as keyring:
                keyring.set_password(KEYRING_SERVICE, service.name, key.value)

        await asyncio.to_thread(write)
        self._stored[service.name] = key
        with contextlib.suppress(OSError):  # Without the mark, the key is still found once a server asks for it.
            for folder in self._marks.parent, self._marks:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._mark(service).touch(mode=0o600)

    async def remove(self, service: Service) -> bool:
        """Whether there was a key to remove."""

        def delete() -> bool:
            with _keyring(service) as keyring:
                if keyring.get_password(KEYRING_SERVICE, service.name) is None:
                    return False
                keyring.delete_password(KEYRING_SERVICE, service.name)
                return True

        found = await asyncio.to_thread(delete)
        self._stored.pop(service.name, None)
        with contextlib.suppress(OSError):
            self._mark(service).unlink()
        return found
