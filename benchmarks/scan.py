"""Whether `scan` takes time in proportion to its input."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import report
import rig
import traffic

SIZES = (40_000, 400_000)
MOST_TIMES = 12


def seconds_for(spans: int) -> float:
    with TemporaryDirectory() as folder:
        for number, request in enumerate(traffic.eight_days(spans)):
            Path(folder, f"{number:05}.pb").write_bytes(request)
        command = [sys.executable, "-m", "tracebell", "scan", folder, "--fail-on", "never"]
        return rig.median_ms(partial(subprocess.run, command, check=True, capture_output=True), runs=1) / 1_000


def measure() -> None:
    report.heading("Scan, start-up included")
    small, large = map(seconds_for, SIZES)
    value = f"{small:.1f} → {large:.1f} s, {large / small:.1f} times"
    report.figure(f"{SIZES[0]:,} → {SIZES[1]:,} spans", value, f"{MOST_TIMES} times", holds=large <= MOST_TIMES * small)
