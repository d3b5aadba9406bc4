"""The unit in which spans are stored."""

from msgspec import Struct

from tracebell.model.span import Span

MAX_SPANS_PER_BLOCK = 1_000  # so that showing one span of a huge trace unpacks little


class Block(Struct, frozen=True, gc=False):
    """Spans of one trace that came in one request. They compress well together, as each call repeats the last."""

    trace_id: str
    spans: list[Span]
    content: bytes
    """The same spans whole, as an OTLP protobuf request."""
