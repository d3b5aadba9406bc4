"""Verdicts that come from spans not arriving."""

from support.otlp import llm, run, runs
from tracebell.clock import DAY, HOUR, MINUTE, SECOND


def busy_week(now):
    return [span for day in range(1, 8) for hours in range(-3, 1) for span in busy_hour(now - day * DAY - hours * HOUR)]


def busy_hour(end):
    return runs(10, end - 30 * MINUTE, llm())


def test_silence_is_recorded_once_for_each_quiet_spell(pipeline, clock):
    pipeline.sweep(busy_week(clock()))
    clock.advance(10 * MINUTE)
    pipeline.sweep()
    pipeline.resolve(pipeline.incidents()["silence/no_traces"])
    clock.advance(10 * MINUTE)
    pipeline.sweep()
    assert pipeline.alerts() == ["new", "resolved"]

    pipeline.sweep(run(clock(), llm()))
    clock.advance(HOUR + SECOND)
    pipeline.sweep()
    assert pipeline.alerts() == ["new", "resolved", "regressed"]
    assert pipeline.incidents()["silence/no_traces"].occurrence_count == 2


def test_a_project_whose_traces_wait_for_the_sweep_is_not_silent(pipeline, clock):
    pipeline.send(busy_week(clock()))
    clock.advance(2 * SECOND)
    pipeline.send(run(clock(), llm()))
    pipeline.work()
    assert (pipeline.unswept(), pipeline.incidents()) == (1, {})


def test_a_last_call_that_failed_counts_once_a_rootless_trace_has_gone_quiet(pipeline, clock):
    pipeline.sweep(run(clock(), llm(None, failed=True))[:-1])
    clock.advance(5 * MINUTE - 1)
    pipeline.work()
    assert pipeline.incidents() == {}
    clock.advance(1)
    pipeline.work()
    assert list(pipeline.incidents()) == ["provider_error/gpt-4o"]
