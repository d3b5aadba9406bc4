"""Keeps our spans and the application's in separate trees, though OpenTelemetry has one current span for both."""

from contextlib import AbstractContextManager
from typing import Any

import wrapt
from opentelemetry import trace
from opentelemetry.context import Context

from tracebell_sdk._state import context_of, innermost_span, position


class Tracer(trace.Tracer):
    """Starts a span under our innermost one, with the labels of the session."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> trace.Span:
        span = self._tracer.start_span(name, context_of(innermost_span()), *args, **kwargs)
        span.set_attributes(position.get().labels)
        return span

    def start_as_current_span(self, name: str, *args: Any, **kwargs: Any) -> AbstractContextManager[trace.Span]:  # type: ignore[override]
        return trace.use_span(self.start_span(name, *args, **kwargs), end_on_exit=True)


class _UnseenSpan(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """An instrumentation makes its span the current one. To the application, this passes for the one before."""

    def __init__(self, span: trace.Span) -> None:
        super().__init__(span)
        self._self_before = trace.get_current_span().get_span_context()

    def get_span_context(self) -> trace.SpanContext:
        return self._self_before

    def tracebell_span_context(self) -> Any:
        return self.__wrapped__.get_span_context()


class _InstrumentationTracer(Tracer):
    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Any:
        return _UnseenSpan(Tracer.start_span(self, name, context, *args, **kwargs))


class InstrumentationProvider(trace.TracerProvider):
    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _InstrumentationTracer(self._provider.get_tracer(*args, **kwargs))


def calling_span() -> trace.SpanContext:
    """That of the provider call under way, or else the innermost."""
    own_context = getattr(trace.get_current_span(), "tracebell_span_context", innermost_span)
    return own_context()
