"""The use cases on a ClickHouse server that lags or hangs."""

import math
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from support import otlp
from support.clickhouse import ClickHouseServer
from support.otlp import llm, run
from support.pipeline import Pipeline
from tracebell.accounts import projects as project_store
from tracebell.clock import DAY, MINUTE, SECOND
from tracebell.db.schema import due_traces
from tracebell.errors import Unauthenticated, Unavailable
from tracebell.ingest import storing
from tracebell.ingest.reading import TRACE_FULL
from tracebell.ingest.writer import Writer
from tracebell.model import figures
from tracebell.model.scope import among, traces_of
from tracebell.ops.retention import Retention
from tracebell.service import erasure, projects
from tracebell.service.auth import ADMIN
from tracebell.service.erasure import Erasure
from tracebell.stores.clickhouse import engine
from tracebell.stores.clickhouse.store import ClickHouseSpanStore
from tracebell.sweep import due, judging, repricings, states

pytestmark = pytest.mark.backends("clickhouse")

UNTIL_TOLD = math.inf
EVERY_TABLE = ("span_blocks", "places", "traces", "calls", "releases")


@pytest.fixture
def server(tmp_path, clickhouse_url):
    with ClickHouseServer(tmp_path, clickhouse_url.rpartition("/")[2]) as server:
        yield server


@pytest.fixture
def pipeline(installation, server):
    with closing(ClickHouseSpanStore.open(server.url)) as spans:
        yield Pipeline(replace(installation, spans=spans))


def export(pipeline, *batches):
    """The replies of a writer that finds the requests waiting."""
    writer = Writer(pipeline.database, pipeline.spans, pipeline.installation.vault, pipeline.clock)
    replies = [writer.submit(pipeline.project, lambda spans=spans: otlp.request(spans), 1) for spans in batches]
    with writer:
        return replies


def work(pipeline, after=due.LONGEST_WAIT):
    pipeline.clock.advance(after)
    pipeline.work()


def retain(pipeline):
    list(iter(Retention(pipeline.database, pipeline.spans, pipeline.clock).run_once, False))


def listed(pipeline):
    return [trace.span_count for trace in pipeline.spans.history().rows(traces_of(pipeline.project.id), 10)]


def stored(pipeline):
    return pipeline.spans.stored_ids(None, pipeline.project.id, None, 10)


def marks(pipeline):
    with pipeline.database.read() as connection:
        return connection.scalar(select(func.count()).select_from(due_traces))


@pytest.mark.parametrize("table", EVERY_TABLE[:2])
def test_a_trace_is_listed_and_judged_however_a_table_lags(pipeline, server, clock, table):
    server.lags[table] = 3
    export(pipeline, run(clock(), llm(finish="length")))
    for _ in range(5):
        work(pipeline)
    assert (listed(pipeline), marks(pipeline)) == ([2], 0)
    assert "truncation/gpt-4o" in pipeline.incidents()


def test_older_spans_and_repeats_do_not_stand_in_for_one_that_is_not_visible(pipeline, server, clock):
    *early, late = sorted(run(clock(), llm(), llm()), key=lambda span: span.name.startswith("chat"))
    export(pipeline, early)
    work(pipeline)
    export(pipeline, early)
    server.lags["span_blocks"] = UNTIL_TOLD
    export(pipeline, [late])
    work(pipeline)
    pipeline.sweep()
    assert (listed(pipeline), pipeline.unswept()) == ([2], 1)
    server.catch_up()
    work(pipeline)
    assert (listed(pipeline), marks(pipeline)) == ([3], 0)


def test_a_long_trace_does_not_rest_for_a_root_that_shows_late(pipeline, server, clock, monkeypatch):
    monkeypatch.setattr(judging, "REST_PER_SPAN", MINUTE)
    *steps, root = run(clock(), llm(), llm(600))
    export(pipeline, steps)
    work(pipeline, 30 * SECOND)
    work(pipeline, 30 * SECOND)
    server.lags["span_blocks"] = UNTIL_TOLD
    export(pipeline, [root])
    work(pipeline, due.SETTLES_AFTER)
    server.catch_up()
    work(pipeline, due.SETTLES_AFTER)
    assert (listed(pipeline), marks(pipeline)) == ([3], 0)


def test_overdue_spans_are_reported_and_hold_nothing_up_and_are_swept_when_they_show(pipeline, server, clock):
    server.lags["span_blocks"] = UNTIL_TOLD
    export(pipeline, run(clock(), llm()))
    work(pipeline, 11 * MINUTE)
    assert (pipeline.unswept(), marks(pipeline)) == (0, 1)
    with pipeline.database.read() as connection:
        assert "does not show" in str(connection.execute(states.detector_errors.select()).all())
    server.catch_up()
    work(pipeline, due.FINISHES_AFTER)
    assert (listed(pipeline), marks(pipeline)) == ([2], 0)


def test_a_trace_whose_start_moves_is_listed_once_though_the_earlier_sweep_is_not_visible(pipeline, server, clock):
    spans = run(clock(), llm(), llm())
    server.lags["places"] = 6
    for span in sorted(spans, key=lambda span: -span.start):
        export(pipeline, [replace(span, start=span.start - SECOND * (span is spans[0]))])
        work(pipeline)
    server.catch_up()
    assert listed(pipeline) == [3]


def test_a_trace_that_a_replica_does_not_show_yet_is_not_taken_for_erased(pipeline, server, clock):
    server.lags = dict.fromkeys(EVERY_TABLE, 3)
    export(pipeline, spans := run(clock(), llm()))
    assert pipeline.spans.clear_erased(None, pipeline.project.id, [spans[0].trace_id, "e" * 32]) == {"e" * 32}
    assert stored(pipeline) == [spans[0].trace_id]


def test_erasure_finds_spans_that_were_just_acknowledged(pipeline, server, clock):
    server.lags = dict.fromkeys(EVERY_TABLE, 3)
    export(pipeline, run(clock(), llm(extra={"user.id": "ada"})))
    assert erasure.erase(pipeline.installation, ADMIN, pipeline.project.id, Erasure(user_id="ada")).traces == 1
    server.catch_up()
    assert stored(pipeline) == []


def test_retention_spares_an_old_trace_whose_new_span_is_not_visible(pipeline, server, clock):
    export(pipeline, spans := run(clock(), llm()))
    work(pipeline)
    clock.advance(31 * DAY)
    server.lags["span_blocks"] = UNTIL_TOLD
    export(pipeline, [replace(run(clock(), llm())[0], trace_id=spans[0].trace_id)])
    retain(pipeline)
    server.catch_up()
    work(pipeline)
    assert listed(pipeline) == [3]


def test_the_span_limit_counts_spans_that_are_not_visible(pipeline, server, clock, monkeypatch):
    monkeypatch.setattr(storing, "MAX_SPANS_PER_TRACE", 20)
    monkeypatch.setattr(storing, "CATCH_UP_SECONDS", 60)  # a busy machine must not use it up
    spans = run(clock(), *[llm()] * 20)
    server.lags = dict.fromkeys(EVERY_TABLE, 4)
    replies = [export(pipeline, batch)[0].result() for batch in (spans[:2], spans[2:], spans[:20])]
    assert replies == [{}, {TRACE_FULL: 1}, {}]


def test_a_silent_server_fails_every_waiting_request_after_one_wait(installation, server, clock, monkeypatch):
    monkeypatch.setattr("tracebell.stores.clickhouse.store.INGEST_SECONDS", 1)
    monkeypatch.setattr(engine, "INGEST_SECONDS", 1)
    monkeypatch.setattr(engine, "SILENT_SECONDS", 60)
    monkeypatch.setattr("tracebell.ingest.writer.COMMIT_SPANS", 1)
    with closing(ClickHouseSpanStore.open(server.url)) as spans:
        pipeline = Pipeline(replace(installation, spans=spans))
        server.answering.clear()
        server.paths.clear()
        replies = export(pipeline, *[run(clock(), llm()) for _ in range(5)])
    assert [isinstance(reply.exception(), Unavailable) for reply in replies] == [True] * 5
    assert len(server.paths) == 1


def test_no_use_case_calls_clickhouse_inside_a_write(pipeline, clock, monkeypatch):
    database, project_id, borrow, under_lock = pipeline.database, pipeline.project.id, engine.Engine._client, []

    def watched(self, name):
        under_lock.append(getattr(database._thread, "writing", False))
        return borrow(self, name)

    monkeypatch.setattr(engine.Engine, "_client", watched)
    monkeypatch.setattr(storing, "MAX_SPANS_PER_TRACE", 20)
    traces = [run(clock(), *[llm(finish="length")] * size) for size in (1, 1, 1, 25)]
    export(pipeline, *traces)
    derive = pipeline.spans.replace_derived

    def erased_meanwhile(*arguments):
        monkeypatch.setattr(pipeline.spans, "replace_derived", derive)
        erasure.erase_trace(pipeline.installation, ADMIN, project_id, traces[0][0].trace_id)
        derive(*arguments)

    monkeypatch.setattr(pipeline.spans, "replace_derived", erased_meanwhile)
    pipeline.sweep()
    assert figures.trace_row(pipeline.spans.history(), project_id, traces[0][0].trace_id) is None
    with database.write() as connection:
        repricings.begin(connection, project_id, clock())
    work(pipeline)
    clock.advance(31 * DAY)
    retain(pipeline)
    assert traces[2][0].trace_id not in stored(pipeline)
    projects.delete(pipeline.installation, ADMIN, project_id)
    retain(pipeline)
    assert stored(pipeline) == []
    assert set(under_lock) == {False}


def test_spans_that_land_as_their_project_goes_are_deleted(pipeline, clock, monkeypatch):
    append = pipeline.spans.append

    def overtaken(*arguments):
        with pipeline.database.write() as connection:
            project_store.delete(connection, pipeline.project.id)
        append(*arguments)

    monkeypatch.setattr(pipeline.spans, "append", overtaken)
    [reply] = export(pipeline, run(clock(), llm()))
    assert isinstance(reply.exception(), Unauthenticated)
    assert stored(pipeline) == []


def test_no_value_travels_in_a_url(pipeline, server):
    trace_ids = [f"{number:032x}" for number in range(1_000)]
    pipeline.spans.delete_traces(None, 1, trace_ids)
    pipeline.spans.drop_content(None, 1, trace_ids)
    pipeline.spans.read_facts(None, 1, trace_ids)
    pipeline.spans.history().rows(traces_of(1).where(among("trace_id", trace_ids), user_id="ada"), 1)
    assert max(map(len, server.paths)) < 2_000
    assert not any("param_" in path for path in server.paths)
