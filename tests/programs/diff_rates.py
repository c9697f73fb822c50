"""diff_rates.py USUAL SLOWER PAIRS RUNS...: how often `wavemeter diff --fail-over 10` is wrong.

USUAL and SLOWER are folders of many runs. For each number of RUNS on a side, this draws PAIRS pairs
of sides from USUAL alone, and as many with the new side from SLOWER.
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path


def fails(old: list[Path], new: list[Path]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for name, runs in [("old", old), ("new", new)]:
            Path(folder, name).mkdir()
            for number, run in enumerate(runs, 1):
                Path(folder, name, f"run-{number:04}").symlink_to(run.resolve())
        command = ["wavemeter", "diff", "old", "new", "--fail-over", "10"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 1


def main() -> None:
    usual, slower = (sorted(Path(folder).glob("run-*")) for folder in sys.argv[1:3])
    pairs, draw = int(sys.argv[3]), random.Random(1).sample
    for runs in map(int, sys.argv[4:]):
        alarms = caught = 0
        for _ in range(pairs):
            both = draw(usual, 2 * runs)
            alarms += fails(both[:runs], both[runs:])
            caught += fails(both[:runs], draw(slower, runs))
        print(f"{runs}: {alarms / pairs:.1%} false alarms, {caught / pairs:.1%} caught")


if __name__ == "__main__":
    main()
