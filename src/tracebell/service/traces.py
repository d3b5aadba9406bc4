"""Reading traces."""

import re
from typing import Annotated

import msgspec

from tracebell.accounts import access
from tracebell.accounts.access import Actor, Right
from tracebell.capture.assembly import assemble
from tracebell.capture.pricing import Prices
from tracebell.clock import MILLISECOND
from tracebell.errors import NotFound
from tracebell.model.money import to_dollars
from tracebell.model.span import Kind, LlmFacts, Span, Timing
from tracebell.model.summary import TraceSummary
from tracebell.model.trace import Step, Trace
from tracebell.service.installation import Installation
from tracebell.service.paging import Number, Page, Paging
from tracebell.service.shapes import Time, View, precise_time

_TRACE_ID = r"\A[0-9a-f]{32}\Z"
_START_AND_ID = tuple[Number, Annotated[str, msgspec.Meta(pattern=_TRACE_ID)]]


class TraceView(View):
    """A total with nothing known is null."""

    trace_id: str
    llm_calls: int
    tool_calls: int
    failed_tool_calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    cost_usd: float | None
    name: str
    start: Time
    duration_ms: float
    span_count: int
    failed: bool
    """Whether its root or any of its calls failed."""
    unpriced_calls: int
    """Calls that `cost_usd` leaves out."""
    release: str | None

    @classmethod
    def of(cls, summary: TraceSummary) -> "TraceView":
        return cls(
            trace_id=summary.trace_id,
            llm_calls=summary.llm_calls,
            tool_calls=summary.tool_calls,
            failed_tool_calls=summary.failed_tool_calls,
            prompt_tokens=summary.prompt_tokens,
            completion_tokens=summary.completion_tokens,
            cost_usd=to_dollars(summary.cost),
            name=summary.name,
            start=precise_time(summary.start),
            duration_ms=(summary.end - summary.start) / MILLISECOND,
            span_count=summary.span_count,
            failed=summary.failed,
            unpriced_calls=summary.unpriced_calls,
            release=summary.release,
        )


class SpanView(View):
    """A fact that is unknown, or that does not apply to the span's kind, is null."""

    span_id: str
    parent_id: str | None
    kind: Kind
    name: str
    timing: Timing
    start: Time
    end: Time
    duration_ms: float
    failed: bool
    counted: bool
    """Whether it is a call that the trace's totals include. Of several spans that record one call, only one is."""
    release: str | None
    tool_name: str | None
    provider: str | None
    model: str | None
    """The request model, else the response model."""
    request_model: str | None
    response_model: str | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    token_cap: int | None
    finish_reason: str | None
    response_id: str | None
    cost_usd: float | None
    """Null if the call is unpriced or not counted."""

    @classmethod
    def of(cls, span: Span, call: Step | None) -> "SpanView":
        """`call` is what the span counts as. It has the facts that its wrappers add."""
        llm = (call or span).llm or LlmFacts()
        return cls(
            span_id=span.span_id,
            parent_id=span.parent_id,
            kind=span.kind,
            name=span.name,
            timing=span.timing,
            start=precise_time(span.start),
            end=precise_time(span.end),
            duration_ms=(span.end - span.start) / MILLISECOND,
            failed=span.failed,
            counted=call is not None,
            release=span.labels.release,
            tool_name=(span.tool.name or span.name) if span.tool else None,
            provider=llm.provider,
            model=llm.model,
            request_model=llm.request_model,
            response_model=llm.response_model,
            prompt_tokens=llm.prompt_tokens,
            completion_tokens=llm.completion_tokens,
            cache_read_tokens=llm.cache_read_tokens,
            cache_write_tokens=llm.cache_write_tokens,
            token_cap=llm.token_cap,
            finish_reason=llm.finish_reason,
            response_id=llm.response_id,
            cost_usd=to_dollars(call.cost) if call else None,
        )


class TraceDetail(TraceView):
    spans: list[SpanView]
    """By start."""

    @classmethod
    def of_whole(cls, trace: Trace) -> "TraceDetail":
        calls = {call.span_id: call for call in (*trace.steps, *trace.embeddings)}
        spans = [SpanView.of(span, calls.get(span.span_id)) for span in trace.spans]
        return cls(**dict(TraceView.of(TraceSummary.of(trace))), spans=spans)


def list_of(installation: Installation, actor: Actor, project_id: int, paging: Paging) -> Page[TraceView]:
    with installation.database.read() as connection:
        access.project_for(connection, actor, project_id, needs=Right.READ)
        found = installation.spans.list_traces(connection, project_id, paging.place(_START_AND_ID), paging.to_fetch)
    return paging.page(found, TraceView.of, lambda summary: (summary.start, summary.trace_id))


def get(installation: Installation, actor: Actor, project_id: int, trace_id: str) -> TraceDetail:
    """Assembled afresh, so that the totals agree with the spans even if some are not swept yet."""
    trace_id = trace_id.lower()
    with installation.database.read() as connection:
        access.project_for(connection, actor, project_id, needs=Right.READ)
        if not re.match(_TRACE_ID, trace_id):
            raise NotFound("no such trace: a trace id is 32 hex digits")
        spans = installation.spans.read_facts(connection, project_id, [trace_id]).get(trace_id)
    if not spans:
        raise NotFound("no such trace")
    return TraceDetail.of_whole(assemble(trace_id, spans, Prices()))
