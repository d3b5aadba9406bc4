"""The server's CPU time for a span, on traffic as it really arrives, and what such spans take on disk."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

import report
import rig
import workload
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PAUSE_SECONDS = 3  # longer than a trace takes to settle
YARDSTICK_REQUESTS = 60
PIECE_SPANS = 100
SHORT_TRACE = 1_000
MOST_GROWTH = 15

Rounds = Sequence[Sequence[bytes]]


class Cost(NamedTuple):
    seconds: float
    spans: int
    disk_bytes: int


def yardstick(sample: list[bytes]) -> float:
    """The CPU seconds of decoding one span with prompts."""
    began = time.process_time()
    workload.decode_rate(sample)
    return (time.process_time() - began) / (len(sample) * 50 * workload.SPANS_PER_RUN)


def cost_of(rounds: Rounds) -> Cost:
    """On a new server, which has met one run so that nothing is loaded on the way."""
    with rig.running() as server:
        server.fill(workload.requests(1, 1, content=True, seed=2))
        before, began = server.sweep(), rig.cpu_seconds(server.process.pid)
        for number, requests in enumerate(rounds):
            time.sleep(PAUSE_SECONDS if number else 0)
            server.send_all(requests)
        spans, seconds = server.sweep() - before, rig.cpu_seconds(server.process.pid) - began
        server.stop()
        return Cost(seconds, spans, rig.disk_bytes(server.folder))


def one_trace(length: int) -> Rounds:
    """The calls of many runs under one root, which comes last."""
    (whole,) = workload.requests(1, length // (workload.SPANS_PER_RUN - 1) + 1, content=True)
    spans = ExportTraceServiceRequest.FromString(whole).resource_spans[0].scope_spans[0].spans
    root, calls = spans[-1], [span for span in spans if span.parent_span_id][: length - 1]
    for span in calls:
        span.trace_id, span.parent_span_id = root.trace_id, root.span_id
    ordered = [*sorted(calls, key=lambda span: span.end_time_unix_nano), root]
    return [[workload.request_of(ordered[first : first + PIECE_SPANS])] for first in range(0, length, PIECE_SPANS)]


def measure() -> None:
    report.heading("CPU time a span with prompts, stored and swept, both processes")
    sample = list(workload.requests(YARDSTICK_REQUESTS, content=True))
    for shape, rounds, most, most_bytes in (
        ("whole traces", [list(workload.requests(200, content=True))], 6, 700),
        ("traces in pieces", workload.live(3_000), 14, 800),
        ("one span a request", workload.live(400, 1), 60, None),
    ):
        before, cost, after = yardstick(sample), cost_of(rounds), yardstick(sample)
        each, unit = cost.seconds / cost.spans, statistics.mean([before, after])
        value = f"{each / unit:.1f} yardsticks of {unit * 1e6:.1f} µs"
        report.figure(shape, value, f"{most}", holds=each <= most * unit)
        if most_bytes:
            disk = cost.disk_bytes / cost.spans
            report.figure(f"disk a span, {shape}", f"{disk:.0f} bytes", f"{most_bytes}", holds=disk <= most_bytes)
    short, long = (cost_of(one_trace(length)).seconds for length in (SHORT_TRACE, 10 * SHORT_TRACE))
    value = f"{long:.2f} s against {short:.2f} s, {long / short:.1f} times"
    report.figure("ten times the spans and pieces", value, f"{MOST_GROWTH}", holds=long <= MOST_GROWTH * short)
