"""Every benchmark, one after the other. Run it on a quiet machine."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def run(*command, **variables):
    print(f"\n== {' '.join(map(str, command))}", flush=True)
    subprocess.run([sys.executable, *command], env=os.environ | variables, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="a folder made by peers/install-peers (needs Linux, tmux and root)")
    parser.add_argument("--data", type=Path, help="the public data that docs/performance.md lists")
    args = parser.parse_args()
    for script in sorted(set(HERE.glob("*.py")) - {Path(__file__)}):
        if '"--data"' not in script.read_text():
            run(script)
        elif args.data:
            run(script, "--data", args.data)
    run("-m", "pytest", "-q", "-n", "4", HERE.parent / "test_crashes.py", SLUICE_KILLS="200")
    if args.peers:
        compare = HERE / "peers/compare.py", "--peers", args.peers, "--sluice", Path(sys.executable).with_name("sluice")
        programs = "sluice", "pi", "codex", "vibe3", "vibe2"
        run(*compare, "--what", "start", "--rounds", "5", *programs)
        run(*compare, "--what", "turn", "--rounds", "5", *programs, "sluice+work", "codex+sandbox")
        for turns in "0", "100":
            run(*compare, "--turns", turns, *programs)


if __name__ == "__main__":
    main()
