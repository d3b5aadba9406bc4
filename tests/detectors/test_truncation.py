import pytest

from support.history import judge_trace
from support.steps import llm, offending, tool, trace
from tracebell.detectors.truncation import DETECTOR


def detect(*calls):
    return judge_trace(DETECTOR, trace(*calls))


@pytest.mark.parametrize(
    "reason", ["length", "LENGTH", "max_tokens", "MAX_TOKENS", "max_output_tokens", "model_context_window_exceeded"]
)
def test_a_call_that_stopped_at_its_budget_fires(reason):
    [firing] = detect(llm(finish=reason, completion=1024))
    assert (firing.detector, firing.failure_class, firing.severity) == ("truncation", "gpt-4o", "hard")
    assert firing.evidence == "1 gpt-4o call stopped at the token budget (1,024 completion tokens)"
    assert firing.numbers == {"observed": 1, "threshold": 1, "completion_tokens": 1024}


@pytest.mark.parametrize("reason", ["stop", "tool_calls", "content_filter", None])
def test_other_endings_are_quiet(reason):
    assert detect(llm(finish=reason), tool()) == []


def test_each_model_fires_once_with_all_its_calls():
    known, unknown = detect(
        llm(finish="length", completion=50),
        llm(model=None, finish="length", completion=None),
        llm(),
        llm(finish="length"),
    )
    assert known.evidence == "2 gpt-4o calls stopped at the token budget (up to 50 completion tokens)"
    assert offending(known) == [0, 3]
    assert (unknown.failure_class, unknown.evidence) == ("unknown", "1 unknown call stopped at the token budget")
    assert unknown.numbers == {"observed": 1, "threshold": 1}
