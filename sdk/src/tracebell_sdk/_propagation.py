"""Tells the proxy which trace a call belongs to."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import wrapt
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tracebell_sdk import _state
from tracebell_sdk._guard import guard
from tracebell_sdk._tracing import calling_span

# Each has a `_build_request`, shared by its plain and async clients, whose result has `url` and `headers`.
_CLIENTS = {
    "openai._base_client": "BaseClient",
    "anthropic._base_client": "BaseClient",
    "google.genai._api_client": "BaseApiClient",
}


def headers() -> dict[str, str]:
    """The `traceparent` for a request made now. Empty outside a span, and without a key."""
    found: dict[str, str] = {}
    if _state.recording:
        with guard():
            TraceContextTextMapPropagator().inject(found, _state.context_of(calling_span()))
    return found


def pass_trace_to_proxy(key: str) -> None:
    """Only to an address with our own ingest key in it, so no provider ever gets the header."""

    def build_request(build: Callable[..., Any], _client: object, args: Any, kwargs: Any) -> Any:
        request = build(*args, **kwargs)
        with guard():
            if f"/proxy/{key}/" in urlsplit(str(request.url)).path and (ours := headers()):
                request.headers = request.headers.copy()  # Gemini's are the client's own, shared between calls
                request.headers.update(ours)
        return request

    @guard()
    def patch(module: Any) -> None:
        wrapt.wrap_function_wrapper(module, f"{_CLIENTS[module.__name__]}._build_request", build_request)

    for name in _CLIENTS:
        wrapt.register_post_import_hook(patch, name)
