import pytest

from support.otlp import llm, run, tool
from tracebell.clock import DAY, HOUR, MINUTE, SECOND

DAILY = "cost_spike/cost_spike_daily"


@pytest.fixture
def call(pipeline, clock):
    """After `wait`, sweep calls to a tool that began `ago`, and give its incident."""

    def call(failed=0, passed=0, *, wait=MINUTE, ago=10 * SECOND, name="search"):
        clock.advance(wait)
        calls = [tool(name, failed=True)] * failed + [tool(name)] * passed
        pipeline.sweep([span for call in calls for span in run(clock() - ago, call)])  # apart, so no streak
        return pipeline.incidents().get(f"tool_error_rate/tool:{name}")

    return call


@pytest.fixture
def spend(pipeline, clock):
    """After four days at $1, spend more, and give the daily incident."""
    pipeline.sweep([span for back in range(1, 5) for span in run(clock() - back * DAY, llm(cost=1.0))])

    def spend(dollars, wait=MINUTE):
        clock.advance(wait)
        pipeline.sweep(run(clock() - SECOND, llm(cost=dollars)))
        return pipeline.incidents().get(DAILY)

    return spend


def test_a_window_incident_links_no_trace(pipeline, call):
    incident = call(7, 15)
    assert (incident.evidence, incident.trace_id) == ("search failed 7/22 calls (32%)", None)
    assert [occurrence.trace_id for occurrence in pipeline.occurrences(incident)] == [None]
    assert pipeline.alerts() == ["new"]


def test_nothing_is_recorded_without_a_new_offending_call(call):
    assert call(10) == call(passed=1, wait=HOUR)


@pytest.mark.parametrize(("wait", "count"), [(5 * MINUTE - 1, 1), (5 * MINUTE, 2)])
def test_occurrences_are_five_minutes_apart(pipeline, call, wait, count):
    call(10)
    assert call(1, wait=wait).occurrence_count == count
    assert pipeline.alerts() == ["new"]


def test_a_failure_within_the_spacing_is_recorded_when_it_ends(call):
    call(10)
    call(1)
    incident = call(wait=4 * MINUTE)
    assert (incident.occurrence_count, incident.evidence) == (2, "search failed 11/11 calls (100%)")


@pytest.mark.parametrize(("wait", "alerts"), [(DAY, ["new"]), (DAY + 1, ["new", "returned"])])
def test_a_window_failure_returns_after_more_than_24_hours(pipeline, call, wait, alerts):
    call(10)
    call(10, wait=wait)
    assert pipeline.alerts() == alerts


def test_a_resolve_restarts_the_window_and_the_spacing(pipeline, call):
    pipeline.resolve(call(30))
    assert call(9).status == "resolved"
    incident = call(1)
    assert (incident.status, incident.evidence) == ("regressed", "search failed 10/10 calls (100%)")
    assert pipeline.alerts() == ["new", "resolved", "regressed"]
    assert call(1, wait=5 * MINUTE).evidence == "search failed 11/11 calls (100%)"


@pytest.mark.parametrize(("ago", "status"), [(MINUTE, "regressed"), (MINUTE + 1, "resolved")])
def test_late_calls_count_only_if_they_started_at_the_resolve_or_after(pipeline, call, ago, status):
    pipeline.resolve(call(10))
    assert call(10, ago=ago).status == status


def test_a_resolve_leaves_the_windows_of_other_keys(pipeline, call):
    call(9, name="refund")
    pipeline.resolve(call(10))
    assert call(1, name="refund").evidence == "refund failed 10/10 calls (100%)"


def test_a_resolve_older_than_the_window_does_not_lengthen_it(pipeline, call):
    pipeline.resolve(call(10))
    call(9)
    assert call(1, wait=2 * DAY).status == "resolved"
    assert call(9).status == "regressed"


def test_a_hidden_opening_waits_for_a_new_offending_call(pipeline, call):
    pipeline.unmute(pipeline.mute(call(10)))
    call(wait=HOUR)
    assert pipeline.alerts() == []
    call(1)
    assert pipeline.alerts() == ["returned"]


def test_a_daily_spike_is_one_occurrence_with_current_evidence(pipeline, spend):
    assert spend(2.0) is None
    spend(2.0)
    incident = spend(1.0)
    assert [one.evidence for one in (incident, *pipeline.occurrences(incident))] == [
        "today $5.00 vs $1.00 median (5.0x)"
    ] * 2
    assert spend(5.0, wait=DAY).occurrence_count == 2
    assert pipeline.alerts() == ["new"]


def test_a_daily_spike_reopens_only_for_a_later_day(pipeline, spend, clock):
    pipeline.resolve(spend(5.0))
    assert spend(50.0).status == "resolved"
    clock.advance(DAY)
    pipeline.sweep()
    incident = pipeline.incidents()[DAILY]
    assert (incident.status, incident.occurrence_count, incident.evidence.split()[0]) == ("resolved", 1, "yesterday")
    assert spend(5.0).status == "regressed"
    assert pipeline.alerts() == ["new", "resolved", "regressed"]
