"""The secret filter: what it finds in the held-out set, what it alters in installed packages, and how fast it is."""

import argparse
import random
import sys
import sysconfig
import time
from pathlib import Path

from sluice.core.secrets.filter import SecretFilter

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))
from support.made_up import held_out, made_up  # noqa: E402

SUFFIXES = ".py", ".pyi", ".js", ".mjs", ".cjs", ".ts"
# Inputs that make patterns backtrack or that match everywhere.
WORST = "password=", "a", "aB3", "://a:", "-----BEGIN X-----", "token: '", "curl ", "eyJabcdefghij", "key "


def seconds(secrets, text):
    start = time.process_time()
    secrets.hide(text)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", type=Path, default=[Path(sysconfig.get_path("purelib"))])
    parser.add_argument("--show", action="store_true", help="print each line that is altered")
    args = parser.parse_args()
    secrets = SecretFilter(b"key")

    samples = [sample for seed in range(20) for sample in held_out(random.Random(seed))]
    hidden = [value not in secrets.hide(text) for text, values in samples for value in values]
    print(f"held out: {sum(hidden) / len(hidden):.1%} hidden, of {len(hidden) // 20} secrets filled in 20 ways")

    secrets.learn(made_up(f"{number}{{a30}}") for number in range(10))
    lines = altered = size = spent = 0
    for file in sorted(file for root in args.packages for file in root.rglob("*") if file.suffix in SUFFIXES):
        text = file.read_text("utf-8", "replace") if file.is_file() else ""
        start = time.process_time()
        spans = secrets.spans(text)
        spent += time.process_time() - start
        lines, size = lines + text.count("\n"), size + len(text)
        for first, last in {text.rfind("\n", 0, first): (first, last) for first, last in spans}.values():
            altered += 1
            if args.show:
                print(f"{file}: {text[max(0, first - 40) : first]!r} {text[first:last][:60]!r}")
    print(
        f"packages: {altered:,} of {lines:,} lines altered; {size / 1e6:.0f} MB at {size / 1e6 / spent:.1f} MB/s of CPU"
    )

    for piece in WORST:
        small, large = (seconds(secrets, piece * (size // len(piece))) for size in (50_000, 200_000))
        print(f"{piece!r} repeated: {0.2 / large:.1f} MB/s; four times as much takes {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
