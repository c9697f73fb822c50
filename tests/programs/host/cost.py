"""cost.py WAVEMETER [ROUNDS]: what host samples cost a program, in CPU time and in wall time.

Each workload runs with and without them in turn. One computes, and the other hands work back and
forth between two threads, which makes the kernel switch the sampler's timer most often.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path


def compute() -> None:
    for _ in range(3000):
        sum(range(20000))


def switch() -> None:
    there, back = os.pipe(), os.pipe()

    def echo() -> None:
        while byte := os.read(there[0], 1):
            os.write(back[1], byte)

    threading.Thread(target=echo).start()
    for _ in range(60000):
        os.write(there[1], b"x")
        os.read(back[0], 1)
    os.close(there[1])


def sampler_seconds() -> float:
    tasks = Path(f"/proc/{os.getppid()}/task").iterdir()
    its = [task for task in tasks if (task / "comm").read_text() == "sampler\n"]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in its) / 1e9


def measure(workload: str, flags: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as directory:
        run = [
            sys.argv[1],
            "run",
            "-d",
            directory,
            *flags,
            "--",
            sys.executable,
            __file__,
            workload,
        ]
        printed = subprocess.run(run, capture_output=True, text=True, check=True).stdout
    return [float(word) for word in printed.split()]


WORKLOADS = {"compute": compute, "switch": switch}
if sys.argv[1] in WORKLOADS:
    clocks = (time.process_time, time.monotonic, sampler_seconds)
    starts = [clock() for clock in clocks]
    WORKLOADS[sys.argv[1]]()
    print(*(clock() - start for clock, start in zip(clocks, starts, strict=True)))
else:
    for name in WORKLOADS:
        rounds = range(int(sys.argv[2]) if sys.argv[2:] else 15)
        pairs = [
            (measure(name, []), measure(name, ["--no-host-samples"])) for _ in rounds
        ]
        cpu, wall = (
            statistics.median(on[at] / off[at] for on, off in pairs) for at in (0, 1)
        )
        own = statistics.median(on[2] / on[1] for on, _ in pairs)
        print(
            f"{name}: CPU time {cpu:.3f}x, wall time {wall:.3f}x; the sampler {own:.1%} of a core"
        )
