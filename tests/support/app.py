"""The web app, with its routes made once for all tests, since FastAPI takes longer over them than most tests do."""

from tracebell.web.app import create_app

_routes = []


def app_of(installation):
    app = create_app(installation)
    if not _routes:
        _routes.extend(app.router.routes)
    app.router.routes[:] = _routes
    return app
