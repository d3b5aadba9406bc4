"""Giving assembled runs their previews, from the stored content of a few spans of each."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from sqlalchemy import Connection

from tracebell.batching import filling
from tracebell.db.database import chunks
from tracebell.facts.previews import Sources, read_previews
from tracebell.facts.transcript import Recorded
from tracebell.model.previews import NO_PREVIEWS, Previews
from tracebell.model.trace import Trace
from tracebell.stores.blocks import HEADER_BYTES, NO_CONTENT, unpack_content, unpacked_size
from tracebell.stores.growing import Growing
from tracebell.stores.span_store import SpanStore

TRACES_AT_ONCE = 100
MOST_BYTES_AT_ONCE = 8 * 2**20  # unpacked
MOST_SPANS_READ_WHOLE = 200
"""Of a larger trace, only the blocks that hold the wanted spans are read."""

log = logging.getLogger(__name__)


class Known(NamedTuple):
    """The previews of a run that is still growing, which hold until other spans can supply them."""

    sources: Sources
    previews: Previews


def with_previews(
    connection: Connection,
    spans: SpanStore,
    project_id: int,
    traces: Sequence[Trace],
    remembered: Growing[Known] | None = None,
) -> list[Trace]:
    """A run's last previews always come from what is stored, whatever was remembered."""
    runs = [trace for trace in traces if trace.outcome]
    sources = {run.trace_id: Sources.of(run) for run in runs}
    earlier = remembered.take(project_id, sources) if remembered else {}
    growing = [run.trace_id for run in runs if run.may_grow]
    found = {each: last.previews for each in growing if (last := earlier.get(each)) and last.sources == sources[each]}
    found |= {each: NO_PREVIEWS for each, own in sources.items() if not any(own)}
    found |= _read(connection, spans, project_id, [run for run in runs if run.trace_id not in found], sources)
    if remembered:
        remembered.keep(project_id, {each: Known(sources[each], found[each]) for each in growing})
    return [replace(trace, previews=found[trace.trace_id]) if trace.outcome else trace for trace in traces]


def _read(
    connection: Connection, spans: SpanStore, project_id: int, traces: Sequence[Trace], sources: Mapping[str, Sources]
) -> Iterator[tuple[str, Previews]]:
    for some in filling(MOST_BYTES_AT_ONCE, _with_content(connection, spans, project_id, traces), _unpacked_size):
        recorded = {}
        for trace, packed in some:
            own = sources[trace.trace_id]
            if packed is not None:
                blocks: Iterable[bytes] = map(unpack_content, _from_both_ends(packed))
            else:
                read = partial(spans.read_content, connection, project_id, trace.trace_id)
                blocks = filter(None, map(read, own.span_ids))
            recorded[trace.trace_id] = dict(recorded_in(blocks, own.span_ids, own.only_answering))
        yield from [(each, previews_of(each, sources[each], held)) for each, held in recorded.items()]


def _with_content(
    connection: Connection, spans: SpanStore, project_id: int, traces: Sequence[Trace]
) -> Iterator[tuple[Trace, list[bytes] | None]]:
    """Each with its packed blocks, unless it is too large to be read whole."""
    for some in chunks(traces, TRACES_AT_ONCE):
        small = {trace.trace_id: list[bytes]() for trace in some if len(trace.spans) <= MOST_SPANS_READ_WHOLE}
        packed = small | spans.read_packed_content(connection, project_id, list(small))
        yield from ((trace, packed.get(trace.trace_id)) for trace in some)


def _unpacked_size(with_content: tuple[Trace, list[bytes] | None]) -> int:
    if (packed := with_content[1]) is None:
        return MOST_BYTES_AT_ONCE
    return sum([unpacked_size(block[:HEADER_BYTES]) for block in packed if block != NO_CONTENT])


def previews_of(trace_id: str, sources: Sources, recorded: Mapping[str, Recorded]) -> Previews:
    try:
        return read_previews(sources, lambda span: recorded.get(span.span_id)) if recorded else NO_PREVIEWS
    except Exception:  # no text is worth a trace that goes unjudged
        log.exception("trace %s has no previews", trace_id)
        return NO_PREVIEWS


def _from_both_ends(blocks: list[bytes]) -> list[bytes]:
    """A run's question is in one of its first spans, and its answer in one of its last."""
    return blocks[:1] + blocks[:0:-1]


def recorded_in(
    blocks: Iterable[bytes], span_ids: set[str], without_prompt: str | None = None
) -> Iterator[tuple[str, Recorded]]:
    """It takes no block more than it needs."""
    wanted = set(map(bytes.fromhex, span_ids))
    for block in blocks if wanted else ():
        for resource_spans in ExportTraceServiceRequest.FromString(block).resource_spans:
            for scope_spans in resource_spans.scope_spans:
                for span in scope_spans.spans:
                    if (raw_id := span.span_id) in wanted:
                        wanted.remove(raw_id)
                        if found := Recorded.in_otlp(span, needs_prompt=raw_id.hex() != without_prompt):
                            yield raw_id.hex(), found
        if not wanted:
            return
