"""The models or tools that failed in too many of their calls."""

from collections.abc import Iterator
from typing import NamedTuple

from tracebell.detectors.base import Window
from tracebell.detectors.evidence import rounded_quotient
from tracebell.model.firing import Numbers, Offender
from tracebell.model.span import Kind


class ErrorRate(NamedTuple):
    name: str | None
    summary: str
    """The end of a sentence that begins with the name."""
    numbers: Numbers
    offenders: list[Offender]


def failing(window: Window, kind: Kind, length: int, min_calls: int, tolerated_percent: int) -> Iterator[ErrorRate]:
    since, until = window.last(length)
    for usage in window.history.usage(since, until):
        calls, failed = usage.calls, usage.failed
        if usage.kind != kind or calls < min_calls or 100 * failed <= tolerated_percent * calls:
            continue
        percent = rounded_quotient(100 * failed, calls)
        yield ErrorRate(
            name=usage.name,
            summary=f"failed {failed:,}/{calls:,} calls ({percent}%)",
            numbers={"observed": percent, "threshold": tolerated_percent, "failed": failed, "calls": calls},
            offenders=window.history.failed_calls(kind, usage.name, since, until),
        )
