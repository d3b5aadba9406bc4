"""Rows that a worker wrote for a trace that had just been deleted, and did not live to remove."""

from contextlib import closing

import pytest

from support.otlp import llm, run, runs
from tracebell.clock import HOUR, MINUTE
from tracebell.ops.retention import Retention
from tracebell.service import erasure, projects
from tracebell.service.auth import ADMIN
from tracebell.stores.clickhouse import strays
from tracebell.stores.clickhouse.engine import Engine
from tracebell.sweep import repricings

pytestmark = pytest.mark.backends("clickhouse")

TABLES = ("places", "calls", "traces")


@pytest.fixture
def engine(pipeline, clickhouse_url):
    with closing(Engine(clickhouse_url, None)) as engine:
        yield engine


@pytest.fixture
def retain(pipeline):
    retention = Retention(pipeline.database, pipeline.spans, pipeline.clock)

    def retain(after):
        pipeline.clock.advance(after)
        list(iter(retention.run_once, False))

    return retain


@pytest.fixture
def die_writing(pipeline, monkeypatch):
    def die_writing(meanwhile, first, last):
        insert = Engine.insert

        def overtaken(self, table, columns, rows):
            is_probe = rows and rows[0][0] == 0
            if table == first and not is_probe:
                meanwhile()
            insert(self, table, columns, rows)
            if table == last and not is_probe:
                raise SystemExit

        with monkeypatch.context() as patch:
            patch.setattr(Engine, "insert", overtaken)
            with pytest.raises(SystemExit):
                pipeline.sweep()

    return die_writing


def with_rows(engine):
    query = " UNION ALL ".join(f"SELECT trace_id FROM {table} WHERE project_id != 0" for table in TABLES)
    return {trace_id.hex() for (trace_id,) in engine.rows(query)}


def releases(engine):
    return {name for (name,) in engine.rows("SELECT name FROM releases")}


@pytest.mark.parametrize(
    ("first", "last", "is_repricing"),
    [*((table, table, False) for table in TABLES), ("places", "releases", False), ("places", "releases", True)],
)
def test_an_erased_trace_loses_them_and_others_keep_theirs(
    pipeline, clock, engine, retain, die_writing, first, last, is_repricing
):
    other, private = run(clock() - MINUTE, llm()), run(clock() - MINUTE, llm(extra={"user.id": "ada"}))
    pipeline.send(other, resource={"service.version": "stays"})
    pipeline.sweep()
    pipeline.send(private, resource={"service.version": "goes"})
    if is_repricing:
        pipeline.sweep()
        with pipeline.database.write() as connection:
            repricings.begin(connection, pipeline.project.id, clock())
    ada = erasure.Erasure(user_id="ada")
    die_writing(lambda: erasure.erase(pipeline.installation, ADMIN, pipeline.project.id, ada), first, last)
    retain(after=HOUR)  # until then a replica may merely lack the blocks
    assert with_rows(engine) == {other[0].trace_id, private[0].trace_id}
    retain(after=10 * MINUTE)
    assert (with_rows(engine), releases(engine)) == ({other[0].trace_id}, {"stays"})


def test_a_deleted_project_loses_them(pipeline, clock, engine, retain, die_writing):
    def delete():
        projects.delete(pipeline.installation, ADMIN, pipeline.project.id)
        retain(after=0)

    pipeline.send(spans := run(clock() - MINUTE, llm()), resource={"service.version": "goes"})
    die_writing(delete, "places", "releases")
    assert (with_rows(engine), releases(engine)) == ({spans[0].trace_id}, {"goes"})
    retain(after=2 * HOUR)
    assert (with_rows(engine), releases(engine)) == (set(), set())


def test_a_large_table_is_searched_a_share_at_a_time(pipeline, clock, engine, retain, die_writing, monkeypatch):
    monkeypatch.setattr(strays, "BLOCKS_PER_SHARE", 2)
    pipeline.sweep(runs(4, clock() - MINUTE, llm()))
    living = with_rows(engine)
    pipeline.send(spans := runs(60, clock() - MINUTE, llm()))
    trace_ids = [span.trace_id for span in spans]
    die_writing(lambda: pipeline.spans.delete_traces(None, pipeline.project.id, trace_ids), "places", "traces")
    retain(after=2 * HOUR)
    assert living < with_rows(engine) < {*living, *trace_ids}
    for _ in range(2):
        retain(after=10 * MINUTE)
    assert with_rows(engine) == living


def test_a_trace_that_the_search_took_for_deleted_keeps_its_rows(pipeline, clock, engine, retain, monkeypatch):
    pipeline.sweep(spans := run(clock() - MINUTE, llm()))
    monkeypatch.setattr(strays, "find", lambda *_: [(pipeline.project.id, [spans[0].trace_id])])
    retain(after=2 * HOUR)
    assert with_rows(engine) == {spans[0].trace_id}
