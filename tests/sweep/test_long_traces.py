"""Each sweep goes over the whole trace, so a long one rests in between. How it ends is still known at once."""

from dataclasses import replace

import pytest

from support import otlp
from support.otlp import llm, run, tool
from support.sweeping import during_next_sweep, wait, watch
from tracebell.clock import MINUTE, SECOND
from tracebell.ingest.reading import read_request
from tracebell.ingest.storing import Parcel, commit
from tracebell.model.reports import FAILURE_KEY
from tracebell.model.span import PROXY_SCOPE
from tracebell.proxy.breaker import rules
from tracebell.proxy.breaker.stops import Rule
from tracebell.sweep import judging

STOP = {"exception.message": repr(rules.refusal_of("a" * 32, Rule.CALLS, "it reached the cap", 0).message)}


@pytest.fixture
def storm(clock, monkeypatch):
    """Four identical calls and their root. Any three of them make a long trace, which rests as long as any does."""
    monkeypatch.setattr(judging, "REST_PER_SPAN", MINUTE)
    monkeypatch.setattr("tracebell.model.trace.LONG_TRACE", 2)
    return run(clock() - MINUTE, *[llm()] * 4)


def rests_for(pipeline, time):
    wait(pipeline, time - 1)
    before = pipeline.unswept()
    wait(pipeline, 1)
    return (before, pipeline.unswept()) == (1, 0)


def test_it_rests_two_milliseconds_for_each_span(pipeline, clock):
    *first, late, _ = run(clock() - 5 * MINUTE, *[tool()] * 1_051)
    pipeline.sweep(first)
    pipeline.send([late])
    assert rests_for(pipeline, 21 * SECOND // 10)


def test_no_rest_is_longer_than_twenty_seconds(pipeline, storm):
    pipeline.sweep(storm[:3])
    pipeline.send(storm[3:4])
    assert rests_for(pipeline, 20 * SECOND)


@pytest.mark.parametrize(
    ("changes", "scope", "seconds"),
    [
        ({"parent_id": ""}, "tests", 2),
        ({"parent_id": ""}, PROXY_SCOPE, 20),
        ({"attributes": {FAILURE_KEY: "wrong_refund"}}, "tests", 2),
        ({"attributes": llm(None, extra=STOP).attributes, "failed": True}, "tests", 2),
    ],
    ids=["a root", "the proxy's span is no root", "a reported failure", "the breaker's stop"],
)
def test_what_ends_the_rest(pipeline, storm, clock, changes, scope, seconds):
    pipeline.sweep(storm[:2])
    requests = otlp.request([replace(storm[2], **changes)], scope=scope), otlp.request(storm[3:4])
    parcels = [Parcel.of(pipeline.project.id, read_request(each, clock())) for each in requests]
    commit(pipeline.database, pipeline.spans, parcels, clock())
    assert rests_for(pipeline, seconds * SECOND)


def test_a_report_that_comes_during_a_sweep_ends_the_next_rest_and_no_other(pipeline, storm):
    report = replace(storm[2], attributes={FAILURE_KEY: "wrong_refund"})
    during_next_sweep(pipeline, lambda: pipeline.send([report]))
    pipeline.send(storm[:2])
    wait(pipeline, 2 * SECOND)
    assert rests_for(pipeline, 2 * SECOND)
    assert list(pipeline.incidents()) == ["reported_failure/wrong_refund"]
    pipeline.send(storm[3:4])
    assert rests_for(pipeline, 20 * SECOND)


def test_a_span_that_comes_during_the_roots_sweep_does_not_wait(pipeline, storm):
    during_next_sweep(pipeline, lambda: pipeline.send(storm[3:4]))
    pipeline.send([*storm[:3], storm[4]])
    wait(pipeline, 2 * SECOND)
    assert rests_for(pipeline, 2 * SECOND)


def test_one_that_goes_on_after_its_root_rests_too(pipeline, storm):
    for some in (storm[4:], storm[:2]):
        pipeline.send(some)
        wait(pipeline, 2 * SECOND)
    pipeline.send(storm[2:4])
    assert rests_for(pipeline, 20 * SECOND)
    wait(pipeline, 5 * MINUTE)
    assert pipeline.alerts() == ["new"]


@pytest.mark.parametrize(
    ("pieces", "sweeps"),
    [([[4], [0, 1]], 3), ([[4], [0]], 2), ([[0, 1], [4]], 2)],
    ids=["long after its root", "short", "root last"],
)
def test_only_that_one_is_swept_again_when_it_goes_quiet(pipeline, storm, pieces, sweeps):
    swept = watch(pipeline)
    for positions in pieces:
        pipeline.send([storm[each] for each in positions])
        wait(pipeline, 2 * SECOND)
    for pause in (5 * MINUTE, 60 * MINUTE):
        wait(pipeline, pause)
        assert len(swept) == sweeps
