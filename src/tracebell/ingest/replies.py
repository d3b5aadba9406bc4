"""OTLP's answer to a request that was stored."""

from collections import Counter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse


def describe(rejected: Counter[str]) -> str:
    return "; ".join(f"{count:,} rejected: {reason}" for reason, count in rejected.most_common())


def export_response(rejected: Counter[str]) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected.total()
        response.partial_success.error_message = describe(rejected)
    return response
