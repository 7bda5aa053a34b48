"""What connections use of the rest of Sluice."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from sluice.core.config import Config
from sluice.core.home import Home
from sluice.core.protocol import Notify
from sluice.core.settings import ServerSettings
from sluice.core.store.store import Store


class Environment(Struct, frozen=True):
    workspace: Path
    home: Home
    config: Config
    store: Store
    is_trusted: Callable[[], bool]  # Whether the workspace's own servers may be started.
    attended: bool  # Somebody is there to answer cards, and does not want to wait for a server.
    notify: Notify
    background: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    supplied: Mapping[str, ServerSettings]  # Servers that an editor or a program has added for this run.
