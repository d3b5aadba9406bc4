"""Routes for ingest keys."""

from tracebell.service import keys
from tracebell.service.keys import CreatedKey, KeyChange, KeyView, NewKey
from tracebell.service.paging import Page
from tracebell.web.api.routing import Caller, Id, Installed, Paged, new_router

router = new_router("ingest keys")


@router.post("/projects/{project_id}/keys", status_code=201)
def create_key(installation: Installed, actor: Caller, project_id: Id, new: NewKey | None = None) -> CreatedKey:
    return keys.create(installation, actor, project_id, new or NewKey())


@router.get("/projects/{project_id}/keys")
def list_keys(installation: Installed, actor: Caller, project_id: Id, paging: Paged) -> Page[KeyView]:
    return keys.list_of(installation, actor, project_id, paging)


@router.get("/keys/{key_id}")
def get_key(installation: Installed, actor: Caller, key_id: Id) -> KeyView:
    return keys.get(installation, actor, key_id)


@router.patch("/keys/{key_id}")
def change_key(installation: Installed, actor: Caller, key_id: Id, change: KeyChange) -> KeyView:
    return keys.change(installation, actor, key_id, change)


@router.delete("/keys/{key_id}", status_code=204)
def delete_key(installation: Installed, actor: Caller, key_id: Id) -> None:
    keys.delete(installation, actor, key_id)
