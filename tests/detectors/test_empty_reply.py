import pytest

from support.history import judge_trace
from support.steps import llm, offending, tool, trace
from tracebell.detectors.empty_reply import DETECTOR

EMPTY = llm(empty_reply=True)


def detect(*calls, finished=True):
    return judge_trace(DETECTOR, trace(*calls, finished=finished))


def test_an_empty_last_reply_fires():
    [firing] = detect(llm(), EMPTY, tool())
    assert (firing.detector, firing.failure_class, firing.severity) == ("empty_reply", "gpt-4o", "soft")
    assert firing.evidence == "1 gpt-4o call ended the run with an empty reply"
    assert (firing.numbers, offending(firing)) == ({"observed": 1, "threshold": 1}, [1])


@pytest.mark.parametrize(
    "change",
    [
        {"empty_reply": False},
        {"empty_reply": None},
        {"failed": True},
        {"cancelled": True},
        {"finish": "length"},
        {"finish": None, "token_cap": 20},
    ],
)
def test_a_reply_that_is_not_empty_or_has_another_explanation_is_quiet(change):
    assert detect(llm(**{"empty_reply": True} | change)) == []


def test_only_the_last_llm_call_of_a_finished_trace_counts():
    assert detect(EMPTY, finished=False) == []
    assert detect(EMPTY, llm()) == []
    assert detect(tool()) == []
