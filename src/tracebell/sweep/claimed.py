"""Reading claimed traces from a store that may lag, and learning which of them were taken away meanwhile."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Connection

from tracebell.db.database import Database, Lane
from tracebell.model.span import Span
from tracebell.stores.blocks import unpack_facts
from tracebell.stores.growing import Growing
from tracebell.stores.span_changes import changing_spans
from tracebell.stores.span_store import SpanStore
from tracebell.sweep import due, receipts
from tracebell.sweep.faults import SWEEP_ITSELF
from tracebell.sweep.states import DetectorError


class Unpacked(NamedTuple):
    blocks: list[bytes]
    spans: list[Span]


class Sighting(NamedTuple):
    stored: dict[str, list[Span]]
    """The traces to judge."""
    unseen_since: dict[str, int]
    """For each trace that the read did not show whole, when the spans came that it waits for."""
    overdue: list[DetectorError]
    unpacked: dict[str, Unpacked]
    """For the next sweep, which need not unpack these blocks again."""


def read(
    connection: Connection,
    spans: SpanStore,
    project_id: int,
    claims: Sequence[due.Claim],
    now: int,
    growing: Growing[Unpacked],
) -> Sighting:
    """A young trace waits until it shows whole. An older one is judged as far as it shows, as it may never rest."""
    trace_ids = [claim.trace_id for claim in claims]
    expected = {} if spans.shares_database else receipts.of(connection, project_id, trace_ids)
    packed, earlier = spans.read_packed_facts(connection, project_id, trace_ids), growing.take(project_id, trace_ids)
    unpacked = {trace_id: _unpacked(blocks, earlier.get(trace_id)) for trace_id, blocks in packed.items()}
    sighting = Sighting({trace_id: each.spans for trace_id, each in unpacked.items()}, {}, [], unpacked)
    for trace_id, missing in receipts.unmet(expected, sighting.stored).items():
        times = sorted(receipt.received for receipt in missing)
        sighting.unseen_since[trace_id] = next((at for at in times if at > now - due.OVERDUE_AFTER), times[0])
        if times[0] <= now - due.OVERDUE_AFTER:
            message = f"ClickHouse does not show all the spans of trace {trace_id} that it took"
            sighting.overdue.append(DetectorError(SWEEP_ITSELF, message))
        if min(receipt.received for receipt in expected[trace_id]) > now - due.LONGEST_WAIT:
            sighting.stored.pop(trace_id, None)
    return sighting


def _unpacked(blocks: list[bytes], earlier: Unpacked | None) -> Unpacked:
    done, spans = earlier if earlier and blocks[: len(earlier.blocks)] == earlier.blocks else ([], [])
    return Unpacked(blocks, spans + [span for facts in blocks[len(done) :] for span in unpack_facts(facts)])


@contextmanager
def concluding(
    database: Database, spans: SpanStore, project_id: int, trace_ids: set[str], claimed_at: int
) -> Iterator[tuple[Connection, set[str], set[str]]]:
    """The write that ends a sweep, the traces whose claims were lost, and those of them that were erased."""
    checked: set[str] = set()
    erased: set[str] = set()
    with changing_spans(database, spans, Lane.INCIDENTS, project_id) as change:
        while True:
            with change.write() as connection:
                lost = due.lost(connection, project_id, trace_ids, claimed_at)
                if lost <= checked:
                    yield connection, lost, erased
                    return
            checked, erased = lost, spans.clear_erased(change.connection, project_id, list(lost))
