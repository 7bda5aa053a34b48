"""Makes the manual's pictures. In tests/:

python -m support.screenshot ../docs/screenshot.svg
python -m support.screenshot ../docs/review.svg --scene review --size 96 16
"""

import argparse
import asyncio
import os
import tempfile
from pathlib import Path

from sluice.core.engine.runtime import Runtime
from sluice.core.home import Home
from support.scenes import SCENES, staged


async def picture(scene, theme, size):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder = os.path.realpath(folder)
        home = Home.under(Path(folder))
        home.settings_file.write_text(f'model = "llamacpp/qwen3-8b"\ntheme = "{theme}"\n')
        (workspace := Path(folder, "ledger")).mkdir()
        async with Runtime(workspace, home) as runtime, staged(scene, runtime.new(), size) as screen:
            return await screen.svg()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--scene", choices=SCENES, default="work")
    parser.add_argument("--theme", default="sluice-dark")
    parser.add_argument("--size", nargs=2, type=int, default=(96, 25), metavar=("COLUMNS", "ROWS"))
    args = parser.parse_args()
    args.file.write_text(asyncio.run(picture(args.scene, args.theme, tuple(args.size))), "utf-8")
