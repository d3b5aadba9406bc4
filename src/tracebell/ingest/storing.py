"""Storing a request's spans, with the marks that make their traces due."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from sqlalchemy import Connection

from tracebell.accounts import projects
from tracebell.db.database import Database, Lane
from tracebell.errors import NotFound
from tracebell.ingest import losses, rosters
from tracebell.ingest.reading import TRACE_FULL, Capture
from tracebell.ingest.rosters import Roster
from tracebell.model.block import Block
from tracebell.model.span import MAX_SPANS_PER_TRACE, PROXY_SCOPE, Span
from tracebell.stores.blocks import PackedBlock, pack
from tracebell.stores.span_changes import SpanChange, changing_spans, delete_if_gone
from tracebell.stores.span_store import SpanStore
from tracebell.sweep import due, receipts

LARGE_SHARE = 0.1  # of the limit on a trace's spans
CATCH_UP_SECONDS = 2.0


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
    """Within the caller's transaction, so for a store that shares the database."""
    _store(SpanChange.within(connection), spans, parcels, now)


def commit(database: Database, spans: SpanStore, parcels: Sequence[Parcel], now: int) -> None:
    """Raises `NotFound` if one of the projects has been deleted."""
    try:
        with changing_spans(database, spans, Lane.FREE) as change:
            _store(change, spans, parcels, now)
    except _Orphaned as orphaned:
        for project_id in {parcel.project_id for parcel in parcels}:
            delete_if_gone(database, spans, project_id)
        raise NotFound("no such project") from orphaned


def _store(change: SpanChange, spans: SpanStore, parcels: Sequence[Parcel], now: int) -> None:
    """Rows that other processes also write are written last, once each and in key order, so that none deadlock."""
    by_project: defaultdict[int, list[Parcel]] = defaultdict(list)
    for parcel in sorted(parcels, key=attrgetter("project_id")):
        by_project[parcel.project_id].append(parcel)
    with change.read() as connection:
        for project_id in by_project:
            (projects.hold if spans.shares_database else projects.get)(connection, project_id)
    large = {project_id: _large_traces(change, spans, project_id, own) for project_id, own in by_project.items()}
    for parcel in parcels:
        _trim(parcel, large[parcel.project_id])
    spans.append(change.connection, [packed for parcel in parcels for _, packed in parcel.blocks])
    with change.write() as connection:
        if not spans.shares_database:
            _hold_again(connection, by_project)
        for project_id, own in by_project.items():
            due.mark(connection, project_id, _arrivals(own), now)
            if not spans.shares_database:
                receipts.keep(connection, project_id, [block for parcel in own for block, _ in parcel.blocks])
            for trace_id, roster in sorted(large[project_id].items()):
                roster.save(connection, project_id, trace_id, MAX_SPANS_PER_TRACE)
            if rejections := [parcel.rejected for parcel in own if parcel.rejected]:
                losses.note(connection, project_id, sum(rejections, Counter()), now)


class _Orphaned(NotFound):
    """A project was deleted while its spans were on their way to a store outside the database."""


def _hold_again(connection: Connection, project_ids: Iterable[int]) -> None:
    try:
        for project_id in project_ids:
            projects.hold(connection, project_id)
    except NotFound as error:
        raise _Orphaned(str(error)) from error


def _arrivals(parcels: Sequence[Parcel]) -> list[due.Arrival]:
    arrivals: dict[bytes, due.Arrival] = {}
    for parcel in parcels:
        for block, packed in parcel.blocks:
            start, count = min([span.start for span in block.spans]), packed.span_count
            is_pressing = any(map(_tells_the_end, reversed(block.spans)))
            if earlier := arrivals.get(packed.trace_id):
                start, count = min(start, earlier.start), count + earlier.span_count
                is_pressing = is_pressing or earlier.is_pressing
            arrivals[packed.trace_id] = due.Arrival(packed.trace_id, start, count, is_pressing)
    return list(arrivals.values())


def _tells_the_end(span: Span) -> bool:
    """A root, the circuit breaker's stop, or the app's report of a failure."""
    is_root = span.parent_id is None and span.scope != PROXY_SCOPE
    return is_root or span.ending == "stopped" or span.reported_failure is not None


def _large_traces(change: SpanChange, spans: SpanStore, project_id: int, parcels: list[Parcel]) -> dict[str, Roster]:
    """A trace gets its roster long before the limit, while reading it whole, once, is still cheap.

    Counting a trace's spans visits each of its blocks, so that is done only when it may have doubled.
    """
    counts: defaultdict[str, int] = defaultdict(int)
    for parcel in parcels:
        for block, packed in parcel.blocks:
            counts[block.trace_id] += packed.span_count
    with change.read() as connection:
        large = rosters.of(connection, project_id, list(counts))
        arrived = due.arrived(connection, project_id, list(counts))
    others = [each for each, count in counts.items() if each not in large and _may_double(arrived.get(each, 0), count)]
    for trace_id, count in spans.stored_counts(change.connection, project_id, others).items():
        counts[trace_id] += count
    if grown := [trace_id for trace_id in others if counts[trace_id] > MAX_SPANS_PER_TRACE * LARGE_SHARE]:
        stored = _read_whole(change, spans, project_id, grown)
        for trace_id in grown:
            large[trace_id] = Roster()
            large[trace_id].add(span.span_id for span in stored.get(trace_id, ()))
    return large


def _may_double(before: int, added: int) -> bool:
    """Whether the count reaches the next power of two."""
    return (before + added).bit_length() > before.bit_length()


def _read_whole(change: SpanChange, spans: SpanStore, project_id: int, trace_ids: list[str]) -> dict[str, list[Span]]:
    with change.read() as connection:
        expected = receipts.of(connection, project_id, trace_ids)
    stored = spans.read_facts(change.connection, project_id, trace_ids)
    if not receipts.unmet(expected, stored):
        return stored
    spans.catch_up(CATCH_UP_SECONDS)
    return spans.read_facts(change.connection, project_id, trace_ids)


def _trim(parcel: Parcel, large: dict[str, Roster]) -> None:
    """Large traces keep only the spans that are new and that fit, and their rosters gain those.

    The parcel gets a new list and a new counter, so another may share the old ones.
    """
    kept = []
    for block, packed in parcel.blocks:
        if (roster := large.get(block.trace_id)) is None:
            kept.append((block, packed))
            continue
        new: dict[str, Span] = {}
        for span in block.spans:
            if span.span_id not in roster:
                new.setdefault(span.span_id, span)
        fitting = list(new.values())[: max(MAX_SPANS_PER_TRACE - len(roster), 0)]
        roster.add(span.span_id for span in fitting)
        parcel.rejected = parcel.rejected + Counter({TRACE_FULL: len(new) - len(fitting)})
        if len(fitting) == len(block.spans):
            kept.append((block, packed))
        elif fitting:
            block = Block(block.trace_id, fitting, block.content)
            kept.append((block, pack(parcel.project_id, block)))
    parcel.blocks = kept
