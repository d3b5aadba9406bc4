"""A trace's spans by their parents."""

from collections import defaultdict
from collections.abc import Iterator

from tracebell.model.span import Span


def children_of(spans: list[Span]) -> dict[str | None, list[Span]]:
    """The spans as a tree under `None`, where orphans go too, and one span of each cycle of parents."""
    parent_of = {span.span_id: span.parent_id for span in spans}
    reached_from: dict[str, str] = {}
    for origin in parent_of:
        span_id: str | None = origin
        while span_id is not None and span_id in parent_of and span_id not in reached_from:
            reached_from[span_id] = origin
            span_id = parent_of[span_id]
        if span_id is not None and reached_from.get(span_id) == origin:
            parent_of[span_id] = None
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        parent_id = parent_of[span.span_id]
        children[parent_id if parent_id in parent_of else None].append(span)
    return children


def outline(spans: list[Span]) -> Iterator[tuple[Span, int]]:
    """Each span with its depth, followed by its descendants. Siblings keep their order."""
    children = children_of(spans)
    pending = [(span, 0) for span in reversed(children[None])]
    while pending:
        span, depth = pending.pop()
        yield span, depth
        pending += [(child, depth + 1) for child in reversed(children.get(span.span_id, ()))]
