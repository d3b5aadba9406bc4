"""Turns a trace's spans, as they arrived, into its counted and priced calls."""

from functools import reduce
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from tracebell.model.outcome import Outcome
from tracebell.model.reports import POSTED_SCOPE, is_report
from tracebell.model.rows import TraceRow
from tracebell.model.sizes import MAX_DURATION
from tracebell.model.span import LIVEKIT_SCOPE, PROXY_SCOPE, SPRING_SCOPE, Kind, Labels, Span, fill_gaps
from tracebell.model.trace import FINISHES_AFTER, Step, Trace, known_sum, labels_of
from tracebell.traces import agents
from tracebell.traces.executions import join_executions
from tracebell.traces.outcomes import end_of
from tracebell.traces.pairing import pair
from tracebell.traces.pricing import Prices
from tracebell.traces.probes import without_failed_probes
from tracebell.traces.refusals import without_refused
from tracebell.traces.reported_usage import outermost_usage
from tracebell.traces.running_totals import with_own_tokens
from tracebell.traces.streams import join_streams
from tracebell.traces.wrappers import unwrap

_IN_TIME = attrgetter("start", "end", "span_id")
_KEY_AGENT = attrgetter("key_agent")
_OF_RUNS = frozenset(Kind) - {Kind.TASK, Kind.OTHER}
_OUTSIDERS = (PROXY_SCOPE, POSTED_SCOPE)
_LLM, _EMBEDDING, _AGENT = Kind.LLM, Kind.EMBEDDING, Kind.AGENT  # reaching a member through its enum is slow
_CORRECTIONS = {LIVEKIT_SCOPE: without_failed_probes, SPRING_SCOPE: with_own_tokens, PROXY_SCOPE: without_refused}
"""Each gives a trace's calls anew, if the trace has a span of that scope."""


def assemble(
    trace_id: str, spans: list[Span], prices: Prices, quiet: bool = False, is_from_file: bool = False
) -> Trace:
    """`spans` is not empty. Neither their order nor repeats among them change the result."""
    spans, reports = _apart_from_reports(sorted(_distinct(spans), key=_IN_TIME))
    if reports and not quiet:  # a report does not wake a run that has gone quiet
        quiet = max(each.received for each in reports) - max(span.received for span in spans) >= FINISHES_AFTER
    steps: list[Step] = []
    embeddings: list[Step] = []
    total = None
    for span in _calls(spans):
        if (llm := span.llm) is not None:
            name, cost = span.name, prices.cost(llm, span.start)
            if cost is not None:
                total = (total or 0) + cost
            if span.failed and llm.error_kind is None:
                llm = replace(llm, error_kind="other")
        else:
            name, cost = (span.tool and span.tool.name) or span.name, None
        start, end, failed, is_guessed = span.start, span.end, span.failed, span.linked_by_guess
        exact = span.timing == "exact" and end - start <= MAX_DURATION
        step = Step(
            span.span_id, span.kind, name, start, end, span.received, failed, exact, llm, cost, span.tool, is_guessed
        )
        (embeddings if span.kind is _EMBEDDING else steps).append(step)
    kinds = {span.kind for span in spans}
    sums = [] if _LLM in kinds else outermost_usage(spans, prices, bool(embeddings))
    if sums:
        total = known_sum([total, *(each.cost for each in sums)])
    roots = [span for span in spans if span.parent_id is None and span.scope not in _OUTSIDERS]
    root = roots[0] if roots else None
    labels, by_agent = _labels(spans, root), agents.steps_by_agent(spans, steps, root) if _AGENT in kinds else []
    trace = Trace(
        trace_id,
        spans,
        steps,
        embeddings,
        total,
        root,
        quiet,
        is_from_file,
        labels,
        by_agent,
        reports=reports,
        sums=sums,
    )
    if not (steps or kinds & _OF_RUNS or any(span.ending == "stopped" for span in spans)):
        return trace
    outcome, error_type, shown_by = end_of(trace)
    return replace(trace, outcome=outcome, error_type=error_type, ended_by=shown_by)


def as_swept(row: TraceRow, spans: list[Span], prices: Prices) -> Trace:
    """With what only a sweep can tell, and its row remembers: that the run went quiet, or stalled."""
    has_grown = len({span.span_id for span in spans if not is_report(span)}) > row.span_count
    trace = assemble(row.trace_id, spans, prices, quiet=row.outcome != Outcome.RUNNING and not has_grown)
    return stalled(trace) if row.outcome == Outcome.STALLED else trace


def stalled(trace: Trace) -> Trace:
    """It stays so until its root comes."""
    if trace.root or trace.outcome is Outcome.STOPPED:
        return trace
    return replace(trace, outcome=Outcome.STALLED, error_type=None, ended_by=None)


def _labels(spans: list[Span], root: Span | None) -> Labels:
    labels = reduce(fill_gaps, dict.fromkeys(labels_of([root, *spans] if root else spans)))
    agent = (labels.agent and agents.name_of(spans)) or next(filter(None, map(_KEY_AGENT, spans)), None)
    return labels if agent == labels.agent else replace(labels, agent=agent)


def _apart_from_reports(spans: list[Span]) -> tuple[list[Span], list[Span]]:
    if not (reports := [span for span in spans if span.reported_failure and is_report(span)]):
        return spans, reports
    return [span for span in spans if not is_report(span)] or reports, reports


def _calls(spans: list[Span]) -> list[Span]:
    """One span for each LLM, embedding and tool call, in order of time."""
    joined, scopes = join_executions(join_streams(spans)), {span.scope for span in spans}
    calls, stacks = unwrap(joined)
    if len(scopes) > 1 and _layered(calls, stacks):
        calls = sorted(pair(calls, stacks), key=_IN_TIME)
    elif joined is not spans:
        calls = sorted(calls, key=_IN_TIME)
    for scope, correct in _CORRECTIONS.items():
        if scope in scopes:
            calls = correct(calls, spans)
    return calls


def _layered(calls: list[Span], stacks: dict[str, list[Span]]) -> bool:
    """Whether calls of some kind were recorded by more than one scope."""
    layers = chain(calls, *stacks.values())
    recorders = {(layer.kind, layer.scope) for layer in layers}
    return len(recorders) > len({kind for kind, _ in recorders})


def _distinct(spans: list[Span]) -> list[Span]:
    if len({span.span_id for span in spans}) == len(spans):
        return spans
    by_id: dict[str, Span] = {}
    for span in spans:
        kept = by_id.setdefault(span.span_id, span)
        if kept is not span:
            by_id[span.span_id] = _one_of(kept, span)
    return list(by_id.values())


def _one_of(one: Span, other: Span) -> Span:
    """Of two copies, the later to end or else an arbitrary but fixed choice, received when the first was."""
    received = min(one.received, other.received)
    one, other = replace(one, received=received), replace(other, received=received)
    return one if one == other else max(one, other, key=lambda span: (span.end, repr(span)))
