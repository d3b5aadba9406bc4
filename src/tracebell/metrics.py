"""What this process counts as it works. Figures that the database holds are read from it when they are asked for."""

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]
registry = CollectorRegistry()

spans_stored = Counter("tracebell_spans_stored", "Spans stored, repeats included", registry=registry)
spans_rejected = Counter("tracebell_spans_rejected", "Spans rejected", ["reason"], registry=registry)
ingest_requests = Counter("tracebell_ingest_requests", "OTLP requests answered", ["status"], registry=registry)
ingest_queue_bytes = Gauge("tracebell_ingest_queue_bytes", "Bytes of requests not yet stored", registry=registry)
worker_restarts = Counter("tracebell_worker_restarts", "Times the worker was started again", registry=registry)
proxy_requests = Counter("tracebell_proxy_requests", "Calls relayed", ["upstream", "status"], registry=registry)
proxy_refusals = Counter("tracebell_proxy_refusals", "Calls that the proxy refused", ["reason"], registry=registry)
proxy_queue_bytes = Gauge("tracebell_proxy_queue_bytes", "Bytes of proxied calls not yet read", registry=registry)
proxy_spans_dropped = Counter(
    "tracebell_proxy_spans_dropped", "Spans of calls that were relayed but not recorded", ["reason"], registry=registry
)
