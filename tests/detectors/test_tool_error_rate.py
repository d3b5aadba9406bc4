import pytest

from support.clock import NOW
from support.history import judge_window
from support.steps import RECENT, llm, many, tool
from tracebell.clock import DAY
from tracebell.detectors.tool_error_rate import DETECTOR


def calls(failed, total, start=RECENT):
    return many(failed, tool(failed=True), start) + many(total - failed, tool(), start)


def test_a_failing_tool_fires():
    [firing] = judge_window(DETECTOR, calls(7, 22))
    assert (firing.detector, firing.failure_class, firing.severity) == ("tool_error_rate", "tool:search_orders", "hard")
    assert firing.evidence == "search_orders failed 7/22 calls (32%)"
    assert firing.numbers == {"observed": 32, "threshold": 20, "failed": 7, "calls": 22}
    assert len(firing.offenders) == 7


@pytest.mark.parametrize(("failed", "total", "fires"), [(2, 10, False), (3, 10, True), (41, 204, True), (9, 9, False)])
def test_more_than_a_fifth_of_ten_or_more_calls_must_fail(failed, total, fires):
    assert len(judge_window(DETECTOR, calls(failed, total))) == fires


@pytest.mark.parametrize(("start", "fires"), [(NOW - DAY - 1, False), (NOW - DAY, True), (NOW, True), (NOW + 1, False)])
def test_the_window_includes_both_its_ends(start, fires):
    assert len(judge_window(DETECTOR, calls(10, 10, start))) == fires


def test_each_tool_is_its_own_class_and_a_model_is_no_tool():
    traces = calls(3, 10) + many(10, tool("refund", failed=True)) + many(10, llm(failed=True))
    assert [firing.failure_class for firing in judge_window(DETECTOR, traces)] == ["tool:search_orders", "tool:refund"]


def test_the_window_starts_at_a_resolve():
    [firing] = judge_window(DETECTOR, calls(10, 10, RECENT - 1) + calls(3, 10), not_before=RECENT)
    assert (firing.evidence, len(firing.offenders)) == ("search_orders failed 3/10 calls (30%)", 3)
    assert DETECTOR.restarts_within == DAY
