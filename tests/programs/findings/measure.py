"""Checks findings against what their fixes save.

    measure.py WAVEMETER --twins PROGRAM... [--only TEXT...]    programs such as twins.c
    measure.py WAVEMETER --cases FILE [--only TEXT...]          any programs

FILE is JSON: {"NAME": {"code": "...", "slow": "COMMAND", "fixed": "COMMAND"}}.

In each round the slow and the fixed program run without wavemeter, and the slow one with it. A case
passes if its first finding has the code, and its gain is within 25% of the median saving or 3% of
the run, on both sides. This needs a quiet machine. The exit status is 1 if any case fails.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, mode
from typing import Any, NamedTuple

NEED_COUNTERS = {"bank-conflicts", "uncoalesced", "divergence"}


class Case(NamedTuple):
    code: str
    slow: list[str]
    fixed: list[str]


def wall_ms(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return 1e3 * (time.perf_counter() - start)


def profile(wavemeter: str, case: Case, kept: Path | None) -> dict[str, Any]:
    flags = ["--pmc", "speed-of-light"] if case.code in NEED_COUNTERS else []
    with tempfile.TemporaryDirectory() as temporary:
        out = str(kept or temporary)
        wall_ms([wavemeter, "run", "-d", out, *flags, "--", *case.slow])
        report = [wavemeter, "report", out, "-f", "json"]
        return json.loads(subprocess.check_output(report, stderr=subprocess.PIPE))


def judge(
    name: str, code: str, run: float, saved: float, reports: list[dict[str, Any]]
) -> bool:
    first = mode(next((it["code"] for it in r["findings"]), "none") for r in reports)
    found = [
        next((it for it in r["findings"] if it["code"] == code), {}) for r in reports
    ]
    said = median(it.get("gain_ns", 0) / 1e6 for it in found)
    is_upper_bound = any(it.get("is_upper_bound") for it in found)
    untraced = median(r["time"]["untraced_ns"] / 1e6 for r in reports)

    allowed = max(0.25 * saved, 0.03 * run)
    if first != code:
        verdict = f"FAILED: the first finding is {first}"
    elif abs(said - saved) > allowed:
        verdict = "FAILED: too low" if said < saved else "FAILED: too high"
    else:
        verdict = "ok"
    print(
        f"{name:38} run {run:5.0f} ms  untraced_ns {untraced:5.0f} ms  "
        f"said {'≤' if is_upper_bound else '~'}{said:5.0f} ms  saved {saved:5.0f} ms  {verdict}",
        flush=True,
    )
    return verdict == "ok"


def measure(args: argparse.Namespace, name: str, case: Case) -> bool:
    for command in [] if args.warm else [case.slow, case.fixed]:
        wall_ms(command)
    kept = args.keep and args.keep / name.replace("/", "-").replace(" ", "-")
    slow, fixed, reports = zip(
        *(
            (
                wall_ms(case.slow),
                wall_ms(case.fixed),
                profile(args.wavemeter, case, kept),
            )
            for _ in range(args.rounds)
        )
    )
    saved = median(a - b for a, b in zip(slow, fixed))
    return judge(name, case.code, median(slow), saved, list(reports))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("wavemeter")
    parser.add_argument("--twins", nargs="+", default=[])
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="names with this text")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--warm", action="store_true", help="all caches are filled")
    parser.add_argument("--keep", type=Path, help="a directory for the recordings")
    args = parser.parse_args()
    cases = {
        f"{Path(program).stem} {name}": Case(
            name.split("/")[0], [program, name], [program, name, "fixed"]
        )
        for program in args.twins
        for name in subprocess.check_output([program], text=True).split()
    }
    for name, it in (json.loads(args.cases.read_text()) if args.cases else {}).items():
        cases[name] = Case(
            it["code"], shlex.split(it["slow"]), shlex.split(it["fixed"])
        )
    results = []
    for name in (it for it in cases if any(text in it for text in args.only)):
        try:
            results.append(measure(args, name, cases[name]))
        except subprocess.CalledProcessError as error:
            print(f"{name:38} FAILED: {error} {error.stderr[-200:]!r}", flush=True)
            results.append(False)
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
