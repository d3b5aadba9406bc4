"""OTLP over HTTP."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import ClientDisconnect

from tracebell import metrics
from tracebell.capture import otlp
from tracebell.errors import Invalid, Unreadable
from tracebell.ingest.replies import export_response, for_the_sender
from tracebell.ingest.writer import Writer
from tracebell.service.auth import project_for_ingest
from tracebell.web.bodies import read_body
from tracebell.web.errors import headers_of, status_of

JSON, PROTOBUF = "application/json", "application/x-protobuf"


class _Codec(NamedTuple):
    parse: Callable[[bytes], ExportTraceServiceRequest]
    write: Callable[[Message], bytes]


_CODECS = {
    PROTOBUF: _Codec(otlp.parse_protobuf, lambda message: message.SerializeToString()),
    JSON: _Codec(otlp.parse_json, lambda message: json_format.MessageToJson(message, indent=None).encode()),
}

router = APIRouter(tags=["ingest"])


@router.post(
    "/v1/traces",
    summary="Take spans over OTLP, with an ingest key as the bearer token",
    response_description="Stored durably, less any spans that `partial_success` counts",
    openapi_extra={"requestBody": {"required": True, "content": {media_type: {} for media_type in _CODECS}}},
)
async def export_traces(request: Request) -> Response:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    reply: Message
    try:
        reply, status, headers = export_response(await _store(request, media_type)), 200, None
    except Exception as failure:
        error = for_the_sender(failure)
        reply, headers = Status(message=str(error)), headers_of(error)
        status = 415 if isinstance(error, Invalid) else status_of(error)
    metrics.ingest_requests.labels(status).inc()
    media_type = media_type if media_type in _CODECS else JSON
    return Response(_CODECS[media_type].write(reply), status, headers, media_type)


async def _store(request: Request, media_type: str) -> Counter[str]:
    state = request.app.state
    project = await run_in_threadpool(project_for_ingest, state.installation, request.headers.get("authorization"))
    if media_type not in _CODECS:
        raise Invalid(f"the Content-Type must be {PROTOBUF} or {JSON}")
    try:
        body = await read_body(request)
    except ClientDisconnect:
        raise Unreadable("the connection closed before the body was whole") from None
    parse, encoding = _CODECS[media_type].parse, request.headers.get("content-encoding")
    writer: Writer = state.writer
    return await asyncio.wrap_future(writer.submit(project, lambda: parse(otlp.decompress(body, encoding)), len(body)))
