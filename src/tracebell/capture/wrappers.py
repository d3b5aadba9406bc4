"""A call with calls of its own kind beneath it, and no tool span between, is a wrapper: only the innermost count."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from tracebell.model.span import Kind, Span, fill_gaps


def unwrap(spans: list[Span]) -> list[Span]:
    """`spans` without the wrappers. A wrapper's only call takes from it the facts that it lacks, unless it failed."""
    parent_ids = {span.parent_id for span in spans}
    kinds = {span.kind for span in spans if span.llm is not None and span.span_id in parent_ids}
    if not kinds:
        return spans
    children = _children(spans)
    wrapper_of = {call: wrapper for kind in kinds for call, wrapper in _nearest_wrappers(children, kind).items()}
    calls_inside = Counter(wrapper.span_id for wrapper in wrapper_of.values())

    def completed(call: Span) -> Span:
        wrapper = None if call.failed else wrapper_of.get(call.span_id)
        while wrapper and wrapper.llm and call.llm and calls_inside[wrapper.span_id] == 1:
            call = replace(call, llm=fill_gaps(call.llm, wrapper.llm))
            wrapper = wrapper_of.get(wrapper.span_id)
        return call

    return [completed(span) for span in spans if span.span_id not in calls_inside]


def _nearest_wrappers(children: dict[str | None, list[Span]], kind: Kind) -> dict[str, Span]:
    """By span id, the wrapper just above each call of this kind that has one."""
    wrapper_of = {}
    pending: list[tuple[str | None, Span | None]] = [(None, None)]
    while pending:
        parent_id, wrapper = pending.pop()
        for span in children.get(parent_id, ()):
            if span.kind is kind:
                if wrapper:
                    wrapper_of[span.span_id] = wrapper
                pending.append((span.span_id, span))
            elif span.kind is Kind.TOOL:
                pending.append((span.span_id, None))
            else:
                pending.append((span.span_id, wrapper))
    return wrapper_of


def _children(spans: list[Span]) -> dict[str | None, list[Span]]:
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
