"""Turns a trace's spans, as they arrived, into its counted and priced calls."""

from operator import attrgetter

from msgspec.structs import replace

from tracebell.capture.pricing import Prices
from tracebell.capture.wrappers import unwrap
from tracebell.model.span import Kind, Span
from tracebell.model.trace import Step, Trace

_IN_TIME = attrgetter("start", "end", "span_id")


def assemble(trace_id: str, spans: list[Span], prices: Prices, quiet: bool = False) -> Trace:
    """`spans` is not empty. Neither their order nor repeats among them change the result."""
    spans = sorted(_distinct(spans), key=_IN_TIME)
    steps: list[Step] = []
    embeddings: list[Step] = []
    total = None
    for span in unwrap(spans):
        if span.llm is not None:
            name, cost = span.name, prices.cost(span.llm, span.start)
            if cost is not None:
                total = (total or 0) + cost
        elif span.tool is not None:
            name, cost = span.tool.name or span.name, None
        else:
            continue
        exact = span.timing == "exact"
        step = Step(
            span.span_id, span.kind, name, span.start, span.end, span.received, span.failed, exact, span.llm, cost
        )
        (embeddings if span.kind is Kind.EMBEDDING else steps).append(step)
    root = next((span for span in spans if span.parent_id is None), None)
    return Trace(trace_id, spans, steps, embeddings, total, root, quiet)


def _distinct(spans: list[Span]) -> list[Span]:
    by_id: dict[str, Span] = {}
    for span in spans:
        kept = by_id.setdefault(span.span_id, span)
        if kept is not span:
            by_id[span.span_id] = _one_of(kept, span)
    return list(by_id.values())


def _one_of(one: Span, other: Span) -> Span:
    """Of two copies, the later to end or else an arbitrary but fixed choice, received when the first was."""
    received = min(one.received, other.received)
    one, other = replace(one, received=received), replace(other, received=received)
    return one if one == other else max(one, other, key=lambda span: (span.end, repr(span)))
