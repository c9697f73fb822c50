"""What host samples cost a program.

Whole runs differ by more than 1%, so the program measures what is taken from it. It repeats an even
step of some microseconds, and whatever a step takes beyond the median of its neighbours is lost:
to interrupts, to waiting for its core, and to refilling its caches. Runs with and without samples
take turns, and the cost is the difference. A cost that every step bears alike would be missed, so
the change in the time of an undisturbed step is given too.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from statistics import median

NEIGHBOURS = 64
# Its calls are as deep as a framework's.
SCRIPT = """
import sys, time
def call(depth):
    return call(depth - 1) if depth else sum(range(2000))
times = [time.monotonic_ns()]
end = times[0] + float(sys.argv[1]) * 1e9
while times[-1] < end:
    call(30)
    times.append(time.monotonic_ns())
print(" ".join(str(after - before) for before, after in zip(times, times[1:])))
"""


def measure(wavemeter: str, arguments: list[str]) -> tuple[float, float]:
    """The time lost, relative to the rest, and the time of an undisturbed step."""
    with tempfile.TemporaryDirectory() as directory:
        run = [wavemeter, "run", "-d", directory, *arguments]
        printed = subprocess.run(run, capture_output=True, text=True, check=True).stdout
    total, needed, count = 0, 0.0, 0
    for thread in printed.splitlines():
        times = [int(word) for word in thread.split()]
        groups = (
            times[at : at + NEIGHBOURS] for at in range(0, len(times), NEIGHBOURS)
        )
        needed += sum(median(group) * len(group) for group in groups)
        total, count = total + sum(times), count + len(times)
    return total / needed - 1, needed / count


def interval(values: list[float]) -> str:
    """The median, and from six values on its 95% confidence interval."""
    count, values = len(values), sorted(values)
    chances = [math.comb(count, below) / 2**count for below in range(count)]
    outside = sum(sum(chances[: at + 1]) <= 0.025 for at in range(1, count))
    low, high = values[outside], values[-1 - outside]
    return f"{median(values):.2%} ({low:.2%} to {high:.2%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavemeter")
    parser.add_argument("steps", help="steps.c, compiled")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", default="1", help="the length of a run")
    parser.add_argument("--workload", default="", help="a part of its name")
    options = parser.parse_args()
    workloads = {
        "C, one thread": [options.steps, "one"],
        "C, on every core": [options.steps, "all"],
        "C, two threads that only switch": [options.steps, "switch"],
        "C, the same after computing": [options.steps, "late"],
        "Python, with a spare core": [sys.executable, "-c", SCRIPT],
        "Python, on one core with wavemeter": [sys.executable, "-c", SCRIPT],
    }
    cores = os.sched_getaffinity(0)
    print("| workload | lost without samples | cost of samples | change of a step |")
    print("|---|---|---|---|")
    for name, program in workloads.items():
        if options.workload not in name:
            continue
        os.sched_setaffinity(0, {max(cores)} if "one core" in name else cores)
        on: list[tuple[float, float]] = []
        off: list[tuple[float, float]] = []
        variants = [(on, []), (off, ["--no-host-samples"])]
        for _ in range(options.rounds):
            for results, flags in variants:
                arguments = [*flags, "--", *program, options.seconds]
                results.append(measure(options.wavemeter, arguments))
            variants.reverse()
        pairs = list(zip(on, off, strict=True))
        anyway = median(lost for lost, _ in off)
        cost = interval([(1 + a[0]) / (1 + b[0]) - 1 for a, b in pairs])
        change = interval([a[1] / b[1] - 1 for a, b in pairs])
        print(f"| {name} | {anyway:.2%} | {cost} | {change} |", flush=True)


main()
