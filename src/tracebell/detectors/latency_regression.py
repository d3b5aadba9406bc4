"""A model that has become slower than it was."""

from collections.abc import Iterator

from tracebell.clock import HOUR, floor
from tracebell.detectors.base import Window, WindowDetector
from tracebell.detectors.baselines import weekly_p95
from tracebell.detectors.evidence import ratio
from tracebell.model.firing import Firing, Severity
from tracebell.model.history import Metric
from tracebell.model.span import Kind

NAME = "latency_regression"
WINDOW = HOUR
MIN_CALLS = 20
FLOOR_MS = 2_000
PERCENT_OF_BASELINE = 150


def detect(window: Window) -> Iterator[Firing]:
    for usage in window.history.usage(*window.last(WINDOW)):
        if usage.kind == Kind.LLM and usage.name and usage.calls >= MIN_CALLS:
            yield from _judge(window, usage.name)


def _judge(window: Window, model: str) -> Iterator[Firing]:
    since, until = window.last(WINDOW)
    durations = window.history.distribution(Metric.DURATION, model, since, until)
    p95 = durations.p95()
    if p95 is None or durations.count < MIN_CALLS or p95 <= FLOOR_MS:
        return
    # Not from `since`: a resolve shortens the window, and must not move slow calls into the baseline.
    baseline = weekly_p95(window.history, Metric.DURATION, model, floor(window.now - WINDOW, HOUR))
    if baseline is None:
        return
    regressed_ms = -(-PERCENT_OF_BASELINE * baseline // 100)
    if p95 < regressed_ms:
        return
    times, ratio_number = ratio(p95, baseline)
    yield Firing(
        detector=NAME,
        failure_class=model,
        severity=Severity.SOFT,
        evidence=f"{model} p95 {p95:,} ms over {durations.count:,} calls vs {baseline:,} ms baseline{times}",
        numbers={
            "observed": p95,
            "threshold": max(FLOOR_MS, regressed_ms),
            "baseline": baseline,
            "calls": durations.count,
            **ratio_number,
        },
        offenders=window.history.slow_calls(model, max(FLOOR_MS + 1, regressed_ms), since, until),
    )


DETECTOR = WindowDetector(
    name=NAME,
    meaning="A model's slowest calls took much longer in the last hour than in the week before. "
    "Look at the provider's status, and at whether prompts or replies have grown.",
    unit="ms",
    detect=detect,
    restarts_within=WINDOW,
)
