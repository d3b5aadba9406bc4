"""Routes for the traces that the circuit breaker has stopped."""

from tracebell.service import breaker
from tracebell.service.breaker import StopView
from tracebell.service.paging import Page
from tracebell.web.api.routing import Caller, Id, Installed, Paged, new_router

router = new_router("circuit breaker")


@router.get("/projects/{project_id}/stops")
def list_stops(installation: Installed, actor: Caller, project_id: Id, paging: Paged) -> Page[StopView]:
    return breaker.list_stops(installation, actor, project_id, paging)


@router.delete("/projects/{project_id}/stops/{trace_id}", status_code=204)
def let_trace_go(installation: Installed, actor: Caller, project_id: Id, trace_id: str) -> None:
    breaker.let_go(installation, actor, project_id, trace_id)
