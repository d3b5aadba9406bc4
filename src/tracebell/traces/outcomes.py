"""How a run ended, and the span that shows it."""

from typing import NamedTuple

from tracebell.model.outcome import Outcome
from tracebell.model.span import GEMINI_CLI_SCOPE, UNKNOWN_ERROR, Kind, Span
from tracebell.model.trace import Step, Trace
from tracebell.traces.agents import Ancestry

BREAKER_ERROR = "breaker"

_CALLED_OFF = ("cancelled", "paused", "guardrail")
_STRUCTURE = (Kind.AGENT, Kind.TASK)
_RETRIED = ("server", "rate_limit", "timeout", "other")


class End(NamedTuple):
    outcome: Outcome
    error_type: str | None = None
    shown_by: Span | None = None


_WENT_WELL, _UNDER_WAY = End(Outcome.OK), End(Outcome.RUNNING)


def end_of(trace: Trace) -> End:
    """Any but `stalled`, which takes a baseline to tell."""
    marked = [span for span in trace.spans if span.failed or span.ending or (span.llm and span.llm.cancelled)]
    if not marked:
        return _WENT_WELL if trace.finished else _UNDER_WAY
    if stop := next((span for span in marked if span.ending == "stopped"), None):
        return End(Outcome.STOPPED, BREAKER_ERROR, stop)
    if not trace.finished:
        return _UNDER_WAY
    if trace.root and trace.root.ending in _CALLED_OFF:
        return End(Outcome.CANCELLED)
    if trace.root and _is_one_attempt(trace.root):
        return End(Outcome.RECOVERED)

    if limit := _step_limit(trace, marked):
        return End(Outcome.FAILED, _error_type([limit, *filter(None, [trace.root])]), limit)
    last_event = max([span.start for span in trace.spans] + [step.end for step in trace.steps])
    final = [span for span in marked if span.end >= last_event or span is trace.root]
    last_call = trace.last_call
    failures = [span for span in final if span.failed and (span is trace.root or span.kind in _STRUCTURE)]
    failures.sort(key=lambda span: (span is not trace.root, span.start, -span.end))  # the outermost first
    if last_call and last_call.failed:
        failures += [span for span in trace.spans if span.span_id == last_call.span_id]
    if _was_called_off(trace, marked, final, failures):
        return End(Outcome.CANCELLED)
    if failures:
        return End(Outcome.FAILED, _error_type(failures), failures[0])
    # Of several layers that recorded one call, only the counted one says whether it failed.
    stumbled = any(call.failed for call in trace.calls) or any(_failed_by_itself(span) for span in marked)
    return End(Outcome.RECOVERED if stumbled else Outcome.OK)


def _is_one_attempt(root: Span) -> bool:
    """`gemini -p` sends each attempt at a call as a trace of its own, so the run goes on in another."""
    return root.scope == GEMINI_CLI_SCOPE and root.llm is not None and root.llm.error_kind in _RETRIED


def _step_limit(trace: Trace, marked: list[Span]) -> Span | None:
    """A sub-agent's limit is not the run's if an agent above it went on to call a model. A tool may hold one."""
    if not (limits := [span for span in marked if span.ending == "step_limit"]):
        return None
    ancestry, last_call = Ancestry(trace.spans, (Kind.AGENT, Kind.TOOL)), trace.last_call
    for span in limits:
        agent = ancestry.agent_of(span) or span
        if not last_call or last_call.start <= agent.end or agent is trace.root:
            return span
    return None


def _was_called_off(trace: Trace, marked: list[Span], final: list[Span], failures: list[Span]) -> bool:
    """A crash or a deadline also cancels what is under way, so the outermost error that says what it is decides."""
    for span in failures:
        if span.ending in _CALLED_OFF:
            return True
        if span.error_type and (span.error_type != UNKNOWN_ERROR or span is trace.root):
            return False
    if any(span.ending in _CALLED_OFF for span in final) or _is_given_up(trace.last_call):
        return True
    # A pause or a guardrail may be followed by tidying up, but by no further call to a model.
    since = trace.last_call.start if trace.last_call else 0
    return any(span.ending in ("paused", "guardrail") and span.end >= since for span in marked)


def _is_given_up(call: Step | None) -> bool:
    return bool(call and call.llm and call.llm.cancelled)


def _failed_by_itself(span: Span) -> bool:
    return span.failed and not (span.llm or span.tool)


def _error_type(spans: list[Span]) -> str:
    return next(
        (span.error_type for span in spans if span.error_type and span.error_type != UNKNOWN_ERROR), UNKNOWN_ERROR
    )
