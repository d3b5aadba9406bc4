"""A tool that fails too often."""

from collections.abc import Iterator

from tracebell.clock import DAY
from tracebell.detectors.base import Window, WindowDetector
from tracebell.detectors.error_rates import failing
from tracebell.model.firing import Firing, Severity
from tracebell.model.span import Kind

NAME = "tool_error_rate"
WINDOW = DAY
MIN_CALLS = 10
TOLERATED_PERCENT = 20


def detect(window: Window) -> Iterator[Firing]:
    for rate in failing(window, Kind.TOOL, WINDOW, MIN_CALLS, TOLERATED_PERCENT):
        yield Firing(
            detector=NAME,
            failure_class=f"tool:{rate.name}",
            severity=Severity.HARD,
            evidence=f"{rate.name} {rate.summary}",
            numbers=rate.numbers,
            offenders=rate.offenders,
        )


DETECTOR = WindowDetector(
    name=NAME,
    meaning="A tool failed in a large share of its calls over the last day. "
    "Look at the failed calls to tell a broken service behind the tool from bad arguments by the model.",
    unit="percent",
    detect=detect,
    restarts_within=WINDOW,
)
