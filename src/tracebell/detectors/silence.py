"""A project that has gone quiet at an hour when it is always busy."""

from collections.abc import Iterator

from tracebell.clock import DAY, HOUR
from tracebell.detectors.base import Window, WindowDetector
from tracebell.model.firing import Firing, Severity

NAME = "silence"
WINDOW = HOUR
BASELINE_DAYS = 7
MIN_TRACES = 10


def detect(window: Window) -> Iterator[Firing]:
    history, since, until = window.history, window.now - WINDOW, window.now + 1
    if history.trace_count(since, until):
        return
    fewest = min(history.trace_count(since - back * DAY, until - back * DAY) for back in range(1, BASELINE_DAYS + 1))
    if fewest < MIN_TRACES:
        return
    yield Firing(
        detector=NAME,
        failure_class="no_traces",
        severity=Severity.HARD,
        evidence=f"0 traces in the last hour vs at least {fewest:,} in that hour on {BASELINE_DAYS} days running",
        numbers={"observed": 0, "threshold": 1, "baseline": fewest},
        offenders=[],
        period=history.latest_trace_start(since),
    )


DETECTOR = WindowDetector(
    name=NAME,
    meaning="No trace started in the last hour, though that hour was busy on each of the 7 days before. "
    "Look at whether the agent is running, and whether its exporter can still reach tracebell.",
    unit="traces",
    detect=detect,
)
