"""A trace that comes in pieces ends as one that came whole, though each sweep writes only what changed."""

import json
import random
from dataclasses import replace

import pytest
from msgspec import structs
from sqlalchemy import event, select

from support.otlp import llm, run, tool
from support.pipeline import Pipeline
from tracebell.clock import HOUR, MINUTE, SECOND
from tracebell.model.history import COUNT
from tracebell.model.scope import calls_of, traces_of
from tracebell.model.trace import FINISHES_AFTER
from tracebell.otlp.content import stored_spans
from tracebell.stores.blocks import unpack_content
from tracebell.stores.sql import packing
from tracebell.stores.sql.schema import calls, span_blocks
from tracebell.stores.sql.store import SqlSpanStore
from tracebell.sweep.sweeper import Sweeper


def saying(question, **options):
    said = {"input": ("user", question), "output": ("assistant", f"about {question}")}
    messages = {key: json.dumps([{"role": role, "content": text}]) for key, (role, text) in said.items()}
    return llm(extra={f"gen_ai.{key}.messages": text for key, text in messages.items()}, **options)


def stored(pipeline):
    history, project_id = pipeline.spans.history(), pipeline.project.id
    found = []
    for scope, group_by in ((traces_of(project_id), ["outcome", "runner"]), (calls_of(project_id), ["name", "runner"])):
        found.append({structs.replace(row, received=0) for row in history.rows(scope, 1_000)})
        found.append(history.aggregate(scope, group_by, [COUNT]))
    return found


def blocks(pipeline, spans):
    with pipeline.database.read() as connection:
        return pipeline.spans.read_blocks(connection, pipeline.project.id, [spans[0].trace_id])


def one_by_one(pipeline, spans):
    for span in spans:
        pipeline.clock.advance(SECOND)
        pipeline.sweep([span])


def root_last(spans):
    return sorted(spans, key=lambda span: not span.parent_id)


@pytest.fixture
def in_sql(pipeline):
    """With its spans in the database, whichever backend has the others'."""
    return Pipeline(replace(pipeline.installation, spans=SqlSpanStore(pipeline.database)), "in SQL")


@pytest.mark.parametrize(("seed", "long_trace"), [(0, 1_000), (1, 1_000), (2, 2), (3, 2)])
def test_any_pieces_and_workers_end_with_the_rows_of_whole_traces(
    pipeline, installation, clock, monkeypatch, seed, long_trace
):
    monkeypatch.setattr("tracebell.model.trace.LONG_TRACE", long_trace)
    rng, whole = random.Random(seed), Pipeline(installation, "whole")
    steps = [saying("a"), saying("b", model="o3"), llm(failed=True), tool(), tool("refund", failed=True)]
    spans = [span for _ in range(4) for span in run(clock() - HOUR, *rng.choices(steps, k=5))]
    workers = [pipeline.sweeper] * 2
    if pipeline.spans.shares_database:
        workers.append(Sweeper(pipeline.database, SqlSpanStore(pipeline.database), clock))
    shuffled = rng.sample(spans, len(spans))
    for first in range(0, len(shuffled), 4):
        clock.advance(SECOND)
        pipeline.sweeper = rng.choice(workers)
        pipeline.sweep(shuffled[max(first - 1, 0) : first + 4])
    whole.sweep(spans)
    assert stored(pipeline) == stored(whole)


def test_a_growing_trace_has_each_call_written_once(in_sql, clock):
    spans, deleted = root_last(run(clock() - MINUTE, llm(), tool(), llm(600), tool("refund")))[:-1], []

    @event.listens_for(in_sql.database.engine, "before_cursor_execute")
    def note(_connection, _cursor, statement, *_):
        deleted.extend(["calls"] if statement.startswith("DELETE FROM calls") else [])

    one_by_one(in_sql, spans)
    with in_sql.database.read() as connection:
        assert (len(connection.execute(select(calls.c.span_id)).all()), deleted) == (4, [])


def test_a_finished_trace_is_packed_into_one_block_in_the_order_that_it_came(in_sql, clock):
    spans = root_last(run(clock() - MINUTE, saying("a"), tool(), saying("b")))
    one_by_one(in_sql, spans[:-1])
    assert len(blocks(in_sql, spans)) == 3
    one_by_one(in_sql, spans[-1:])
    [block] = blocks(in_sql, spans)
    assert [each.span_id for each in stored_spans(unpack_content(block.content))] == [each.span_id for each in spans]
    assert (block.span_count, block.dated) == (4, max(span.start + span.took for span in spans))


def test_a_long_trace_that_goes_on_after_its_root_is_packed_once_it_is_quiet(in_sql, clock, monkeypatch):
    monkeypatch.setattr("tracebell.model.trace.LONG_TRACE", 1)
    one_by_one(in_sql, spans := run(clock() - MINUTE, llm(), tool(), llm(600))[::-1])
    assert len(blocks(in_sql, spans)) == 4
    clock.advance(FINISHES_AFTER)
    in_sql.work()
    assert [block.span_count for block in blocks(in_sql, spans)] == [4]


def test_no_block_grows_past_its_limit(in_sql, clock, monkeypatch):
    monkeypatch.setattr(packing, "MAX_SPANS_PER_BLOCK", 2)
    one_by_one(in_sql, spans := root_last(run(clock() - MINUTE, llm(), tool(), llm(600), tool())))
    assert [block.span_count for block in blocks(in_sql, spans)] == [2, 2, 1]


@pytest.mark.parametrize(("removal", "left"), [("delete_traces", 0), ("drop_content", 3)])
def test_packing_brings_back_nothing_that_was_removed_meanwhile(in_sql, clock, monkeypatch, removal, left):
    spans, joined = root_last(run(clock() - MINUTE, saying("private"), tool())), packing.joined

    def overtaken(*pieces):
        with in_sql.database.write() as connection:
            getattr(in_sql.spans, removal)(connection, in_sql.project.id, [spans[0].trace_id])
        return joined(*pieces)

    monkeypatch.setattr(packing, "joined", overtaken)
    one_by_one(in_sql, spans)
    assert [unpack_content(block.content) for block in blocks(in_sql, spans)] == [b""] * left


def test_packing_loses_no_block_that_commits_late_while_another_worker_packs(in_sql, clock, monkeypatch):
    """On PostgreSQL, a block can show up after one with a higher id."""
    spans = root_last(run(clock() - MINUTE, saying("a"), tool(), saying("b")))
    trace_ids, joined = [spans[0].trace_id], packing.joined
    for span in spans:
        in_sql.send([span])
    with in_sql.database.read() as connection:
        _, _, third, fourth = (row._asdict() for row in connection.execute(select(span_blocks).order_by("id")))

    def show(hidden=(), shown=()):
        with in_sql.database.write() as connection:
            connection.execute(span_blocks.delete().where(span_blocks.c.id.in_([each["id"] for each in hidden])))
            for each in shown:
                connection.execute(span_blocks.insert(), each)

    def overtaken(*pieces):
        monkeypatch.setattr(packing, "joined", joined)
        show(hidden=[fourth])
        in_sql.spans.pack(in_sql.project.id, trace_ids)  # by a worker that saw only the first two
        show(shown=[third, fourth])
        return joined(*pieces)

    show(hidden=[third])
    monkeypatch.setattr(packing, "joined", overtaken)
    in_sql.spans.pack(in_sql.project.id, trace_ids)
    left = [each.span_id for block in blocks(in_sql, spans) for each in stored_spans(unpack_content(block.content))]
    assert left == [each.span_id for each in spans]
