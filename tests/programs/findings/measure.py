"""Checks findings against what their fixes save.

    measure.py WAVEMETER --twins PROGRAM [NAME...]    the pairs of twins.c
    measure.py WAVEMETER --cases FILE [NAME...]       any programs

FILE is JSON: {"NAME": {"code": "...", "slow": "COMMAND", "fixed": "COMMAND"}}.

In each round the slow and the fixed program run without wavemeter, and the slow one with it. A case
passes if its first finding has the code, and its gain is within 25% of the median saving or 3% of
the run, on both sides. A gain that is given as an upper bound may only be higher. This needs a quiet
machine. The exit status is 1 if any case fails.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from statistics import median, mode
from typing import Any, NamedTuple

ON_ANY_DEVICE = """repeated-build slow-build allocation-churn repeated-upload tiny-transfers transfer-bound
    wait-per-launch wait-per-launch/polls no-overlap launch-bound idle-gap idle-gap/naps
    idle-gap/bystander small-grid group-size group-size/prime hot-kernel"""


class Case(NamedTuple):
    code: str
    slow: list[str]
    fixed: list[str]


def wall_ms(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return 1e3 * (time.perf_counter() - start)


def profile(wavemeter: str, command: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        run = [wavemeter, "run", "-d", out, "--", *command]
        subprocess.run(run, check=True, capture_output=True)
        report = [wavemeter, "report", out, "-f", "json"]
        return json.loads(subprocess.check_output(report))


def measure(wavemeter: str, name: str, case: Case, rounds: int) -> bool:
    for command in case.slow, case.fixed:
        wall_ms(command)  # This fills the runtime's cache.
    slow, fixed, reports = zip(
        *(
            (wall_ms(case.slow), wall_ms(case.fixed), profile(wavemeter, case.slow))
            for _ in range(rounds)
        )
    )
    run, saved = median(slow), median(a - b for a, b in zip(slow, fixed))
    first = mode(next((it["code"] for it in r["findings"]), "none") for r in reports)
    found = [
        next((it for it in r["findings"] if it["code"] == case.code), {})
        for r in reports
    ]
    said = median(it.get("gain_ns", 0) / 1e6 for it in found)
    is_upper_bound = any(it.get("is_upper_bound") for it in found)
    untraced = median(r["time"]["untraced_ns"] / 1e6 for r in reports)

    allowed = max(0.25 * saved, 0.03 * run)
    if first != case.code:
        verdict = f"FAILED: the first finding is {first}"
    elif said < saved - allowed:
        verdict = "FAILED: too low"
    elif said > saved + allowed:
        verdict = "ok, as a bound" if is_upper_bound else "FAILED: too high"
    else:
        verdict = "ok"
    print(
        f"{name:24} {case.code:17} run {run:6.0f} ms  untraced_ns {untraced:6.0f} ms  "
        f"said {'≤' if is_upper_bound else '~'}{said:5.0f} ms  saved {saved:5.0f} ms  {verdict}",
        flush=True,
    )
    return verdict.startswith("ok")


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("wavemeter")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--twins")
    source.add_argument("--cases", type=argparse.FileType())
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_intermixed_args()
    if args.twins:
        cases = {
            name: Case(
                name.split("/")[0], [args.twins, name], [args.twins, name, "fixed"]
            )
            for name in args.names or ON_ANY_DEVICE.split()
        }
    else:
        listed = json.load(args.cases)
        cases = {
            name: Case(it["code"], shlex.split(it["slow"]), shlex.split(it["fixed"]))
            for name, it in listed.items()
            if name in (args.names or listed)
        }
    results = [measure(args.wavemeter, *it, args.rounds) for it in cases.items()]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
