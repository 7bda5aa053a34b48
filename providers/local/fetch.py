"""The downloads, as a program.

    fetch package SPEC FOLDER CACHE
    fetch model REPOSITORY FOLDER FILE...
    fetch files REPOSITORY                   prints the size of each, as JSON

Neither library can be cancelled, and both write to the terminal, so `install` runs this in a process that it
can kill. Each line of output is "DONE TOTAL" in bytes, but for the last of a failure, which gives the reason.
"""

import asyncio
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

REFUSED = 3  # The exit status when the hub answered, and said no.


def _report(done: int, total: int) -> None:
    os.write(sys.stdout.fileno(), b"%d %d\n" % (done, total))  # In one piece, as several threads report.


async def package(spec: str, folder: Path, cache: Path) -> None:
    """Install from conda-forge. The solver picks the build for this machine's GPU, or lack of one."""
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    size, received = sum(record.size or 0 for record in records), dict[int, int]()

    class Reporter(rattler.InstallerReporter):
        def on_populate_cache_start(self, operation: int, package_name: str) -> int:
            return operation

        def on_download_start(self, cache_entry: int) -> int:
            return cache_entry

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            received[download_idx] = progress
            _report(sum(received.copy().values()), size)

    await rattler.install(records, folder, cache_dir=cache / "packages", reporter=Reporter())  # type: ignore[abstract]


def model(repository: str, folder: Path, files: list[str]) -> None:
    """Progress is reported for the first file, the weights."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})  # type: ignore[no-untyped-call]

        def display(self, *_: object, **__: object) -> None:
            _report(int(self.n), int(self.total or 0))

    for name in files:
        hf_hub_download(repository, name, local_dir=folder, tqdm_class=Bar if name == files[0] else None)


def files(repository: str) -> None:
    from huggingface_hub import RepoFile, list_repo_tree

    tree = list_repo_tree(repository, recursive=True)
    print(json.dumps({each.path: each.size for each in tree if isinstance(each, RepoFile)}), flush=True)


def main(kind: str, source: str, folder: str = "", *rest: str) -> int:
    try:
        if kind == "package":
            asyncio.run(package(source, Path(folder), Path(*rest)))
        elif kind == "files":
            files(source)
        else:
            model(source, Path(folder), list(rest))
    except Exception as error:
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        words = " ".join(str(cause).rpartition("Caused by:")[2].split())
        print(f"HTTP {status}" if status else words or type(cause).__name__, flush=True)
        return REFUSED if status in (401, 403, 404, 451) else 1
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # rattler's threads can crash an interpreter that shuts down in order.
