"""OTLP over gRPC."""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from tracebell import metrics
from tracebell.capture import otlp
from tracebell.errors import Unavailable, Unreadable
from tracebell.ingest import decoding
from tracebell.ingest.replies import export_response, for_the_sender
from tracebell.ingest.writer import Writer
from tracebell.service.auth import project_for_ingest
from tracebell.service.installation import Installation
from tracebell.web.errors import status_of

SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
MAX_CALLS_AT_ONCE = 64  # further ones wait, unread
READS_PER_PROJECT = 4  # a message's size is unknown until it is whole, so until then only their number can be limited
READ_WAIT_SECONDS = 2
DRAIN_SECONDS = 10

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
_OPTIONS = [
    ("grpc.max_receive_message_length", otlp.MAX_BODY_BYTES),
    ("grpc.so_reuseport", 0),  # or a second server could share the port, and take some of the spans
]


class GrpcListener:
    """Holds its port from the start, and answers inside `serving`. Raises `RuntimeError` if it cannot bind."""

    def __init__(self, host_and_port: str) -> None:
        self._server = grpc.server(ThreadPoolExecutor(MAX_CALLS_AT_ONCE, "grpc"), options=_OPTIONS)
        self.port = self._server.add_insecure_port(host_and_port)

    @contextmanager
    def serving(self, installation: Installation, writer: Writer) -> Iterator[None]:
        """On leaving, it answers the calls that it has taken."""
        # On the wire a stream of one is a unary call. Taken so, no message is read before its key is checked.
        # It has no deserializer, because protobuf's own would refuse a whole request for one bad span.
        export: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(
            _Export(installation, writer)
        )
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, {"Export": export})])
        self._server.start()
        try:
            yield
        finally:
            self._server.stop(DRAIN_SECONDS).wait()


class _Export:
    def __init__(self, installation: Installation, writer: Writer) -> None:
        self._installation = installation
        self._writer = writer
        self._reads: dict[int, threading.Semaphore] = {}

    def __call__(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            rejected = self._store(messages, context)
        except grpc.RpcError:  # the call has ended already: cancelled, or over the size limit
            raise
        except Exception as failure:
            error = for_the_sender(failure)
            metrics.ingest_requests.labels(status_of(error)).inc()
            context.abort(_CODES.get(status_of(error), grpc.StatusCode.INVALID_ARGUMENT), str(error))
        metrics.ingest_requests.labels(200).inc()
        return export_response(rejected).SerializeToString()

    def _store(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> Counter[str]:
        authorization = next((str(value) for key, value in context.invocation_metadata() if key == "authorization"), "")
        project = project_for_ingest(self._installation, authorization)
        self._writer.backlog.check(project.id)
        body = self._read(messages, project.id)
        return self._writer.submit(project, lambda: decoding.parse_protobuf(body), len(body)).result()

    def _read(self, messages: Iterator[bytes], project_id: int) -> bytes:
        reads = self._reads.setdefault(project_id, threading.Semaphore(READS_PER_PROJECT))
        if not reads.acquire(timeout=READ_WAIT_SECONDS):
            raise Unavailable("too many of this project's messages are arriving at once")
        try:
            body = next(messages, None)
        finally:
            reads.release()
        if body is None:
            raise Unreadable("the call ended before its message was whole")
        return body
