from tracebell.web.pages.routing import new_router

router = new_router()
