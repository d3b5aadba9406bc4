"""What the sender of a request is told."""

import logging
from collections import Counter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracebell.errors import NotFound, TracebellError, Unauthenticated, Unavailable

log = logging.getLogger(__name__)


def describe(rejected: Counter[str]) -> str:
    return "; ".join(f"{count:,} rejected: {reason}" for reason, count in rejected.most_common())


def export_response(rejected: Counter[str]) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected.total()
        response.partial_success.error_message = describe(rejected)
    return response


def for_the_sender(error: Exception) -> TracebellError:
    if isinstance(error, NotFound):
        return Unauthenticated("the key's project has been deleted")
    if isinstance(error, TracebellError):
        return error
    # An exporter drops a batch that gets a 500, but tries again after a 503.
    log.error("a request could not be stored", exc_info=error)
    return Unavailable("the spans could not be stored; the server's log says why")
