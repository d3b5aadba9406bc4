"""What history keeps of a trace and of a call. A new field also needs its column in a migration of each store."""

from collections.abc import Collection
from operator import attrgetter

from msgspec import Struct, structs

from tracebell.clock import HOUR, MILLISECOND
from tracebell.model.fields import Count, Dimension, Measure, Peak, SpanId, TraceId
from tracebell.model.firing import Offender
from tracebell.model.outcome import BREAKDOWNS
from tracebell.model.span import Kind, Labels, LlmFacts
from tracebell.model.tags import tags_text
from tracebell.model.trace import UNKNOWN_MODEL, Trace, known_sum, labels_of

TAG_LETTERS = {
    "model": "m",
    "tool": "t",
    "agent": "a",
    "service": "s",
    "environment": "e",
    "release": "r",
    "failed_tool": "f",
}
"""The things of which one trace can have several. A tag is the letter and the value."""

_BETWEEN_TAGS = "\x1f"
_NO_FACTS = LlmFacts()
_MODEL, _CALLED, _FAILED = TAG_LETTERS["model"], TAG_LETTERS["tool"], TAG_LETTERS["failed_tool"]
_LABEL_LETTERS = {name: letter for name, letter in TAG_LETTERS.items() if name in Labels.__struct_fields__}
_tagged_labels = attrgetter(*_LABEL_LETTERS)
_KIND_NAMES = {kind: str(kind) for kind in Kind}
_LLM, _TOOL = Kind.LLM, Kind.TOOL  # reaching a member through its enum is slow


class TraceRow(Struct, frozen=True, gc=False):
    trace_id: TraceId
    name: str
    start: int
    end: int
    span_count: Count
    failed: Dimension[bool]
    """Whether its root or any of its calls failed."""
    llm_calls: Count
    tool_calls: Count
    failed_tool_calls: Count
    unpriced_calls: Count
    prompt_tokens: Measure[int | None]
    completion_tokens: Measure[int | None]
    cost: Measure[int | None]
    session_id: str | None
    user_id: str | None
    agent: Dimension[str | None]
    service: Dimension[str | None]
    environment: Dimension[str | None]
    release: Dimension[str | None]
    tags: str
    is_run: Dimension[bool]
    outcome: Dimension[str | None]
    error_type: Dimension[str | None]
    runner: Dimension[str]
    """Its agent, as rules and failure classes name it."""
    environment_key: Dimension[str]
    """Its environment in lower case, or empty."""
    has_root: Dimension[bool]
    is_only_proxied: Dimension[bool]
    last_call_failed: Dimension[bool]
    ends_on_tool_request: bool | None
    """Of a finished run whose last reply or finish reason is known."""
    duration_ms: int
    closing_span: str
    """The id of the span that shows how it ended."""
    received: int
    """When its last span arrived."""
    input: str | None
    output: str | None
    error: str | None
    folded_previews: str | None
    cache_read_tokens: Measure[int | None]
    project_tags: str | None
    """As `tags_text` writes them."""

    @classmethod
    def of(cls, trace: Trace) -> "TraceRow":
        spans, root = trace.spans, trace.root
        llm_facts = [step.llm for step in trace.steps if step.llm]
        failures = [step.kind for step in trace.steps if step.failed]
        used = llm_facts or [each.llm for each in trace.sums if each.llm]
        start, end, lead, last_call = trace.start, trace.end, trace.lead(spans[0]), trace.last_call
        closing_facts = last_call.llm if last_call and trace.finished else None
        return cls(
            trace_id=trace.trace_id,
            name=(root or spans[0]).name,
            start=start - lead,
            end=end - lead,
            span_count=len(spans),
            failed=bool(failures or (root and root.failed)),
            llm_calls=len(llm_facts),
            tool_calls=len(trace.steps) - len(llm_facts),
            failed_tool_calls=failures.count(_TOOL),
            unpriced_calls=len([call for call in trace.calls if call.is_unpriced]),
            prompt_tokens=known_sum([facts.prompt_tokens for facts in used]),
            completion_tokens=known_sum([facts.completion_tokens for facts in used]),
            cost=trace.cost,
            **structs.asdict(trace.labels),
            tags=_tags_of(trace),
            is_run=trace.outcome is not None,
            outcome=trace.outcome and str(trace.outcome),
            error_type=trace.error_type,
            runner=trace.runner,
            environment_key=trace.environment_key,
            has_root=root is not None,
            is_only_proxied=trace.is_only_proxied,
            last_call_failed=bool(last_call and last_call.failed),
            ends_on_tool_request=closing_facts.asks_for_tool if closing_facts else None,
            duration_ms=(end - start) // MILLISECOND,
            closing_span=(trace.ended_by or root or spans[-1]).span_id,
            received=trace.received,
            **structs.asdict(trace.previews),
            folded_previews=trace.previews.folded,
            cache_read_tokens=known_sum([facts.cache_read_tokens for facts in used]),
            project_tags=tags_text(trace.tags),
        )

    @property
    def offender(self) -> Offender:
        return Offender(self.trace_id, self.closing_span, self.end, self.received)


class CallRow(Struct, frozen=True, gc=False):
    start: int
    span_id: SpanId
    trace_id: TraceId
    kind: Dimension[str]
    name: Dimension[str]
    """The model or the tool. Empty for an unknown model."""
    failed: Dimension[bool]
    exact: Dimension[bool]
    """Whether the duration was measured, not inferred."""
    duration_ms: int
    prompt_tokens: Measure[int | None]
    completion_tokens: Measure[int | None]
    cost: Measure[int | None]
    received: Peak[int]
    runner: Dimension[str]
    """Like the next two, its trace's."""
    environment_key: Dimension[str]
    release: Dimension[str | None]
    is_fatal: Dimension[bool]
    """Whether it failed in a run whose last LLM call failed."""
    failed_by_text: Dimension[bool]
    unanswered: Dimension[bool]
    """Whether an LLM call did not fail, and has no finish reason, completion tokens or reply."""
    cancelled: Dimension[bool]
    cache_read_tokens: Measure[int | None]
    unpriced_calls: Count
    outside_run: Dimension[bool]
    hours_late: Dimension[int]
    """How many hours of the clock lie between its trace's start and its own."""
    runs: Count
    """1 on a trace's first call to each model or tool, so that the sum counts the runs that made one."""
    failed_runs: Count

    @classmethod
    def all_of(cls, trace: Trace, row: TraceRow) -> "list[CallRow]":
        rows, called = [], set()
        outside_run, first_hour, has_broken = not row.is_run, row.start // HOUR, row.outcome in BREAKDOWNS
        for call in trace.calls:
            llm, failed = call.llm or _NO_FACTS, call.failed
            start, duration_ms = call.start - trace.lead(call), (call.end - call.start) // MILLISECOND
            name = (llm.model or "") if call.llm else call.name
            is_fatal = failed and row.last_call_failed
            failed_by_text = failed and bool(call.tool and call.tool.failed_by_text)
            unanswered = call.kind is _LLM and not failed and llm.is_blank
            unpriced_calls = int(call.is_unpriced)
            runs = 0 if (callee := (call.llm is None, name)) in called else 1
            called.add(callee)
            rows.append(
                cls(  # by position, since so many keywords would double the time
                    start,
                    call.span_id,
                    row.trace_id,
                    _KIND_NAMES[call.kind],
                    name,
                    failed,
                    call.exact,
                    duration_ms,
                    llm.prompt_tokens,
                    llm.completion_tokens,
                    call.cost,
                    call.received,
                    row.runner,
                    row.environment_key,
                    row.release,
                    is_fatal,
                    failed_by_text,
                    unanswered,
                    bool(llm.cancelled),
                    llm.cache_read_tokens,
                    unpriced_calls,
                    outside_run,
                    start // HOUR - first_hour,
                    runs,
                    runs if has_broken else 0,
                )
            )
        return rows

    @property
    def offender(self) -> Offender:
        return Offender(self.trace_id, self.span_id, self.start + self.duration_ms * MILLISECOND, self.received)


def joined_tags(tags: Collection[str]) -> str:
    """As one text, in which that of any one of them can be searched for."""
    return _BETWEEN_TAGS.join(["", *sorted(tags), ""])


def split_tags(text: str) -> list[str]:
    return text.split(_BETWEEN_TAGS)


def _tags_of(trace: Trace) -> str:
    tags = {_MODEL + (call.llm.model or UNKNOWN_MODEL) if call.llm else _CALLED + call.name for call in trace.calls}
    tags.update([_FAILED + step.name for step in trace.steps if step.failed and not step.llm])
    for values in set(map(_tagged_labels, [trace.labels, *labels_of(trace.spans)])):
        tags.update([letter + value for letter, value in zip(_LABEL_LETTERS.values(), values, strict=True) if value])
    return joined_tags(tags)
