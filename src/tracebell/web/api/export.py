"""The route for exports."""

from tracebell.service import export
from tracebell.service.export import ExportedLine
from tracebell.service.paging import Page
from tracebell.web.api.routing import Caller, Id, Installed, Paged, new_router

router = new_router("export")


@router.get("/projects/{project_id}/export")
def export_spans(installation: Installed, actor: Caller, project_id: Id, paging: Paged) -> Page[ExportedLine]:
    """Every stored span, swept or not, by trace id. A page ends early once it holds 8 MiB."""
    return export.spans(installation, actor, project_id, paging)
