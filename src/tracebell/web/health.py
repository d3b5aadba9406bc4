"""What a load balancer and Prometheus ask. Neither needs a token, so nothing here names a project."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tracebell import metrics
from tracebell.alerts import outbox
from tracebell.clock import SECOND
from tracebell.detectors import registry
from tracebell.errors import Unavailable
from tracebell.service.installation import Installation
from tracebell.storage import due, sweep_states

router = APIRouter(tags=["health"])


@router.get("/healthz", summary="Whether the web process answers")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/metrics", summary="Prometheus metrics", response_class=Response)
def read_metrics(request: Request) -> Response:
    text = generate_latest(metrics.registry)
    with suppress(Unavailable):  # the process's own figures matter most just then
        text += generate_latest(_StoredFigures(request.app.state.installation))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _StoredFigures:
    installation: Installation

    def collect(self) -> Iterator[Metric]:
        with self.installation.database.read() as connection:
            waiting, since = due.backlog(connection)
            errors = dict.fromkeys(registry.NAMES, 0) | sweep_states.error_totals(connection)
            depth = outbox.depth(connection)
        lag = (self.installation.clock() - since) / SECOND if since else 0
        yield GaugeMetricFamily("tracebell_unswept_traces", "Traces that wait for a sweep", waiting)
        yield GaugeMetricFamily("tracebell_sweep_lag_seconds", "How long the oldest of them has waited", lag)
        raised = CounterMetricFamily("tracebell_detector_errors", "Errors raised in a sweep", labels=["detector"])
        for detector, count in errors.items():
            raised.add_metric([detector], count)
        yield raised
        deliveries = GaugeMetricFamily("tracebell_outbox_deliveries", "Alerts that are not sent", labels=["status"])
        for status, count in depth.items():
            deliveries.add_metric([status], count)
        yield deliveries
