"""A trace in one row."""

from msgspec import Struct, structs

from tracebell.model.span import Kind
from tracebell.model.trace import Trace, known_sum


class TraceSummary(Struct, frozen=True, gc=False):
    """The fields are in the order of their columns in the span store."""

    trace_id: str
    name: str
    start: int
    end: int
    span_count: int
    failed: bool
    """Whether its root or any of its calls failed."""
    llm_calls: int
    tool_calls: int
    failed_tool_calls: int
    unpriced_calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    cost: int | None
    session_id: str | None
    user_id: str | None
    agent: str | None
    service: str | None
    environment: str | None
    release: str | None

    @classmethod
    def of(cls, trace: Trace) -> "TraceSummary":
        llm_facts = [step.llm for step in trace.steps if step.llm]
        failures = [step.kind for step in trace.steps if step.failed]
        return cls(
            trace_id=trace.trace_id,
            name=(trace.root or trace.spans[0]).name,
            start=trace.start,
            end=max([span.end for span in trace.spans]),
            span_count=len(trace.spans),
            failed=bool(failures or (trace.root and trace.root.failed)),
            llm_calls=len(llm_facts),
            tool_calls=len(trace.steps) - len(llm_facts),
            failed_tool_calls=failures.count(Kind.TOOL),
            unpriced_calls=len(
                [c for c in trace.steps + trace.embeddings if c.llm and c.cost is None and not c.failed]
            ),
            prompt_tokens=known_sum([facts.prompt_tokens for facts in llm_facts]),
            completion_tokens=known_sum([facts.completion_tokens for facts in llm_facts]),
            cost=trace.cost,
            **structs.asdict(trace.labels),
        )
