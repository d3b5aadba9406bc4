import pytest

from support.otlp import llm, run, runs
from tracebell.clock import DAY, HOUR, MINUTE, SECOND
from tracebell.service import prices, projects
from tracebell.service.auth import ADMIN
from tracebell.service.prices import NewPrice
from tracebell.service.projects import ProjectChange
from tracebell.storage import due


@pytest.fixture
def set_price(installation, pipeline, clock):
    def set_price(model, **rates):
        clock.advance(SECOND)
        prices.put(installation, ADMIN, pipeline.project.id, model, NewPrice(**rates))
        clock.advance(SECOND)

    return set_price


@pytest.fixture
def set_budget(installation, pipeline):
    return lambda usd: projects.change(installation, ADMIN, pipeline.project.id, ProjectChange(daily_budget_usd=usd))


@pytest.fixture
def cost(installation, pipeline):
    def cost():
        pipeline.sweep()
        return projects.stats(installation, ADMIN, pipeline.project.id).cost_usd

    return cost


def test_stored_traces_follow_the_projects_price(installation, pipeline, clock, set_price, cost, monkeypatch):
    monkeypatch.setattr(due, "BATCH_TRACES", 2)
    pipeline.send(runs(5, clock() - HOUR, llm(1_000, "acme/House-Model-2026-01-31")))
    assert cost() is None
    set_price("house-model", prompt=2, completion=10)
    assert cost() == 0.011
    prices.delete(installation, ADMIN, pipeline.project.id, "House-Model")
    assert cost() is None


def test_a_reported_cost_wins_over_the_projects_price_and_that_over_the_list(pipeline, clock, set_price, cost):
    set_price("gpt-4o", prompt=100, completion=0, cache_read=10)
    cached = llm(1_000, extra={"gen_ai.usage.cache_read.input_tokens": 600})
    pipeline.send(run(clock() - HOUR, llm(cost=1), cached))
    assert cost() == 1.046


def test_repricing_raises_no_incident_until_a_new_call_comes(pipeline, clock, set_price, set_budget):
    set_budget(5)
    for days in (2, 1):
        pipeline.send(runs(20, clock() - days * DAY, llm(cost=0.01)))
    pipeline.sweep(run(clock() - HOUR, llm(1_000, "house")))
    set_price("house", prompt=10_000)
    pipeline.sweep()
    assert pipeline.incidents() == {}
    pipeline.sweep(run(clock() - MINUTE, llm(cost=0.01)))
    assert set(pipeline.incidents()) == {"cost_spike/cost_budget_daily", "cost_spike/cost_spike_daily"}


def test_the_budget_alerts_once_on_each_day_above_it(pipeline, clock, set_budget):
    set_budget(1)
    alerts = []
    for wait, dollars in [(0, 1), (HOUR, 0.01), (HOUR, 3), (12 * HOUR, 0.5), (HOUR, 0.6), (HOUR, 1)]:
        clock.advance(wait)
        pipeline.sweep(run(clock() - MINUTE, llm(cost=dollars)))
        alerts.append(len(pipeline.alerts()))
    assert alerts == [0, 1, 1, 1, 2, 2]
    assert pipeline.incidents()["cost_spike/cost_budget_daily"].occurrence_count == 2


def test_a_new_budget_does_not_judge_yesterday(pipeline, clock, set_budget):
    pipeline.sweep(run(clock() - MINUTE, llm(cost=9)))
    clock.advance(DAY)
    set_budget(1)
    pipeline.sweep()
    assert pipeline.incidents() == {}
