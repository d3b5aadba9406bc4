"""An OTLP request to the blocks that are stored. Every span passes through here, so work per span is kept small."""

from collections import Counter, defaultdict
from itertools import groupby
from operator import itemgetter

from msgspec import Struct
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tracebell.capture import dialects
from tracebell.capture.attributes import Attributes, as_name
from tracebell.capture.limits import MAX_NESTING, nests_too_deeply, with_long_values_cut
from tracebell.capture.otlp import MAX_BODY_BYTES
from tracebell.capture.otlp_protobuf import MEMBERS, ORIGIN, RESOURCE_SPANS, encode_field
from tracebell.clock import END_OF_TIME
from tracebell.errors import TooLarge
from tracebell.model.block import MAX_SPANS_PER_BLOCK, Block
from tracebell.model.project import ContentPolicy
from tracebell.model.span import MAX_SPANS_PER_TRACE, Labels, Span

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

_ZERO_TRACE_ID, _ZERO_SPAN_ID = bytes(16), bytes(8)
_ERROR = Status.STATUS_CODE_ERROR


class Capture(Struct, frozen=True):
    blocks: list[Block]
    rejected: Counter[str]
    """How many spans were rejected, by reason."""


class _Origin(Struct, frozen=True, gc=False):
    """The resource and scope of some spans, as encoded fields."""

    resource: bytes
    scope: bytes


_Accepted = tuple[Span, _Origin, bytes]


class _Rejected(Exception):
    pass


def read_request(
    request: ExportTraceServiceRequest,
    received: int,
    oldest: int = 0,
    *,
    policy: ContentPolicy = ContentPolicy.RAW,
    digest_key: bytes = b"",
) -> Capture:
    """Spans that ended before `oldest` are rejected."""
    traces: defaultdict[bytes, list[_Accepted]] = defaultdict(list)
    rejected: Counter[str] = Counter()
    for resource_spans in request.resource_spans:
        resource = _origin_field(resource_spans.resource)
        release = Attributes(resource_spans.resource.attributes).name("service.version")
        for scope_spans in resource_spans.scope_spans:
            scope = _origin_field(scope_spans.scope)
            if resource is None or scope is None:
                rejected.update(TOO_DEEP for _ in scope_spans.spans)
                continue
            origin = _Origin(resource, scope)
            for source in scope_spans.spans:
                try:
                    trace_id, encoded = source.trace_id, source.SerializeToString()
                    _check(source, trace_id, encoded)
                    span = _read_span(source, release, as_name(scope_spans.scope.name), received, oldest)
                except _Rejected as reason:
                    rejected[str(reason)] += 1
                    continue
                if len(accepted := traces[trace_id]) < MAX_SPANS_PER_TRACE:
                    accepted.append((span, origin, with_long_values_cut(source, encoded)))
                else:
                    rejected[TRACE_FULL] += 1
    return Capture(_blocks(traces), rejected)


def _origin_field(part: Resource | InstrumentationScope) -> bytes | None:
    """`None` if it nests too deeply."""
    encoded = part.SerializeToString()
    return None if nests_too_deeply(part, encoded) else encode_field(ORIGIN, with_long_values_cut(part, encoded))


def _check(source: OtlpSpan, trace_id: bytes, encoded: bytes) -> None:
    if len(trace_id) != 16 or trace_id == _ZERO_TRACE_ID:
        raise _Rejected(BAD_TRACE_ID if encoded else UNDECODABLE)
    if nests_too_deeply(source, encoded):
        raise _Rejected(TOO_DEEP)


def _read_span(source: OtlpSpan, release: str | None, scope: str | None, received: int, oldest: int) -> Span:
    span_id, parent_id = source.span_id, source.parent_span_id or _ZERO_SPAN_ID
    start = source.start_time_unix_nano
    end = max(start, source.end_time_unix_nano)
    if len(span_id) != 8 or span_id == _ZERO_SPAN_ID:
        raise _Rejected(BAD_SPAN_ID)
    if len(parent_id) != 8:
        raise _Rejected(BAD_PARENT_ID)
    if not start:
        raise _Rejected(NO_START)
    if end < oldest:
        raise _Rejected(TOO_OLD)
    if end > END_OF_TIME:
        raise _Rejected(TOO_LATE)

    name = as_name(source.name) or ""
    attributes = Attributes(source.attributes)
    kind, llm, tool = dialects.read(attributes, name)
    return Span(
        span_id=span_id.hex(),
        parent_id=None if parent_id == _ZERO_SPAN_ID else parent_id.hex(),
        kind=kind,
        name=name,
        start=start,
        end=end,
        received=received,
        failed=source.status.code == _ERROR,
        llm=llm,
        tool=tool,
        labels=Labels(release=release or attributes.name("service.version")),
        scope=scope,
    )


def _blocks(traces: dict[bytes, list[_Accepted]]) -> list[Block]:
    blocks, repeated = [], 0
    for trace_id, accepted in traces.items():
        for first in range(0, len(accepted), MAX_SPANS_PER_BLOCK):
            members = accepted[first : first + MAX_SPANS_PER_BLOCK]
            content = []
            for origin, group in groupby(members, itemgetter(1)):
                repeated += len(origin.resource) + len(origin.scope)
                if repeated > MAX_REPEATED_BYTES:
                    raise TooLarge(
                        f"The resource and scope attributes, kept with each trace, come to over "
                        f"{MAX_REPEATED_BYTES >> 20} MiB. Send fewer of them, or smaller batches."
                    )
                spans = b"".join([encode_field(MEMBERS, encoded) for _, _, encoded in group])
                scope_spans = encode_field(MEMBERS, origin.scope + spans)
                content.append(encode_field(RESOURCE_SPANS, origin.resource + scope_spans))
            blocks.append(Block(trace_id.hex(), [span for span, _, _ in members], b"".join(content)))
    return blocks
