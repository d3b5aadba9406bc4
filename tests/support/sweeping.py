"""Watching a pipeline's sweeps, and acting in the middle of one."""

from tracebell.detectors import registry
from tracebell.detectors.base import Detector, TraceRule, WindowRule
from tracebell.sweep.sweeper import Sweeper


def add_detector(pipeline, *, trace=lambda *_: (), window=lambda _: ()):
    pipeline.sweeper = Sweeper(
        pipeline.database,
        pipeline.spans,
        pipeline.clock,
        [
            Detector(name="extra_trace", meaning="", unit="calls", rules=(TraceRule(trace),)),
            Detector(name="extra_window", meaning="", unit="calls", rules=(WindowRule(window),)),
            *registry.DETECTORS,
        ],
    )


def watch(pipeline):
    """A list that gains a trace's id whenever it is swept."""
    swept = []
    add_detector(pipeline, trace=lambda trace, _: swept.append(trace.trace_id) or ())
    return swept


def during_next_sweep(pipeline, action):
    waiting = [action]
    add_detector(pipeline, trace=lambda *_: (waiting and waiting.pop()()) or ())


def wait(pipeline, nanoseconds):
    pipeline.clock.advance(nanoseconds)
    pipeline.work()
