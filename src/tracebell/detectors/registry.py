"""Every detector. CONTRIBUTING.md says how to add one."""

from tracebell.detectors import (
    agent_loop,
    cost_spike,
    empty_reply,
    latency_regression,
    provider_error,
    provider_error_rate,
    retry_storm,
    silence,
    token_explosion,
    tool_error_rate,
    tool_failure_streak,
    tool_loop,
    truncation,
)
from tracebell.detectors.base import TraceDetector, Unit, WindowDetector

TRACE_DETECTORS: tuple[TraceDetector, ...] = (
    truncation.DETECTOR,
    retry_storm.DETECTOR,
    agent_loop.DETECTOR,
    token_explosion.DETECTOR,
    cost_spike.TRACE_DETECTOR,
    tool_loop.DETECTOR,
    tool_failure_streak.DETECTOR,
    provider_error.DETECTOR,
    empty_reply.DETECTOR,
)
WINDOW_DETECTORS: tuple[WindowDetector, ...] = (
    cost_spike.DAILY_DETECTOR,
    cost_spike.BUDGET_DETECTOR,
    tool_error_rate.DETECTOR,
    latency_regression.DETECTOR,
    provider_error_rate.DETECTOR,
    silence.DETECTOR,
)

_ALL: tuple[TraceDetector | WindowDetector, ...] = (*TRACE_DETECTORS, *WINDOW_DETECTORS)
_BY_NAME = {detector.name: detector for detector in _ALL}

NAMES = tuple(_BY_NAME)


def meaning(name: str) -> str:
    """What a firing of this detector means, and what to look at."""
    return _BY_NAME[name].meaning


def is_per_trace(name: str, failure_class: str) -> bool:
    """Whether such an incident is found in single traces. A missing trace link does not tell: erasure removes it."""
    if name == cost_spike.NAME:
        return failure_class == cost_spike.TRACE_CLASS
    return isinstance(_BY_NAME[name], TraceDetector)


def unit(name: str) -> Unit:
    return _BY_NAME[name].unit
