"""Routes for traces."""

from typing import Annotated

from fastapi import Depends

from tracebell.service import traces
from tracebell.service.paging import Page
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
