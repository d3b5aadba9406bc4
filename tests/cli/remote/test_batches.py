from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import otlp
from tracebell.cli.remote.batches import batches


def flattened(requests):
    return [
        (resource.resource, scope.scope, span)
        for request in requests
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.lists(st.integers(0, 900), max_size=8), max_size=6), st.integers(1, 5_000))
def test_every_span_keeps_its_order_resource_and_scope(lengths, size):
    requests = [
        otlp.request(otlp.run(1, *(otlp.tool(result="x" * n) for n in each)), {"service.name": f"s{i}"}, f"scope{i}")
        for i, each in enumerate(lengths)
    ]
    made = list(batches(requests, size))
    read = [ExportTraceServiceRequest.FromString(batch.body) for batch in made]
    assert flattened(read) == flattened(requests)
    assert [batch.spans for batch in made] == [len(flattened([request])) for request in read]
    assert all(len(batch.body) < size + 60 or batch.spans == 1 for batch in made)


def test_small_requests_are_joined():
    assert [batch.spans for batch in batches(otlp.request(otlp.run(1)) for _ in range(500))] == [500]
