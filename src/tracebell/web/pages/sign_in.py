"""The pages that come before signing in."""

from fastapi import Response

from tracebell.accounts import sign_ins
from tracebell.accounts.sign_ins import Client
from tracebell.clock import SECOND
from tracebell.service import sign_in
from tracebell.web.pages.routing import Visiting, new_router
from tracebell.web.pages.visit import HOME, SESSION_COOKIE, Visit

router = new_router(public=True)


@router.get("/app/demo/{secret}")
def enter_demo(visit: Visiting, secret: str) -> Response:
    return _enter(visit, sign_in.to_demo(visit.installation, secret, _client(visit)), HOME)


def _client(visit: Visit) -> Client:
    request = visit.request
    return Client(request.client.host if request.client else "", request.headers.get("user-agent", ""))


def _enter(visit: Visit, session: str, page: str) -> Response:
    response = visit.redirect(page)
    visit.set_cookie(response, SESSION_COOKIE, session, max_age=sign_ins.LIFETIME // SECOND)
    return response
