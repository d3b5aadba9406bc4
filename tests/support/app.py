"""The web app, with its routes made once for all tests, since FastAPI takes longer over them than most tests do."""

from tracebell.web.app import create_app

_routes = []


def app_of(installation):
    app = create_app(installation)
    _routes[:] = app.router.routes[:] = _routes or app.router.routes
    return app
