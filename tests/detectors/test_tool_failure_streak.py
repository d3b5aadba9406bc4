import pytest

from support.history import judge_trace
from support.steps import llm, offending, tool, trace
from tracebell.detectors.tool_failure_streak import DETECTOR

FAILED = tool(failed=True)


def detect(*calls):
    return judge_trace(DETECTOR, trace(*calls))


def test_four_failures_fire_whatever_llm_calls_lie_between():
    [firing] = detect(*[llm(), FAILED] * 4)
    assert (firing.detector, firing.severity) == ("tool_failure_streak", "soft")
    assert (firing.failure_class, firing.evidence) == ("tool:search_orders", "search_orders failed 4 times in a row")
    assert (firing.numbers, offending(firing)) == ({"observed": 4, "threshold": 4}, [1, 3, 5, 7])


@pytest.mark.parametrize("between", [tool(), tool("refund"), tool("refund", failed=True)])
def test_any_other_tool_call_ends_a_streak(between):
    assert detect(*[FAILED] * 3, between, *[FAILED] * 3) == []


def test_failed_llm_calls_are_no_part_of_a_streak():
    assert detect(*[llm(name="search_orders", failed=True)] * 4, *[FAILED] * 3) == []


def test_a_tool_fires_once_with_its_longest_streak():
    [firing] = detect(*[FAILED] * 5, tool(), FAILED, tool(), *[FAILED] * 4)
    assert (firing.numbers["observed"], offending(firing)) == (5, [0, 1, 2, 3, 4, 8, 9, 10, 11])
