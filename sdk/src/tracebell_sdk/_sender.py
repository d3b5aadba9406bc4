"""Sends spans from a thread of its own. OpenTelemetry's batch processor will not do: its flush has no time limit."""

import os
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import requests
from opentelemetry import context
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExportResult

from tracebell_sdk._guard import guard, log
from tracebell_sdk._outgoing import outgoing

_MOST_WAITING = 8_192
_LARGEST_BATCH = 64
_GATHER_SECONDS = 0.5
_EXPORT_SECONDS = 10
_REFUSALS = {
    401: "the server does not know the ingest key",
    403: "the key's project may be archived",
    404: "the URL must be the server's address, with no /v1/traces",
}


class _Session(requests.Session):
    """The exporter adds OTEL_EXPORTER_OTLP_HEADERS, which holds the application's keys to other services."""

    def __init__(self, key: str) -> None:
        super().__init__()
        self._key = key
        self._last_status = 0

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        for name in list(request.headers):
            if name.lower() not in ("content-type", "content-encoding", "content-length", "user-agent"):
                del request.headers[name]
        request.headers["Authorization"] = f"Bearer {self._key}"
        reply = super().send(request, **options | {"allow_redirects": False})
        # The exporter's own message names neither tracebell nor a cause.
        if reply.status_code != self._last_status and (cause := _REFUSALS.get(reply.status_code)):
            log.warning("tracebell's spans were refused with HTTP %d: %s", reply.status_code, cause)
        self._last_status = reply.status_code
        return reply


class Sender(SpanProcessor):
    _lost_any: bool

    def __init__(self, url: str, key: str, capture_content: bool) -> None:
        self._url, self._key, self._capture_content = url, key, capture_content
        self._start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start)

    def on_end(self, span: ReadableSpan) -> None:
        if self._queue.qsize() < _MOST_WAITING:
            self._queue.put(span)
        elif not self._lost_any:
            self._lost_any = True
            log.warning("tracebell is dropping spans: %d are already waiting to be sent", _MOST_WAITING)

    def flush(self, timeout: float) -> bool:
        reached = threading.Event()
        self._queue.put(reached)
        if not reached.wait(timeout):
            return False
        lost_any, self._lost_any = self._lost_any, False
        return not lost_any

    @guard()
    def _start(self) -> None:
        """A forked child starts afresh: the waiting spans and the connection are its parent's."""
        self._queue: SimpleQueue[ReadableSpan | threading.Event] = SimpleQueue()
        self._lost_any = False
        self._exporter = OTLPSpanExporter(
            f"{self._url}/v1/traces", timeout=_EXPORT_SECONDS, compression=Compression.Gzip, session=_Session(self._key)
        )
        threading.Thread(target=self._run, name="tracebell-sender", daemon=True).start()

    def _run(self) -> None:
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))  # or our requests get traced
        while True:
            batch = self._gather()
            spans = []
            for item in batch:
                if isinstance(item, ReadableSpan):
                    with guard():
                        spans.append(outgoing(item, self._capture_content))
            sent = 0
            with guard():
                if spans and self._exporter.export(spans) is SpanExportResult.SUCCESS:
                    sent = len(spans)
            if sent < sum(isinstance(item, ReadableSpan) for item in batch):
                self._lost_any = True
            if isinstance(batch[-1], threading.Event):
                batch[-1].set()

    def _gather(self) -> list[ReadableSpan | threading.Event]:
        """A flush ends a batch at once."""
        batch = [self._queue.get()]
        deadline = time.monotonic() + _GATHER_SECONDS
        with suppress(Empty):
            while len(batch) < _LARGEST_BATCH and isinstance(batch[-1], ReadableSpan):
                batch.append(self._queue.get(timeout=max(deadline - time.monotonic(), 0)))
        return batch
