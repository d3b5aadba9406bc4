"""An OTLP request to the blocks that are stored. Every span passes through here, so work per span is kept small."""

from collections import Counter, defaultdict
from itertools import groupby
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan

from tracebell.batching import filling
from tracebell.clock import END_OF_TIME
from tracebell.errors import TooLarge
from tracebell.facts.reader import NO_SPAN_ID, FactReader
from tracebell.ingest.key_labels import labelled
from tracebell.ingest.origins import Rules, read_origin
from tracebell.ingest.tagging import read_tags
from tracebell.model.block import MAX_SPANS_PER_BLOCK, Block
from tracebell.model.project import ContentPolicy
from tracebell.model.span import MAX_SPANS_PER_TRACE, NO_LABELS, Labels, Span
from tracebell.otlp.bodies import MAX_BODY_BYTES
from tracebell.otlp.limits import MAX_NESTING, nests_too_deeply, with_long_values_cut
from tracebell.otlp.protobuf_codec import encode_resource_spans
from tracebell.pieces import Pieces, at_once
from tracebell.privacy.redaction import Redactor

UNDECODABLE = f"empty or undecodable (a wrong type, invalid UTF-8, or nesting over {MAX_NESTING} levels)"
BAD_TRACE_ID = "trace id is not 16 bytes (32 hex digits), or is all zero"
BAD_SPAN_ID = "span id is not 8 bytes (16 hex digits), or is all zero"
BAD_PARENT_ID = "parent span id is not 8 bytes (16 hex digits)"
NO_START = "no start time"
TOO_OLD = "older than the project's retention"
TOO_LATE = "time is past the year 2200"
TOO_DEEP = f"attributes nest more than {MAX_NESTING} levels"
TRACE_FULL = f"trace has more than {MAX_SPANS_PER_TRACE:,} spans"

MAX_REPEATED_BYTES = 4 * MAX_BODY_BYTES  # every block repeats its resource, so a small request could fill the memory
SPANS_PER_STEP = 128  # one step over many spans keeps its code and tables in the processor's caches
BYTES_PER_STEP = 2**20  # so that other projects soon get their turn

_ZERO_TRACE_ID = bytes(16)


class Capture(Struct, frozen=True):
    blocks: list[Block]
    rejected: Counter[str]
    """How many spans were rejected, by reason."""


_Accepted = tuple[Span, tuple[bytes, bytes], bytes]
"""Its facts, the fields of its resource and scope, and its encoding."""


def read_request(
    request: ExportTraceServiceRequest,
    received: int,
    oldest: int = 0,
    *,
    policy: ContentPolicy = ContentPolicy.RAW,
    digest_key: bytes = b"",
    tag_keys: tuple[str, ...] = (),
) -> Capture:
    return at_once(read_in_pieces(request, received, oldest, policy, digest_key, tag_keys=tag_keys))


def read_in_pieces(
    request: ExportTraceServiceRequest,
    received: int,
    oldest: int,
    policy: ContentPolicy,
    digest_key: bytes,
    key_labels: Labels = NO_LABELS,
    tag_keys: tuple[str, ...] = (),
) -> Pieces[Capture]:
    """Spans that ended before `oldest` are rejected. `policy` decides what is stored, and may change `request`."""
    traces: defaultdict[bytes, list[_Accepted]] = defaultdict(list)
    rejected: Counter[str] = Counter()
    redactor, has_key_labels = Redactor(policy, digest_key), key_labels != NO_LABELS
    rules = Rules(policy, digest_key, tag_keys)
    for resource_spans in request.resource_spans:
        resource = yield from read_origin(resource_spans.resource, rules)
        for scope_spans in resource_spans.scope_spans:
            scope = yield from read_origin(scope_spans.scope, rules)
            if resource is None or scope is None:
                rejected.update(TOO_DEEP for _ in scope_spans.spans)
                continue
            facts = FactReader(resource.labels, scope.scope_name, received, redactor.name, digest_key)
            origins = resource.field, scope.field
            for first in range(0, len(scope_spans.spans), SPANS_PER_STEP):
                sound = yield from _sound(scope_spans.spans[first : first + SPANS_PER_STEP], oldest, rejected)
                spans = []
                for some in filling(BYTES_PER_STEP, sound, lambda each: len(each[1])):
                    spans += yield from facts.read([source for source, _ in some])  # before redaction changes them
                for span, (source, encoded) in zip(spans, sound, strict=True):
                    if tag_keys:
                        span = replace(span, tags=read_tags(source.attributes, tag_keys, redactor, resource.tags))
                    if len(accepted := traces[source.trace_id]) >= MAX_SPANS_PER_TRACE:
                        rejected[TRACE_FULL] += 1
                        continue
                    if (kept := (yield from redactor.apply(source, encoded))) is not encoded:
                        span = facts.without_secrets(span)
                    if has_key_labels:
                        span = labelled(span, key_labels)
                    accepted.append((span, origins, with_long_values_cut(source, kept)))
                    yield
    return Capture(_blocks(traces), rejected)


def _sound(sources: list[OtlpSpan], oldest: int, rejected: Counter[str]) -> Pieces[list[tuple[OtlpSpan, bytes]]]:
    """With their encodings. The others are counted in `rejected`."""
    sound = []
    for source in sources:
        if fault := _fault(source, encoded := source.SerializeToString(), oldest):
            rejected[fault] += 1
        else:
            sound.append((source, encoded))
        yield
    return sound


def _fault(source: OtlpSpan, encoded: bytes, oldest: int) -> str | None:
    """Why the span is rejected, if it is."""
    if len(trace_id := source.trace_id) != 16 or trace_id == _ZERO_TRACE_ID:
        return BAD_TRACE_ID if encoded else UNDECODABLE
    if nests_too_deeply(source, encoded):
        return TOO_DEEP
    if len(span_id := source.span_id) != 8 or span_id == NO_SPAN_ID:
        return BAD_SPAN_ID
    if len(source.parent_span_id) not in (0, 8):
        return BAD_PARENT_ID
    if not (start := source.start_time_unix_nano):
        return NO_START
    if (end := max(start, source.end_time_unix_nano)) < oldest:
        return TOO_OLD
    return TOO_LATE if end > END_OF_TIME else None


def _blocks(traces: dict[bytes, list[_Accepted]]) -> list[Block]:
    blocks, repeated = [], 0
    for trace_id, accepted in traces.items():
        for first in range(0, len(accepted), MAX_SPANS_PER_BLOCK):
            members = accepted[first : first + MAX_SPANS_PER_BLOCK]
            content = []
            for (resource, scope), group in groupby(members, itemgetter(1)):
                repeated += len(resource) + len(scope)
                if repeated > MAX_REPEATED_BYTES:
                    raise TooLarge(
                        f"The resource and scope attributes, kept with each trace, come to over "
                        f"{MAX_REPEATED_BYTES >> 20} MiB. Send fewer of them, or smaller batches."
                    )
                content += encode_resource_spans(resource, scope, [encoded for _, _, encoded in group])
            blocks.append(Block(trace_id.hex(), [span for span, _, _ in members], b"".join(content)))
    return blocks
