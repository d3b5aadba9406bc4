"""A tool that fails too often."""

from collections.abc import Iterator

from tracebell.clock import DAY
from tracebell.detectors.base import Window, WindowDetector
from tracebell.detectors.evidence import rounded_quotient
from tracebell.model.firing import Firing, Severity
from tracebell.model.span import Kind

NAME = "tool_error_rate"
WINDOW = DAY
MIN_CALLS = 10
TOLERATED_PERCENT = 20


def detect(window: Window) -> Iterator[Firing]:
    since, until = window.last(WINDOW)
    for tool in window.history.usage(since, until):
        if tool.kind != Kind.TOOL or tool.calls < MIN_CALLS or 100 * tool.failed <= TOLERATED_PERCENT * tool.calls:
            continue
        percent = rounded_quotient(100 * tool.failed, tool.calls)
        yield Firing(
            detector=NAME,
            failure_class=f"tool:{tool.name}",
            severity=Severity.HARD,
            evidence=f"{tool.name} failed {tool.failed:,}/{tool.calls:,} calls ({percent}%)",
            numbers={"observed": percent, "threshold": TOLERATED_PERCENT, "failed": tool.failed, "calls": tool.calls},
            offenders=window.history.failed_calls(Kind.TOOL, tool.name, since, until),
        )


DETECTOR = WindowDetector(
    name=NAME,
    meaning="A tool failed in a large share of its calls over the last day. "
    "Look at the failed calls to tell a broken service behind the tool from bad arguments by the model.",
    unit="percent",
    detect=detect,
    restarts_within=WINDOW,
)
