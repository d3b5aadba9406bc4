"""Addresses that name no page."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from tracebell.errors import NotFound
from tracebell.web.pages.routing import new_router

_pages = new_router()


@_pages.get("/app/{path:path}")
def missing_page(path: str) -> Response:
    if not path:
        return RedirectResponse("/app", 303)
    raise NotFound("no such page")


router = APIRouter()
router.include_router(_pages)


@router.get("/")
async def to_dashboard() -> Response:
    return RedirectResponse("/app", 303)
