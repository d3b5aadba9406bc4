"""A call with calls of its own kind beneath it, and no tool span between, is a wrapper: only the innermost count.

So is a tool span directly above another scope's span for the same tool, or above the MCP request that carries it.
"""

from collections import Counter
from collections.abc import Iterator

from tracebell.model.span import Kind, Span
from tracebell.model.tree import children_of
from tracebell.traces.layers import combine, explains_failure, is_mcp_call, tool_name


def unwrap(spans: list[Span]) -> tuple[list[Span], dict[str, list[Span]]]:
    """The calls that are not wrappers; and by span id, each wrapped one followed by the wrappers that hold only it."""
    calls = [span for span in spans if span.llm is not None or span.tool is not None]
    wrapper_of = _wrappers(spans, calls)
    if not wrapper_of:
        return calls, {}
    calls_inside = Counter(wrapper.span_id for wrapper in wrapper_of.values())
    counted, stacks = [], {}
    for call in calls:
        if call.span_id not in calls_inside:
            stack = stacks[call.span_id] = [call]
            while (wrapper := wrapper_of.get(stack[-1].span_id)) and calls_inside[wrapper.span_id] == 1:
                stack.append(wrapper)
            counted.append(_completed(*stack))
    return counted, stacks


def _completed(call: Span, *wrappers: Span) -> Span:
    """A call takes from its wrappers the facts that it lacks, unless it is a provider call that really failed."""
    for wrapper in wrappers:
        if call.tool or not call.failed or explains_failure(wrapper):
            call = combine(call, wrapper)
    return call


def _wrappers(spans: list[Span], calls: list[Span]) -> dict[str, Span]:
    """By span id, the wrapper just above each call that has one."""
    parent_ids = {span.parent_id for span in spans}
    if not (parents := [call for call in calls if call.span_id in parent_ids]):
        return {}
    kinds = {call.kind for call in parents if call.llm}
    tools = [call for call in parents if call.tool]
    has_mcp = bool(tools) and any(map(is_mcp_call, calls))
    if tools and not has_mcp and len({call.scope for call in calls if call.tool}) == 1:
        tools = []
    if not (kinds or tools):
        return {}
    children = children_of(spans)
    wrapper_of = {call: wrapper for kind in kinds for call, wrapper in _nearest_wrappers(children, kind).items()}
    for tool in tools:
        for child in children.get(tool.span_id, ()):
            if child.scope != tool.scope and tool_name(child) == tool_name(tool):
                wrapper_of[child.span_id] = tool
        if has_mcp:
            wrapper_of.update((request.span_id, tool) for request in _mcp_requests(children, tool))
    return wrapper_of


def _mcp_requests(children: dict[str | None, list[Span]], tool: Span) -> Iterator[Span]:
    """The nearest MCP calls beneath a tool that are that tool. A framework may put the server's name before its own."""
    name = tool_name(tool) or ""
    pending = list(children.get(tool.span_id, ()))
    while pending:
        span = pending.pop()
        if not (span.tool or span.llm):
            pending += children.get(span.span_id, ())
        elif is_mcp_call(span) and f"_{name}".endswith(tuple(f"{mark}{tool_name(span)}" for mark in "_-./:")):
            yield span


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
