"""An LLM call stopped at its token budget."""

from collections.abc import Iterator

from tracebell.detectors.base import Baselines, TraceDetector
from tracebell.detectors.evidence import offenders
from tracebell.model.firing import Firing, Numbers, Severity
from tracebell.model.trace import UNKNOWN_MODEL, Step, Trace

NAME = "truncation"
BUDGET_REASONS = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})


def detect(trace: Trace, _: Baselines) -> Iterator[Firing]:
    cut_off: dict[str, list[Step]] = {}
    for step in trace.steps:
        if step.llm and (reason := step.llm.finish_reason) and reason.lower() in BUDGET_REASONS:
            cut_off.setdefault(step.model or UNKNOWN_MODEL, []).append(step)
    for model, calls in cut_off.items():
        yield _firing(trace, model, calls)


def _firing(trace: Trace, model: str, calls: list[Step]) -> Firing:
    several = len(calls) > 1
    evidence = f"{len(calls):,} {model} {'calls' if several else 'call'} stopped at the token budget"
    numbers: Numbers = {"observed": len(calls), "threshold": 1}
    if longest := max(call.llm.completion_tokens or 0 for call in calls if call.llm):
        evidence += f" ({'up to ' if several else ''}{longest:,} completion tokens)"
        numbers["completion_tokens"] = longest
    return Firing(
        detector=NAME,
        failure_class=model,
        severity=Severity.HARD,
        evidence=evidence,
        numbers=numbers,
        offenders=offenders(trace, calls),
    )


DETECTOR = TraceDetector(
    name=NAME,
    meaning="A model ran out of tokens before it finished, so its reply or tool call was cut off. "
    "Look at the request's token cap, and at how much of the context window the prompt fills.",
    unit="calls",
    detect=detect,
)
