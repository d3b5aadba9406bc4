"""`tracebell projects`."""

from typing import Annotated

import typer

from tracebell.cli.remote.common import AsJson, connected, new_group
from tracebell.cli.remote.output import Columns, show_list, show_one

app = new_group("projects", "List and create projects.")

_COLUMNS: Columns = {
    "Id": "id",
    "Name": "name",
    "Days kept": "retention_days",
    "Content": "content_policy",
    "Daily budget ($)": "daily_budget_usd",
    "Created": "created_at",
    "Archived": "archived_at",
}


@app.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List the projects."""
    with connected() as api:
        show_list(api.items("/projects"), _COLUMNS, "projects", as_json=as_json)


@app.command()
def create(name: Annotated[str, typer.Argument(help="The project's name.")], as_json: AsJson = False) -> None:
    """Create a project, and print its ingest key."""
    with connected() as api:
        project = api.post("/projects", name=name)
        show_one(
            project,
            f"Created project {project['id']}: {project['name']}",
            f"Its ingest key, shown only now: {project['ingest_key']}",
            as_json=as_json,
        )
