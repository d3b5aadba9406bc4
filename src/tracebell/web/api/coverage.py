"""The route for coverage."""

from tracebell.service import coverage
from tracebell.service.coverage import Coverage
from tracebell.web.api.routing import Caller, Id, Installed, new_router

router = new_router("coverage")


@router.get("/projects/{project_id}/coverage")
def get_coverage(installation: Installed, actor: Caller, project_id: Id) -> Coverage:
    """What each detector can see of the project's traffic, and what would let it see more."""
    return coverage.get(installation, actor, project_id)
