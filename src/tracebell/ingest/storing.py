"""Storing a request's spans, with the marks that make their traces due."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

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
    by_project = {parcel.project_id: list[Parcel]() for parcel in sorted(parcels, key=attrgetter("project_id"))}
    for parcel in parcels:
        by_project[parcel.project_id].append(parcel)
    for project_id, own in by_project.items():
        _keep_traces_within_limit(connection, spans, project_id, own)
    spans.append(connection, [packed for parcel in parcels for _, packed in parcel.blocks])
    for project_id, own in by_project.items():
        due.mark(connection, project_id, _arrivals(own), now)
        losses.note(connection, project_id, sum((parcel.rejected for parcel in own), Counter()), now)


def _arrivals(parcels: Sequence[Parcel]) -> list[due.Arrival]:
    arrivals: dict[bytes, due.Arrival] = {}
    for parcel in parcels:
        for block, packed in parcel.blocks:
            start, count = min([span.start for span in block.spans]), packed.span_count
            if earlier := arrivals.get(packed.trace_id):
                start, count = min(start, earlier.start), count + earlier.span_count
            arrivals[packed.trace_id] = due.Arrival(packed.trace_id, start, count)
    return list(arrivals.values())


def _keep_traces_within_limit(connection: Connection, spans: SpanStore, project_id: int, parcels: list[Parcel]) -> None:
    blocks = [block for parcel in parcels for block, _ in parcel.blocks]
    counts = Counter(spans.stored_counts(connection, project_id, list({block.trace_id for block in blocks})))
    for block in blocks:
        counts[block.trace_id] += len(block.spans)
    crowded = [trace_id for trace_id, count in counts.items() if count > MAX_SPANS_PER_TRACE]
    if not crowded:
        return

    # Those counts include repeats, so near the limit only the span ids can tell.
    stored = spans.read_facts(connection, project_id, crowded)
    known = {trace_id: {span.span_id for span in stored.get(trace_id, [])} for trace_id in crowded}
    for parcel in parcels:
        _trim(parcel, known)


def _trim(parcel: Parcel, known: dict[str, set[str]]) -> None:
    """`known` holds the span ids of the traces that are near the limit, and gains those that are kept."""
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
