import pytest

from support.clock import NOW
from support.history import judge_window
from support.steps import RECENT, many, tool
from tracebell.clock import DAY, HOUR
from tracebell.detectors.silence import DETECTOR


def week(at=RECENT, counts=(10,) * 7):
    return [trace for back, count in enumerate(counts, 1) for trace in many(count, tool(), at - back * DAY)]


def test_an_empty_hour_that_is_always_busy_fires():
    [firing] = judge_window(DETECTOR, week(counts=(30, 12, 40, 30, 30, 30, 30)) + many(1, tool(), NOW - 2 * HOUR))
    assert (firing.detector, firing.failure_class, firing.severity) == ("silence", "no_traces", "hard")
    assert firing.evidence == "0 traces in the last hour vs at least 12 in that hour on 7 days running"
    assert firing.numbers == {"observed": 0, "threshold": 1, "baseline": 12}
    assert (firing.offenders, firing.period) == ([], NOW - 2 * HOUR)


EDGES = [(NOW - HOUR - 1, False), (NOW - HOUR, True), (NOW, True), (NOW + 1, False)]


@pytest.mark.parametrize(("start", "inside"), EDGES)
def test_one_trace_in_the_last_hour_breaks_the_silence(start, inside):
    assert len(judge_window(DETECTOR, week() + many(1, tool(), start))) == (not inside)


@pytest.mark.parametrize(("start", "inside"), EDGES)
def test_only_the_same_hour_of_earlier_days_counts(start, inside):
    assert len(judge_window(DETECTOR, week(start))) == inside


@pytest.mark.parametrize("day", range(7))
def test_each_of_the_seven_days_needs_ten_traces(day):
    assert judge_window(DETECTOR, week(counts=[9 if each == day else 10 for each in range(7)])) == []


def test_a_resolve_does_not_shorten_the_hour():
    assert judge_window(DETECTOR, week() + many(1, tool()), not_before=NOW) == []
