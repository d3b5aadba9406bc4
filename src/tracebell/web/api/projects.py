"""Routes for projects."""

import asyncio

from fastapi.concurrency import run_in_threadpool

from tracebell.clock import MINUTE
from tracebell.errors import Unavailable
from tracebell.service import erasure, projects, sweeps
from tracebell.service.erasure import Erased, Erasure
from tracebell.service.paging import Page
from tracebell.service.projects import CreatedProject, NewProject, ProjectChange, ProjectStats, ProjectView
from tracebell.web.api.routing import Caller, Id, Installed, Paged, new_router

SWEEP_WAIT_MINUTES = 10
_POLL_SECONDS = 0.02

router = new_router("projects")


@router.post("/projects", status_code=201)
def create_project(installation: Installed, actor: Caller, new: NewProject) -> CreatedProject:
    return projects.create(installation, actor, new)


@router.get("/projects")
def list_projects(installation: Installed, actor: Caller, paging: Paged) -> Page[ProjectView]:
    return projects.list_visible(installation, actor, paging)


@router.get("/projects/{project_id}")
def get_project(installation: Installed, actor: Caller, project_id: Id) -> ProjectView:
    return projects.get(installation, actor, project_id)


@router.patch("/projects/{project_id}")
def change_project(installation: Installed, actor: Caller, project_id: Id, change: ProjectChange) -> ProjectView:
    return projects.change(installation, actor, project_id, change)


@router.delete("/projects/{project_id}", status_code=204)
def delete_project(installation: Installed, actor: Caller, project_id: Id) -> None:
    """Deletes its spans, incidents, keys and channels too."""
    projects.delete(installation, actor, project_id)


@router.post("/projects/{project_id}/archive")
def archive_project(installation: Installed, actor: Caller, project_id: Id) -> ProjectView:
    """It stays readable, but takes no spans and sends no alerts."""
    return projects.archive(installation, actor, project_id)


@router.post("/projects/{project_id}/restore")
def restore_project(installation: Installed, actor: Caller, project_id: Id) -> ProjectView:
    return projects.restore(installation, actor, project_id)


@router.post("/projects/{project_id}/erase")
def erase_traces(installation: Installed, actor: Caller, project_id: Id, named: Erasure) -> Erased:
    """Erases a trace, or every trace in which a span has that session or user. Incidents keep their counts."""
    return erasure.erase(installation, actor, project_id, named)


@router.delete("/projects/{project_id}/traces/{trace_id}", status_code=204)
def erase_trace(installation: Installed, actor: Caller, project_id: Id, trace_id: str) -> None:
    erasure.erase_trace(installation, actor, project_id, trace_id)


@router.get("/projects/{project_id}/stats")
def get_project_stats(installation: Installed, actor: Caller, project_id: Id) -> ProjectStats:
    return projects.stats(installation, actor, project_id)


@router.post("/projects/{project_id}/sweep")
async def sweep_project(installation: Installed, actor: Caller, project_id: Id) -> ProjectStats:
    """Sweeps now, settled or not, windows too. Answers once every span stored earlier has been swept."""
    deadline = installation.clock() + SWEEP_WAIT_MINUTES * MINUTE
    ticket = await run_in_threadpool(sweeps.request, installation, actor, project_id)
    while not await run_in_threadpool(sweeps.is_answered, installation, actor, project_id, ticket):
        if installation.clock() > deadline:
            raise Unavailable(f"the sweep did not finish in {SWEEP_WAIT_MINUTES} minutes: is a worker running?")
        await asyncio.sleep(_POLL_SECONDS)
    return await run_in_threadpool(projects.stats, installation, actor, project_id)
