"""Switches on OpenInference's instrumentation of each provider client that is installed."""

from importlib import import_module
from importlib.util import find_spec

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from tracebell_sdk._guard import guard
from tracebell_sdk._sender import Sender
from tracebell_sdk._state import Position, position
from tracebell_sdk._tracing import InstrumentationProvider

_INSTRUMENTORS = {
    "openai": ("openinference.instrumentation.openai", "OpenAIInstrumentor"),
    "anthropic": ("openinference.instrumentation.anthropic", "AnthropicInstrumentor"),
    "google.genai": ("openinference.instrumentation.google_genai", "GoogleGenAIInstrumentor"),
}


def instrument_clients(provider: TracerProvider, sender: Sender) -> None:
    for client, (module, name) in _INSTRUMENTORS.items():
        with guard():
            if not (_is_installed(client) and _is_installed(module)):
                continue
            instrumentor = getattr(import_module(module), name)()
            if not instrumentor.is_instrumented_by_opentelemetry:
                instrumentor.instrument(tracer_provider=InstrumentationProvider(provider))
            elif isinstance(applications := trace.get_tracer_provider(), TracerProvider):
                applications.add_span_processor(_Copier(module, provider, sender))


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing
        return False


class _Copier(SpanProcessor):
    """Copies into our trace the spans of an instrumentation that the application switched on for itself."""

    def __init__(self, scope: str, provider: TracerProvider, sender: Sender) -> None:
        self._scope, self._resource, self._sender = scope, provider.resource, sender
        self._started_at: dict[int, Position] = {}

    @guard()
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if span.instrumentation_scope and span.instrumentation_scope.name == self._scope:
            self._started_at[span.context.span_id] = position.get()

    @guard()
    def on_end(self, span: ReadableSpan) -> None:
        if (start := self._started_at.pop(span.context.span_id, None)) is None:
            return
        trace_id = (start.span or span.context).trace_id
        copy = ReadableSpan(
            name=span.name,
            context=trace.SpanContext(trace_id, span.context.span_id, is_remote=False),
            parent=start.span or span.parent,
            resource=self._resource,
            attributes={**(span.attributes or {}), **start.labels},
            events=span.events,
            kind=span.kind,
            status=span.status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )
        self._sender.on_end(copy)

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True  # anything else would end the application's own flush early
