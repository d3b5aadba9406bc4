"""A `History` that reads a list of traces in the plainest way."""

from support.clock import NOW
from tracebell.clock import MILLISECOND
from tracebell.detectors.base import Window
from tracebell.detectors.baselines import TrailingBaselines
from tracebell.model.distribution import Distribution
from tracebell.model.firing import Offender
from tracebell.model.history import Metric, Usage
from tracebell.model.span import Kind


class MemoryHistory:
    """Its samples of offenders are complete. `sample_reads` holds the range of each read of a metric."""

    def __init__(self, traces=()):
        self.traces = list(traces)
        self.sample_reads = []

    def usage(self, since, until):
        groups = {}
        for _, call in self._calls(since, until):
            groups.setdefault(_subject(call), []).append(call)
        return [_usage(*subject, calls) for subject, calls in groups.items()]

    def trace_count(self, since, until):
        return sum(since <= trace.start < until for trace in self.traces)

    def latest_trace_start(self, until):
        return max((trace.start for trace in self.traces if trace.start < until), default=None)

    def distribution(self, metric, model, since, until):
        return Distribution.of(value for _, value in self._samples(metric, model, since, until))

    def latest(self, metric, model, since, until, limit):
        return [value for _, value in sorted(self._samples(metric, model, since, until), reverse=True)[:limit]]

    def failed_calls(self, kind, name, since, until):
        return self._offenders(since, until, lambda call: call.failed and _subject(call) == (kind, name))

    def slow_calls(self, model, least_ms, since, until):
        return self._offenders(
            since, until, lambda call: _subject(call) == (Kind.LLM, model) and call.exact and _ms(call) >= least_ms
        )

    def costly_calls(self, since, until):
        return self._offenders(since, until, lambda call: call.cost is not None)

    def _calls(self, since, until):
        calls = ((trace, call) for trace in self.traces for call in trace.steps + trace.embeddings)
        return [(trace, call) for trace, call in calls if since <= call.start < until]

    def _offenders(self, since, until, offends):
        calls = self._calls(since, until)
        return [Offender(t.trace_id, call.span_id, call.end, call.received) for t, call in calls if offends(call)]

    def _samples(self, metric, model, since, until):
        self.sample_reads.append((since, until))
        if metric == Metric.TRACE_COST:
            return [(t.start, t.cost) for t in self.traces if t.cost is not None and since <= t.start < until]
        calls = [call for _, call in self._calls(since, until) if _subject(call) == (Kind.LLM, model)]
        if metric == Metric.DURATION:
            return [(call.start, _ms(call)) for call in calls if call.exact]
        return [(call.start, call.llm.prompt_tokens) for call in calls if call.llm.prompt_tokens]


def _subject(call):
    return call.kind, call.name if call.kind == Kind.TOOL else call.model


def _ms(call):
    return (call.end - call.start) // MILLISECOND


def _usage(kind, name, calls):
    costs = [call.cost for call in calls if call.cost is not None]
    tokens = sum((call.llm.prompt_tokens or 0) + (call.llm.completion_tokens or 0) for call in calls if call.llm)
    return Usage(kind, name, len(calls), sum(call.failed for call in calls), len(costs), sum(costs), tokens)


def judge_trace(detector, trace, past=()):
    return list(detector.detect(trace, TrailingBaselines(MemoryHistory([*past, trace]))))


def judge_window(detector, traces, not_before=0, daily_budget=None):
    return list(detector.detect(Window(MemoryHistory(traces), NOW, not_before, daily_budget)))
