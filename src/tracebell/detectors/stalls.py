"""When a run whose root has not come counts as stalled."""

from tracebell.clock import MILLISECOND, MINUTE
from tracebell.detectors.base import Baselines
from tracebell.detectors.baselines import RUNS, Metric
from tracebell.model.outcome import Outcome
from tracebell.model.rows import TraceRow
from tracebell.model.scope import among
from tracebell.model.trace import Trace

LEAST_QUIET = 15 * MINUTE
FACTOR = 3
ROOTED_PERCENT = 90

RUN_DURATION = Metric(TraceRow, "duration_ms", ("service",), (RUNS, among("is_only_proxied", [False])))


def stalls_at(trace: Trace, baselines: Baselines) -> int | None:
    """`None` if it has its root, is not quiet yet, or comes from a service whose roots are often missing."""
    if trace.root or not trace.quiet or trace.outcome in (None, Outcome.STOPPED) or trace.is_only_proxied:
        return None
    patience = patience_with(trace, baselines)
    return patience and patience + (trace.end if trace.is_from_file else trace.received)


def patience_with(trace: Trace, baselines: Baselines) -> int | None:
    service = (trace.labels.service or "",)
    if (runs := baselines.trailing(RUN_DURATION, service, trace)) is None:
        return None
    rooted = baselines.part(RUN_DURATION, service, trace, "has_root", True)
    if 100 * rooted.count < ROOTED_PERCENT * runs.count:
        return None
    return max(LEAST_QUIET, FACTOR * rooted.percentile(95) * MILLISECOND)
