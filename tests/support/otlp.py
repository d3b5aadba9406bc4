"""Builds traces as an exporter would send them, in the OpenTelemetry GenAI convention."""

import itertools
from dataclasses import dataclass, field, replace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue

from tracebell.clock import SECOND

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Draft:
    name: str
    attributes: dict = field(default_factory=dict)
    took: int = SECOND
    failed: bool = False
    trace_id: str = ""
    span_id: str = ""
    parent_id: str = ""
    start: int = 0


def llm(tokens=500, model="gpt-4o", *, finish="stop", cost=None, took=SECOND, failed=False, extra=None):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.output_tokens": tokens and 20,
        "gen_ai.response.finish_reasons": [finish] if finish and not failed else None,
        "gen_ai.usage.cost": cost,
    }
    return Draft("chat", attributes | (extra or {}), took, failed)


def tool(name="search_orders", arguments=None, result=None, *, failed=False):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    }
    return Draft(f"execute_tool {name}", attributes, SECOND // 10, failed)


def run(start, *steps):
    """The steps one after another, and last their root span."""
    trace_id, root_id = f"{next(_numbers):032x}", f"{next(_numbers):016x}"
    spans, time = [], start
    for step in steps:
        spans.append(replace(step, trace_id=trace_id, span_id=f"{next(_numbers):016x}", parent_id=root_id, start=time))
        time += step.took
    root = Draft("agent", {"gen_ai.operation.name": "invoke_agent"}, time - start, False, trace_id, root_id, "", start)
    return [*spans, root]


def runs(count, start, *steps):
    """The spans of `count` equal runs, five seconds apart."""
    return [span for index in range(count) for span in run(start + 5 * index * SECOND, *steps)]


def request(spans, resource=None, scope="tests"):
    message = ExportTraceServiceRequest()
    resource_spans = message.resource_spans.add()
    resource_spans.resource.attributes.extend(_key_values(resource or {}))
    scope_spans = resource_spans.scope_spans.add(scope={"name": scope})
    for span in spans:
        scope_spans.spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_id),
            name=span.name,
            start_time_unix_nano=span.start,
            end_time_unix_nano=span.start + span.took,
            status={"code": 2 if span.failed else 0},
            attributes=_key_values(span.attributes),
        )
    return message


def body(spans, **options):
    return request(spans, **options).SerializeToString()


def _key_values(attributes):
    return [KeyValue(key=key, value=_any_value(value)) for key, value in attributes.items() if value is not None]


def _any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_any_value, value)))
    slot = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}[type(value)]
    return AnyValue(**{slot: value})
