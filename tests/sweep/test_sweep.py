from contextlib import suppress

import pytest

from support.otlp import llm, run, runs, tool
from support.pipeline import Pipeline
from support.sweeping import add_detector, during_next_sweep, wait, watch
from tracebell.accounts import projects
from tracebell.clock import MINUTE, SECOND
from tracebell.errors import NotFound, Unavailable
from tracebell.model.firing import Firing, Severity
from tracebell.sweep import batches, due, judging, states
from tracebell.sweep import sweeper as sweep

STORM = "retry_storm/gpt-4o"


@pytest.fixture
def storm(clock):
    """Four identical calls, and their root."""
    return run(clock() - MINUTE, *[llm()] * 4)


def errors(pipeline):
    with pipeline.database.read() as connection:
        return states.error_totals(connection)


def request(pipeline):
    """Gives a function that says whether the sweep was done."""
    with pipeline.database.write() as connection:
        ticket = states.request(connection, pipeline.project.id, pipeline.clock())

    def is_answered():
        with pipeline.database.read() as connection:
            return states.is_answered(connection, pipeline.project.id, ticket)

    return is_answered


def claim_and_crash(pipeline):
    with pipeline.database.write() as connection:
        assert due.claim(connection, pipeline.project.id, pipeline.clock(), requested_at=pipeline.clock())


def test_a_trace_settles_two_seconds_after_its_last_span(pipeline, storm):
    pipeline.send(storm[:3])
    wait(pipeline, SECOND)
    pipeline.send(storm[3:])
    wait(pipeline, 2 * SECOND - 1)
    assert (pipeline.unswept(), pipeline.incidents()) == (1, {})
    wait(pipeline, 1)
    assert (pipeline.unswept(), list(pipeline.incidents())) == (0, [STORM])


def test_a_trace_in_flight_is_swept_every_ten_seconds(pipeline, clock):
    swept, counts = watch(pipeline), []
    for span in run(clock(), *[llm()] * 20)[:-1]:
        pipeline.send([span])
        wait(pipeline, SECOND)
        counts.append(len(swept))
    assert counts == [0] * 9 + [1] * 10 + [2]


def test_a_late_span_updates_the_one_occurrence(pipeline, storm):
    pipeline.sweep([*storm[:3], storm[4]])
    wait(pipeline, MINUTE)
    pipeline.send([storm[3]])
    wait(pipeline, 2 * SECOND)
    incident = pipeline.incidents()[STORM]
    (occurrence,) = pipeline.occurrences(incident)
    assert incident.evidence == occurrence.evidence == "4 identical gpt-4o calls (500 prompt tokens) within 2m0s"
    assert (incident.occurrence_count, pipeline.alerts()) == (1, ["new"])


def test_an_occurrence_found_on_part_of_a_trace_stands(pipeline, clock):
    spans = run(clock() - MINUTE, llm(), llm(), tool(), llm())
    pipeline.sweep([*spans[:2], spans[3]])
    incident = pipeline.incidents()[STORM]
    pipeline.sweep(spans)
    assert pipeline.incidents() == {STORM: incident}


@pytest.mark.parametrize(("span_count", "sweeps"), [(4, 2), (5, 1)], ids=["no root", "root"])
def test_only_a_rootless_trace_is_swept_again_after_five_quiet_minutes(pipeline, storm, span_count, sweeps):
    swept = watch(pipeline)
    pipeline.sweep(storm[:span_count])
    wait(pipeline, 5 * MINUTE - 1)
    assert len(swept) == 1
    for pause in (1, 60 * MINUTE):
        wait(pipeline, pause)
        assert len(swept) == sweeps


def test_a_crashed_workers_traces_are_swept_when_its_lease_ends(pipeline, storm):
    pipeline.send(storm)
    claim_and_crash(pipeline)
    is_answered = request(pipeline)
    wait(pipeline, 30 * SECOND - 1)
    assert (pipeline.incidents(), is_answered()) == ({}, False)
    wait(pipeline, 1)
    assert (pipeline.alerts(), is_answered()) == (["new"], True)


def test_a_span_that_arrives_during_the_sweep_is_swept_next(pipeline, storm):
    during_next_sweep(pipeline, lambda: pipeline.send([storm[3]]))
    pipeline.send([*storm[:3], storm[4]])
    wait(pipeline, 2 * SECOND)
    assert (pipeline.unswept(), pipeline.incidents()[STORM].evidence[0]) == (1, "3")
    wait(pipeline, 2 * SECOND)
    assert (pipeline.unswept(), pipeline.incidents()[STORM].evidence[0]) == (0, "4")


def test_a_stalled_worker_does_not_undo_the_one_that_took_over(pipeline, storm, clock):
    def overtake():
        pipeline.send(storm[3:])
        clock.advance(due.LEASE)
        sweep.Sweeper(pipeline.database, pipeline.spans, clock).run_once()

    during_next_sweep(pipeline, overtake)
    pipeline.sweep(storm[:3])
    assert (pipeline.incidents()[STORM].evidence[0], pipeline.alerts(), errors(pipeline)) == ("4", ["new"], {})


def test_a_detector_that_raises_stops_no_other(pipeline, clock):
    add_detector(pipeline, trace=lambda *_: 1 / 0, window=lambda _: 1 / 0)
    pipeline.sweep(run(clock() - MINUTE, llm(finish="length"), *[tool(failed=True)] * 10))
    assert {"truncation/gpt-4o", "tool_error_rate/tool:search_orders"} <= pipeline.incidents().keys()
    assert (pipeline.unswept(), errors(pipeline)) == (0, {"extra_trace": 1, "extra_window": 1})


def test_a_window_firing_that_cannot_be_stored_stops_no_other(pipeline, clock):
    broken = Firing(
        detector="extra_window",
        failure_class="x",
        severity=Severity.HARD,
        evidence="",
        numbers={"observed": "many"},
        offenders=[],
    )
    add_detector(pipeline, window=lambda _: [broken])
    pipeline.send(run(clock() - MINUTE, *[tool(failed=True)] * 10))
    is_answered = request(pipeline)
    pipeline.work()
    assert "tool_error_rate/tool:search_orders" in pipeline.incidents()
    assert (is_answered(), errors(pipeline)) == (True, {"extra_window": 1})


@pytest.mark.parametrize("error", [ValueError, NotFound])
def test_a_trace_that_breaks_the_sweep_is_set_aside_until_its_next_span(pipeline, clock, monkeypatch, error):
    spans, assemble = runs(5, clock() - MINUTE, llm(finish="length")), judging.assemble

    def fragile(trace_id, *arguments):
        if trace_id == spans[4].trace_id:
            raise error("broken")
        return assemble(trace_id, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(judging, "assemble", fragile)
        pipeline.sweep(spans)
    assert pipeline.incidents()["truncation/gpt-4o"].occurrence_count == 4
    assert (pipeline.unswept(), errors(pipeline)) == (0, {"sweep": 1})
    pipeline.sweep([spans[5]])
    assert pipeline.incidents()["truncation/gpt-4o"].occurrence_count == 5


def test_a_storage_failure_sets_nothing_aside(pipeline, storm):
    def fail():
        raise Unavailable("the disk is full")

    during_next_sweep(pipeline, fail)
    with pytest.raises(Unavailable):
        pipeline.sweep(storm)
    wait(pipeline, due.LEASE)
    assert (pipeline.alerts(), errors(pipeline)) == (["new"], {})


def test_outages_never_count_against_a_trace_or_make_it_wait_for_its_lease(pipeline, storm, monkeypatch):
    def fail(*_):
        raise Unavailable("the disk is full")

    pipeline.send(storm)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline.spans, "replace_derived", fail)
        for _ in range(batches.MOST_ABANDONED_CLAIMS + 1):
            with pytest.raises(Unavailable):
                pipeline.sweep()
    pipeline.work()
    assert (pipeline.alerts(), errors(pipeline)) == (["new"], {})


@pytest.mark.parametrize(("deaths", "alerts", "noted"), [(4, ["new"], {}), (5, [], {"sweep": 1})])
def test_a_trace_on_which_workers_keep_dying_is_set_aside(pipeline, storm, clock, deaths, alerts, noted):
    pipeline.send(storm)
    for _ in range(deaths):
        claim_and_crash(pipeline)
        clock.advance(due.LEASE)
    pipeline.work()
    assert (pipeline.alerts(), errors(pipeline), pipeline.unswept()) == (alerts, noted, 0)


def test_a_trace_that_was_set_aside_is_retried_ever_more_rarely_and_holds_nothing_up(
    pipeline, storm, clock, monkeypatch
):
    tried, hour = [], due.FIRST_RETRY_AFTER

    def kill(*_):
        tried.append(clock())
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(judging, "assemble", None)
        pipeline.sweep(storm)
        began = clock()
        patch.setattr(judging, "assemble", kill)
        for _ in range(6):
            clock.advance(hour)
            with suppress(SystemExit):
                pipeline.work()
            is_answered = request(pipeline)
            pipeline.work()
            assert (is_answered(), pipeline.unswept(), pipeline.alerts()) == (True, 0, [])
    assert tried == [began + hour, began + 3 * hour]
    wait(pipeline, hour)
    assert pipeline.alerts() == ["new"]
    with pipeline.database.read() as connection:
        assert due.retrying_projects(connection, clock() + due.LONGEST_RETRY_WAIT) == []


def test_a_batch_is_tried_whole_after_one_crash_and_shrinks_after_more(pipeline, clock):
    pipeline.send(runs(30, clock() - MINUTE))
    sizes = []
    for _ in range(5):
        clock.advance(due.LEASE)
        with pipeline.database.write() as connection:
            sizes.append(len(due.claim(connection, pipeline.project.id, clock())))
    assert sizes == [30, 30, 20, 1, 1]


def test_a_request_is_answered_after_its_last_batch_and_hurries_no_other_project(
    installation, pipeline, clock, storm, monkeypatch
):
    monkeypatch.setattr(due, "BATCH_TRACES", 2)
    other = Pipeline(installation, "billing")
    other.send(storm)
    pipeline.send(runs(3, clock() - MINUTE, llm()))
    is_answered = request(pipeline)
    pipeline.sweeper.run_once()
    assert (pipeline.unswept(), is_answered()) == (1, False)
    pipeline.sweeper.run_once()
    assert (pipeline.unswept(), is_answered(), other.unswept()) == (0, True, 1)


def test_a_request_does_not_wait_for_later_spans(pipeline, storm, clock):
    is_answered = request(pipeline)
    clock.advance(1)
    pipeline.send(storm)
    pipeline.work()
    assert (is_answered(), pipeline.unswept()) == (True, 1)


def test_windows_run_for_every_quiet_project(installation, pipeline, clock):
    for number in range(states.WINDOW_BATCH):
        Pipeline(installation, f"quiet {number}")
    moments = []
    add_detector(pipeline, window=lambda window: moments.append(window.now) or ())
    for pause, rounds in ((0, 1), (SECOND, 0), (29 * SECOND, 1)):
        wait(pipeline, pause)
        assert moments.count(clock()) == rounds * (states.WINDOW_BATCH + 1)


def test_a_project_deleted_during_its_sweep_leaves_no_spans(pipeline, storm):
    def delete():
        with pipeline.database.write() as connection:
            projects.delete(connection, pipeline.project.id)

    during_next_sweep(pipeline, delete)
    pipeline.sweep(storm)
    with pipeline.database.read() as connection:
        assert pipeline.spans.read_facts(connection, pipeline.project.id, [storm[0].trace_id]) == {}
    assert errors(pipeline) == {}


def test_the_worker_pauses_only_when_nothing_more_is_due(pipeline, clock, monkeypatch):
    monkeypatch.setattr(due, "BATCH_TRACES", 2)
    pipeline.work()
    for _ in range(3):
        pipeline.send(run(clock() - MINUTE, llm()))
    clock.advance(due.SETTLES_AFTER)
    assert [(pipeline.sweeper.keep_up(), pipeline.unswept()) for _ in range(2)] == [(True, 1), (False, 0)]
