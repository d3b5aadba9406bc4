"""Routes for traces."""

from typing import Annotated

from fastapi import Depends

from tracebell.service import spans, traces
from tracebell.service.paging import Page
from tracebell.service.spans import SpanDetail
from tracebell.service.trace_views import TraceDetail, TraceView
from tracebell.service.traces import TraceQuery
from tracebell.web.api.routing import Caller, Id, Installed, Paged, new_router

router = new_router("traces")


@router.get("/projects/{project_id}/traces")
def list_traces(
    installation: Installed, actor: Caller, project_id: Id, query: Annotated[TraceQuery, Depends()], paging: Paged
) -> Page[TraceView]:
    """Swept traces, newest first."""
    return traces.list_of(installation, actor, project_id, query, paging)


@router.get("/projects/{project_id}/traces/{trace_id}")
def get_trace(installation: Installed, actor: Caller, project_id: Id, trace_id: str) -> TraceDetail:
    """Every stored span of the trace, swept or not."""
    return traces.get(installation, actor, project_id, trace_id)


@router.get("/projects/{project_id}/traces/{trace_id}/spans/{span_id}")
def get_span(installation: Installed, actor: Caller, project_id: Id, trace_id: str, span_id: str) -> SpanDetail:
    """Its facts, and what the content policy kept of its content."""
    return spans.get(installation, actor, project_id, trace_id, span_id)
