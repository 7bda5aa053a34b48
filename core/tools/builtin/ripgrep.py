"""Running ripgrep, which knows the ignore files."""

import asyncio
import contextlib
import os
import shutil
import sys
import sysconfig
from collections.abc import AsyncGenerator
from functools import cache
from pathlib import Path
from typing import IO

from sluice.core import disk
from sluice.core.errors import ToolError

Batches = AsyncGenerator[list[bytes], None]

SECONDS = 60
WALK = "--hidden", "--no-require-git", "--glob=!.git", "--glob=!.hg", "--glob=!.svn", "--null"


@cache
def _program() -> str:
    """The wheel's own copy, which need not be on PATH."""
    beside = sysconfig.get_path("scripts"), os.path.dirname(sys.executable)
    if not (found := shutil.which("rg", path=os.pathsep.join(beside)) or shutil.which("rg")):
        raise ToolError("ripgrep (rg) is missing. The user can mend that by reinstalling Sluice.")
    return found


async def ripgrep(folder: Path, separator: bytes, *arguments: str, stdin: IO[bytes] | None = None) -> Batches:
    """Its output as it comes, in batches of records. Files that cannot be read are passed over."""
    pipe = asyncio.subprocess.PIPE
    with disk.explained(folder):
        process = await asyncio.create_subprocess_exec(
            *(_program(), "--no-config", "--no-messages", "--no-ignore-messages", *arguments),
            cwd=folder,
            stdin=stdin or asyncio.subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
        )
    assert process.stdout
    try:
        rest = b""
        while chunk := await asyncio.wait_for(process.stdout.read(2**16), SECONDS):
            *records, rest = (rest + chunk).split(separator)
            yield records
            await asyncio.sleep(0)
        _, complaint = await process.communicate()
    except TimeoutError:
        raise ToolError(f"The search found nothing more for {SECONDS} s. Search a smaller folder.") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
    if complaint and b"No files were searched" not in complaint:
        raise ToolError(complaint.decode(errors="replace").strip())
