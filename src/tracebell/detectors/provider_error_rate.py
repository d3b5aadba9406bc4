"""A model whose calls mostly fail."""

from collections.abc import Iterator

from tracebell.clock import MINUTE
from tracebell.detectors.base import Window, WindowDetector
from tracebell.detectors.error_rates import failing
from tracebell.model.firing import Firing, Severity
from tracebell.model.span import Kind
from tracebell.model.trace import UNKNOWN_MODEL

NAME = "provider_error_rate"
WINDOW = 15 * MINUTE
MIN_CALLS = 10
TOLERATED_PERCENT = 50


def detect(window: Window) -> Iterator[Firing]:
    for rate in failing(window, Kind.LLM, WINDOW, MIN_CALLS, TOLERATED_PERCENT):
        model = rate.name or UNKNOWN_MODEL
        yield Firing(
            detector=NAME,
            failure_class=model,
            severity=Severity.CRITICAL,
            evidence=f"{model} {rate.summary}",
            numbers=rate.numbers,
            offenders=rate.offenders,
        )


DETECTOR = WindowDetector(
    name=NAME,
    meaning="Most calls to a model failed in the last 15 minutes. "
    "Look at the provider's status, and at your key, quota and rate limits.",
    unit="percent",
    detect=detect,
    restarts_within=WINDOW,
)
