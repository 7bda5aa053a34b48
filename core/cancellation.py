"""Work that must end before its caller goes on, even after an interruption."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def uninterrupted(work: Awaitable[T]) -> asyncio.Future[T]:
    """Returns once it is done, even if the caller is cancelled meanwhile."""
    future = asyncio.ensure_future(work)
    while not future.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(future)
    return future
