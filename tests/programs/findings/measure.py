"""measure.py WAVEMETER TWINS [--rounds N] [CODE...]: what mending each finding gains, and what was said.

Each program and its mended twin run in turn, and the medians are compared. It needs a quiet machine.
The exit status is 1 if a finding is missed, a twin raises any, or mending gains more than was said.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile

ANY_DEVICE = (
    "repeated-build slow-build allocation-churn leak wait-per-launch launch-bound "
    "tiny-transfers transfer-bound idle-gap failed-call small-grid"
)


def profile(wavemeter: str, command: list[str]) -> tuple[float, dict[str, float]]:
    """The wall time and each finding's gain, in milliseconds."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [wavemeter, "run", "-d", folder, "--", *command],
            check=True,
            capture_output=True,
        )
        report = json.loads(
            subprocess.check_output([wavemeter, "report", folder, "-f", "json"])
        )
    return report["time"]["wall_ns"] / 1e6, {
        it["code"]: it["gain_ns"] / 1e6 for it in report["findings"]
    }


def measure(wavemeter: str, twins: str, code: str, rounds: int) -> bool:
    pairs = [
        (profile(wavemeter, [twins, code]), profile(wavemeter, [twins, code, "mended"]))
        for _ in range(rounds + 1)
    ][1:]  # The first round fills the runtime's cache.
    gains = [slow[0] - mended[0] for slow, mended in pairs]
    gained = statistics.median(gains)
    noise = statistics.median(abs(gain - gained) for gain in gains)
    said = statistics.median(slow[1].get(code, 0.0) for slow, _ in pairs)
    raised = sum(code in slow[1] for slow, _ in pairs)
    in_twin = sorted({found for _, mended in pairs for found in mended[1]})
    wall = statistics.median(slow[0] for slow, _ in pairs)
    print(
        f"{code:17} {raised}/{rounds}  run {wall:7.0f} ms  said {said:7.0f} ms  "
        f"gained {gained:7.0f} ±{noise:<4.0f} ms  twin raises: {' '.join(in_twin) or 'nothing'}",
        flush=True,
    )
    # Two runs of one program differ by a few percent, whatever is mended.
    return raised == rounds and not in_twin and gained <= said + 2 * noise + 0.03 * wall


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("wavemeter")
    parser.add_argument("twins")
    parser.add_argument("codes", nargs="*", default=ANY_DEVICE.split())
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_intermixed_args()
    results = [
        measure(args.wavemeter, args.twins, code, args.rounds) for code in args.codes
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
