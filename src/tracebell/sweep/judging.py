"""Judging claimed traces: assemble them, store what is derived, detect, and record."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tracebell.accounts import prices, projects
from tracebell.clock import DAY, HOUR, MILLISECOND, MINUTE, SECOND, Clock
from tracebell.db.database import Database
from tracebell.detectors.base import Baselines, Detector, TraceRule
from tracebell.detectors.stalls import stalls_at
from tracebell.incidents.recording import Recorder
from tracebell.model.firing import Firing
from tracebell.model.outcome import Outcome
from tracebell.model.trace import Trace
from tracebell.stores.growing import Growing
from tracebell.stores.previews import Known, with_previews
from tracebell.stores.span_store import SpanStore
from tracebell.sweep import claimed, due, lateness, ledger, outages, repricings, states
from tracebell.sweep.baseline_caches import BaselineCaches
from tracebell.sweep.faults import note
from tracebell.sweep.settling import Settler
from tracebell.sweep.states import DetectorError
from tracebell.traces.assembly import assemble, stalled
from tracebell.traces.pricing import Prices

REST_PER_SPAN = 2 * MILLISECOND  # each sweep goes over the whole trace, so a long one is swept less often
LONGEST_REST = 20 * SECOND
MOST_SPANS_REMEMBERED = 30_000  # about 30 MiB
MOST_PREVIEWS_REMEMBERED = 10_000  # about 10 MiB


class _Finding(NamedTuple):
    firing: Firing
    trace: Trace
    rule: TraceRule


class TraceJudge:
    def __init__(
        self,
        database: Database,
        spans: SpanStore,
        clock: Clock,
        detectors: Sequence[Detector],
        baselines: BaselineCaches,
        reads_files: bool,
    ) -> None:
        self._reads_files = reads_files
        self._database = database
        self._spans = spans
        self._clock = clock
        self._rules = [(detector.name, rule) for detector in detectors for rule in detector.trace_rules]
        self._baselines = baselines
        self._unpacked = Growing[claimed.Unpacked](MOST_SPANS_REMEMBERED, lambda each: len(each.spans))
        self._previews = Growing[Known](MOST_PREVIEWS_REMEMBERED)

    def judge(self, project_id: int, claims: list[due.Claim], claimed_at: int) -> None:
        with self._database.read() as connection:
            shown, unseen_since, errors, unpacked = claimed.read(
                connection, self._spans, project_id, claims, claimed_at, self._unpacked
            )
            own_prices, project = prices.of(connection, project_id), projects.get(connection, project_id)
            # A history that is half re-priced would show spikes that are not there.
            defers_cost = repricings.moves_prices(connection, project_id)
        arrived_at = max(claim.last_arrival for claim in claims) or claimed_at
        stored = Settler(self._database, self._spans, project_id).settled(shown, arrived_at, claimed_at)
        current = Prices(own_prices)
        traces = {
            trace_id: assemble(
                trace_id, stored[trace_id], current, quiet and trace_id not in unseen_since, self._reads_files
            )
            for trace_id, _, quiet, *_ in claims
            if trace_id in stored
        }
        self._unpacked.keep(project_id, {each: unpacked[each] for each in shown if traces[each].may_grow})
        may_have_expired = claimed_at - project.retention_days * DAY + HOUR
        self._previews.take(project_id, [t.trace_id for t in traces.values() if t.counted_start < may_have_expired])
        with self._database.read() as connection:
            previewed = with_previews(connection, self._spans, project_id, list(traces.values()), self._previews)
        traces = {trace.trace_id: trace for trace in previewed}
        self._spans.replace_derived(project_id, previewed, claimed_at)

        baselines = self._baselines.of(project, -1 if defers_cost else project.repriced_at)
        stall_times = {trace_id: at for trace_id, trace in traces.items() if (at := stalls_at(trace, baselines))}
        if have_stalled := [stalled(traces[trace_id]) for trace_id, at in stall_times.items() if at <= claimed_at]:
            self._spans.replace_derived(project_id, have_stalled, claimed_at)
            traces |= {trace.trace_id: trace for trace in have_stalled}
        found = [
            each
            for name, rule in self._rules
            if not (defers_cost and rule.waits_for_prices)
            for each in _detect(name, rule, traces.values(), baselines, errors)
        ]
        revisited = {claim.trace_id for claim in claims if claim.last_arrival > project.upgraded_at > 0}
        found = [
            each for each in found if not (each.trace.trace_id in revisited and _is_old(each, project.upgraded_at))
        ]
        found.sort(key=lambda each: each.trace.start)
        concluding = claimed.concluding(self._database, self._spans, project_id, set(traces), claimed_at)
        with concluding as (connection, lost, erased):
            now = self._clock()
            recorder = Recorder(connection, projects.get(connection, project_id), now)
            if prices.of(connection, project_id) != own_prices:  # another worker's re-pricing may be past these
                repricings.begin(connection, project_id, now)
                defers_cost, found = True, [each for each in found if not each.rule.waits_for_prices]
            for firing, trace, _ in (each for each in found if each.trace.trace_id not in erased):
                recorder.record_trace(firing, trace, overtaken=trace.trace_id in lost)
            ledger.post(connection, project_id, [trace for trace in traces.values() if trace.trace_id not in lost])
            states.note_errors(connection, project_id, errors, now)
            lateness.note(connection, project_id, traces.values(), now)
            swept = [
                _outcome(claim, traces.get(claim.trace_id), stall_times.get(claim.trace_id), now) for claim in claims
            ]
            if unseen_since:
                swept = [each._replace(unseen_since=unseen_since.get(each.claim.trace_id)) for each in swept]
            if defers_cost:
                swept = [self._owing_cost_verdict(each, traces.get(each.claim.trace_id)) for each in swept]
            due.release(connection, project_id, swept, claimed_at)
            if defers_cost and project_id not in repricings.under_way(connection):  # another worker has ended it
                due.wake_awaiting_prices(connection, project_id)
            states.note_change(connection, project_id, now)
            if outages.may_show_one(traces.values()):
                states.hasten_windows(connection, project_id)
        if pieced := [trace.trace_id for trace in traces.values() if _awaits_packing(trace)]:
            self._spans.pack(project_id, pieced)

    def _owing_cost_verdict(self, swept: due.Swept, trace: Trace | None) -> due.Swept:
        owes = trace and any(rule.waits_for_prices and rule.waits_for_prices(trace) for _, rule in self._rules)
        return swept._replace(finished=False, awaits_prices=True) if owes else swept


def _detect(
    name: str, rule: TraceRule, traces: Collection[Trace], baselines: Baselines, errors: list[DetectorError]
) -> list[_Finding]:
    found = []
    for trace in traces:
        try:
            for firing in rule.detect(trace, baselines):
                found.append(_Finding(firing, trace, rule))
        except Exception as error:
            note(name, error, errors)
    return found


def _awaits_packing(trace: Trace) -> bool:
    return not trace.may_grow and len({span.received for span in trace.spans}) > 1


def _is_old(finding: _Finding, upgraded_at: int) -> bool:
    """Whether an earlier version judged all this, so that a late span must not bring it before today's rules."""
    root, judged_by = finding.trace.root, upgraded_at - MINUTE
    return bool(root and root.received < judged_by) and all(o.received < judged_by for o in finding.firing.offenders)


def _outcome(claim: due.Claim, trace: Trace | None, stall_time: int | None, now: int) -> due.Swept:
    if trace is None:
        return due.Swept(claim, finished=True, rests_until=0)
    rests_until = now + min(len(trace.spans) * REST_PER_SPAN, LONGEST_REST)
    if stall_time and trace.outcome is not Outcome.STALLED:
        return due.Swept(claim, finished=False, rests_until=rests_until, looks_again_at=stall_time)
    return due.Swept(claim, not trace.may_grow, rests_until if trace.may_grow else 0)
