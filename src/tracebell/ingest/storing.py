"""Storing a request's spans, with the marks that make their traces due."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from tracebell.capture.reader import TRACE_FULL, Capture
from tracebell.model.block import Block
from tracebell.model.span import MAX_SPANS_PER_TRACE
from tracebell.storage import due, losses
from tracebell.storage.blocks import PackedBlock, pack
from tracebell.storage.span_store import SpanStore


@dataclass
class Parcel:
    """One request, compressed before the write lock is taken."""

    project_id: int
    blocks: list[tuple[Block, PackedBlock]]
    rejected: Counter[str]

    @classmethod
    def of(cls, project_id: int, capture: Capture) -> "Parcel":
        return cls(project_id, [(block, pack(project_id, block)) for block in capture.blocks], capture.rejected)

    @property
    def span_count(self) -> int:
        return sum(packed.span_count for _, packed in self.blocks)


def store(connection: Connection, spans: SpanStore, parcel: Parcel, now: int) -> None:
    store_all(connection, spans, [parcel], now)


def store_all(connection: Connection, spans: SpanStore, parcels: Sequence[Parcel], now: int) -> None:
    """Rows that other processes also write are written last, once each and in key order, so that none deadlock."""
    arrivals: defaultdict[int, dict[bytes, due.Arrival]] = defaultdict(dict)
    rejected: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for parcel in parcels:
        _keep_traces_within_limit(connection, spans, parcel)
        spans.append(connection, [packed for _, packed in parcel.blocks])
        _add_arrivals(arrivals[parcel.project_id], parcel)
        rejected[parcel.project_id].update(parcel.rejected)
    for project_id in sorted(arrivals):
        due.mark(connection, project_id, list(arrivals[project_id].values()), now)
        losses.note(connection, project_id, rejected[project_id], now)


def _add_arrivals(arrivals: dict[bytes, due.Arrival], parcel: Parcel) -> None:
    for block, packed in parcel.blocks:
        start, count = min([span.start for span in block.spans]), packed.span_count
        if earlier := arrivals.get(packed.trace_id):
            start, count = min(start, earlier.start), count + earlier.span_count
        arrivals[packed.trace_id] = due.Arrival(packed.trace_id, start, count)


def _keep_traces_within_limit(connection: Connection, spans: SpanStore, parcel: Parcel) -> None:
    counts = Counter(spans.stored_counts(connection, parcel.project_id, list({b.trace_id for b, _ in parcel.blocks})))
    for block, _ in parcel.blocks:
        counts[block.trace_id] += len(block.spans)
    crowded = [trace_id for trace_id, count in counts.items() if count > MAX_SPANS_PER_TRACE]
    if not crowded:
        return

    # Those counts include repeats, so near the limit only the span ids can tell.
    stored = spans.read_facts(connection, parcel.project_id, crowded)
    known = {trace_id: {span.span_id for span in stored.get(trace_id, [])} for trace_id in crowded}
    kept = []
    for block, packed in parcel.blocks:
        if (span_ids := known.get(block.trace_id)) is None:
            kept.append((block, packed))
            continue
        new = list({span.span_id: span for span in block.spans if span.span_id not in span_ids}.values())
        fitting = new[: MAX_SPANS_PER_TRACE - len(span_ids)]
        span_ids.update(span.span_id for span in fitting)
        parcel.rejected += Counter({TRACE_FULL: len(new) - len(fitting)})
        if fitting:
            block = Block(block.trace_id, fitting, block.content)
            kept.append((block, pack(parcel.project_id, block)))
    parcel.blocks = kept
