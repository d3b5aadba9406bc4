import pytest

from support.otlp import llm, run
from tracebell.alerts import channel_store
from tracebell.clock import DAY, END_OF_TIME, HOUR
from tracebell.errors import Invalid
from tracebell.model.firing import Severity


@pytest.fixture
def told(pipeline, truncate):
    """An open incident whose opening was delivered."""
    incident = truncate()
    pipeline.mark_sent()
    return incident


def test_a_muted_incident_changes_as_ever_and_sends_nothing(pipeline, truncate, told, clock):
    assert pipeline.mute(told).status == "open"
    truncate(2 * DAY)
    assert pipeline.resolve(told).is_muted(clock())
    incident = truncate()
    assert (incident.status, incident.occurrence_count, incident.is_muted(clock())) == ("regressed", 3, True)
    assert pipeline.alerts() == ["new"]


def test_a_mute_cancels_queued_alerts(pipeline, truncate):
    pipeline.mute(pipeline.resolve(truncate()))
    assert [delivery.status for delivery in pipeline.deliveries()] == ["cancelled", "cancelled"]


def test_unmuting_replays_nothing(pipeline, truncate, told):
    pipeline.mute(told)
    pipeline.resolve(told)
    truncate()
    pipeline.unmute(told)
    pipeline.sweep()
    assert pipeline.alerts() == ["new"]


def test_the_first_firing_after_a_mute_that_hid_a_regression_alerts_once(pipeline, truncate, told):
    pipeline.mute(told)
    pipeline.resolve(told)
    truncate()
    pipeline.unmute(told)
    truncate()
    truncate()
    assert pipeline.alerts() == ["new", "returned"]


def test_a_firing_after_a_mute_that_hid_nothing_is_silent(pipeline, truncate, told):
    pipeline.mute(told)
    truncate()
    pipeline.unmute(told)
    truncate()
    assert pipeline.alerts() == ["new"]


def test_only_channels_that_missed_the_opening_are_told_afterwards(installation, pipeline, truncate, clock):
    with pipeline.database.write() as connection:
        slow, _ = channel_store.create(
            connection,
            installation.vault,
            pipeline.project.id,
            kind="webhook",
            name="slow",
            destination="https://hooks.invalid/slow",
            signed=False,
            min_severity=Severity.SOFT,
            now=clock(),
        )
    incident = truncate()
    pipeline.mark_sent()
    pipeline.unmute(pipeline.mute(incident))
    truncate()
    assert (pipeline.alerts(), pipeline.alerts(slow)) == (["new"], ["returned"])


@pytest.mark.parametrize(("wait", "alerts"), [(HOUR - 1, []), (HOUR, ["returned"])])
def test_a_mute_may_end_by_itself(pipeline, truncate, clock, wait, alerts):
    pipeline.mute(truncate(), until=clock() + HOUR)
    truncate(wait)
    assert pipeline.alerts() == alerts


def test_a_mute_that_ends_now_or_never_comes_is_refused(pipeline, told, clock):
    for until in (0, clock(), END_OF_TIME):
        with pytest.raises(Invalid, match="must end in the future"):
            pipeline.mute(told, until)


def test_history_holds_each_real_change_of_a_mute(pipeline, told, clock):
    for until in (None, None, clock() + HOUR):
        pipeline.mute(told, until)
    pipeline.unmute(pipeline.unmute(told))
    changes = [(change.action, change.until) for change in pipeline.history(told)[1:]]
    assert changes == [("muted", None), ("muted", clock() + HOUR), ("unmuted", None)]


def test_a_mute_covers_only_its_own_key(pipeline, told, clock):
    pipeline.mute(told)
    pipeline.sweep(run(clock() - HOUR, llm(model="o3", finish="length")))
    assert pipeline.alerts() == ["new", "new"]
