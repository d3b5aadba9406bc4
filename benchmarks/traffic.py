"""The reference workload, moved in time, so that millions of spans need not be made up one by one."""

import random
import time
from collections.abc import Iterator

import workload
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracebell.clock import DAY, HOUR, MINUTE

SPANS_PER_REQUEST = 50 * workload.SPANS_PER_RUN
HEAVY_SHARE = 0.01
HEAVY_TOKENS, HEAVY_DOLLARS = 4_500, 0.60  # above the floors of token_explosion and cost_spike

_random = random.Random(1)


def recent(spans: int, *, heavy: bool = False) -> Iterator[bytes]:
    """Runs that started in the last half hour."""
    return _between(spans, 30 * MINUTE, 5 * MINUTE, HEAVY_SHARE if heavy else 0)


def eight_days(spans: int) -> Iterator[bytes]:
    """Oldest first, as a history grows."""
    return _between(spans, 8 * DAY, HOUR, HEAVY_SHARE)


def _between(spans: int, oldest: int, newest: int, heavy_share: float) -> Iterator[bytes]:
    templates, count, now = list(workload.requests(40)), spans // SPANS_PER_REQUEST, time.time_ns()
    step = (oldest - newest) // count
    for index in range(count):
        request = ExportTraceServiceRequest.FromString(templates[index % len(templates)])
        members = request.resource_spans[0].scope_spans[0].spans
        for first in range(0, len(members), workload.SPANS_PER_RUN):
            run = members[first : first + workload.SPANS_PER_RUN]
            shift = now - oldest + index * step + _random.randrange(step) - run[0].start_time_unix_nano
            trace_id = _random.randbytes(16)
            for span in run:
                span.trace_id = trace_id
                span.start_time_unix_nano += shift
                span.end_time_unix_nano += shift
            if _random.random() < heavy_share:
                _make_heavy(run[-2])
        yield request.SerializeToString()


def _make_heavy(call) -> None:
    next(pair for pair in call.attributes if pair.key == "llm.token_count.prompt").value.int_value = HEAVY_TOKENS
    call.attributes.add(key="llm.cost.total").value.double_value = HEAVY_DOLLARS
