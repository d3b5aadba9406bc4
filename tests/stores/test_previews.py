import json
import tracemalloc
from dataclasses import replace

import msgspec
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import func, select

from support.app import app_of
from support.otlp import llm, run, runs, tool
from tracebell.clock import DAY, HOUR, MINUTE, floor
from tracebell.errors import NotFound
from tracebell.model.project import ContentPolicy
from tracebell.model.trace import FINISHES_AFTER
from tracebell.ops.retention import Retention
from tracebell.service import erasure, sessions, traces
from tracebell.service.auth import ADMIN
from tracebell.service.filter_values import known_values
from tracebell.service.paging import Paging
from tracebell.service.traces import TraceQuery
from tracebell.stores import previews
from tracebell.stores.sql import vocabulary
from tracebell.stores.sql.schema import hourly_values
from tracebell.sweep import repricings
from tracebell.sweep.sweeper import Sweeper


def chat(question, answer="Done.", finish="stop", **extra):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}], ensure_ascii=False)

    content = {"gen_ai.input.messages": said("user", question), "gen_ai.output.messages": said("assistant", answer)}
    return llm(finish=finish, extra=content | extra)


def listed(pipeline, **query):
    return traces.list_of(pipeline.installation, ADMIN, pipeline.project.id, TraceQuery(**query), Paging()).items


def questions(pipeline, **query):
    return sorted(each.input for each in listed(pipeline, **query))


def test_filters_and_search(pipeline, clock):
    sale, summer, street = "50% off a_b", "ÉTÉ à Paris", "Straße C:\\new"
    start = clock() - MINUTE
    first = run(start, chat(sale), tool("refund", result="No such order", failed=True), tool("mail"))
    first = [replace(span, trace_id="abcdef12" + "3" * 24) for span in first]
    pipeline.sweep(first + run(start, chat(summer, "Très BIEN", "length")) + run(start, chat(street), tool("refund")))
    incident = next(each for name, each in pipeline.incidents().items() if name.startswith("truncation"))
    for query, expected in [
        ({"q": "été bien TRÈS"}, [summer]),
        ({"q": "été off"}, []),
        ({"q": "STRASSE :\\n"}, [street]),
        ({"q": "%"}, [sale]),
        ({"q": "_"}, [sale]),
        ({"q": "such ORDER"}, [sale]),
        ({"q": " ABCDEF12 "}, [sale]),
        ({"q": "abcdef1"}, []),
        ({"q": "  "}, [sale, street, summer]),
        ({"tool": " refund\t"}, [sale, street]),
        ({"tool": "refund", "failed": True}, [sale]),
        ({"tool": "mail", "failed": True}, []),
        ({"outcome": " recovered "}, [sale]),
        ({"incident_id": incident.id}, [summer]),
    ]:
        assert questions(pipeline, **query) == expected, query
    with pytest.raises(NotFound):
        listed(pipeline, incident_id=999)
    known = known_values(pipeline.installation, ADMIN, pipeline.project.id)
    assert (known["tool"], known["model"], known["release"]) == (["mail", "refund"], ["gpt-4o"], [])


@pytest.mark.parametrize("policy", [ContentPolicy.REDACTED, ContentPolicy.METADATA])
def test_they_obey_the_content_policy(pipeline, clock, policy):
    pipeline.project = msgspec.structs.replace(pipeline.project, content_policy=policy)
    failing = tool(result="No mailbox ana.lima@example.com", failed=True)
    pipeline.sweep(run(clock() - MINUTE, failing, chat("x " * 92 + "ana.lima@example.com" + " y" * 50)))
    [found] = listed(pipeline)
    assert "ana.l" not in found.model_dump_json()
    if policy is ContentPolicy.METADATA:
        assert (found.input, found.output, found.error) == (None, None, None)
    else:
        assert (len(found.input), found.output, found.error[:17]) == (200, "Done.", "No mailbox [redac")


def test_a_repricing_derives_them_and_retention_takes_them_from_a_kept_trace(pipeline, clock, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(previews, "previews_of", lambda *_: previews.NO_PREVIEWS)
        pipeline.sweep(run(clock() - MINUTE, chat("ÉTÉ", finish="length")))
    assert questions(pipeline) == [None]
    monkeypatch.setattr(previews, "MOST_SPANS_READ_WHOLE", 1)
    with pipeline.database.write() as connection:
        repricings.begin(connection, pipeline.project.id, clock())
    pipeline.work()
    assert questions(pipeline, q="été") == ["ÉTÉ"]
    clock.advance(31 * DAY)
    list(iter(Retention(pipeline.database, pipeline.spans, clock).run_once, False))
    assert [(each.input, each.output) for each in listed(pipeline)] == [(None, None)]
    assert listed(pipeline, q="été") == []


def test_an_hours_cached_words_hide_no_run_and_outlive_none(pipeline, clock, monkeypatch):
    def cached():
        with pipeline.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(hourly_values).filter_by(question=b"words"))

    monkeypatch.setattr(vocabulary, "BUSY_HOUR", 2)
    hour, in_sql = floor(clock(), HOUR) - 2 * HOUR, pipeline.spans.shares_database
    odd = [replace(span, trace_id="fedcba98" * 4) for span in run(hour, chat("Kangaroos", finish="length"))]
    pipeline.sweep(runs(2, hour, chat("Hello")) + odd)
    assert cached() == in_sql
    assert questions(pipeline, q="GAROO done") == questions(pipeline, q="fedcba98") == ["Kangaroos"]
    assert questions(pipeline, q="wombat") == []
    with monkeypatch.context() as patch:
        patch.setattr(vocabulary, "gather", lambda *_: False)
        pipeline.sweep(late := run(hour, chat("Wombat")))
    assert questions(pipeline, q="wombat") == ["Wombat"]
    erasure.erase_trace(pipeline.installation, ADMIN, pipeline.project.id, late[0].trace_id)
    assert (cached(), questions(pipeline, q="wombat")) == (0, [])
    pipeline.sweep()
    assert cached() == in_sql
    with pipeline.database.write() as connection:
        pipeline.spans.drop_content(connection, pipeline.project.id, [odd[0].trace_id])
    assert cached() == 0


@pytest.mark.parametrize("session", ["shop/visit 1", "ana@example.com"])
def test_a_session_gives_its_runs_in_order(pipeline, clock, session):
    def page(name, cursor=None):
        return sessions.runs_of(pipeline.installation, ADMIN, pipeline.project.id, name, Paging(2, cursor))

    turns = [run(clock() - ago * MINUTE, chat(f"{ago} ago", **{"session.id": session})) for ago in (1, 3, 2)]
    pipeline.sweep([span for turn in turns for span in turn] + run(clock() - MINUTE, chat("Another")))
    first = page(session)
    assert [each.input for each in first.items + page(session, first.next).items] == ["3 ago", "2 ago", "1 ago"]
    assert page(first.items[0].session_id) == first
    with pytest.raises(NotFound):
        page("unknown")


@pytest.mark.backends("sqlite")
def test_the_routes_take_slashes_and_pasted_spaces(pipeline, clock):
    pipeline.sweep(run(clock() - MINUTE, chat("Hello", **{"session.id": "shop/visit 1"})))
    client = TestClient(app_of(pipeline.installation), headers={"Authorization": "Bearer test-admin-token"})
    for path in ("sessions/shop/visit 1", "sessions/shop%2Fvisit%201", "traces?q=+HELLO+&outcome=ok+&failed=false+"):
        reply = client.get(f"/api/v1/projects/{pipeline.project.id}/{path}")
        assert [each["input"] for each in reply.json().get("items", ())] == ["Hello"], reply.text


def test_previews_are_read_when_another_span_supplies_one_and_when_the_run_ends(pipeline, clock, monkeypatch):
    spans = run(clock() - MINUTE, chat("first", finish="tool_calls"), tool(), chat("next", "Draft."), chat("last"))
    read, recorded_in, shown = [], previews.recorded_in, []
    monkeypatch.setattr(previews, "recorded_in", lambda *given: read.append(given[1]) or recorded_in(*given))
    for span in spans:
        pipeline.sweep([span])
        shown += [(each.input, each.output) for each in listed(pipeline)]
    assert shown == [("first", output) for output in (None, None, "Draft.", "Done.", "Done.")]
    assert read == [{spans[0].span_id, spans[position].span_id} for position in (0, 2, 3, 3)]


def test_content_that_one_read_missed_is_shown_once_the_run_ends(pipeline, clock, monkeypatch):
    *steps, root = run(clock() - MINUTE, chat("question"))
    with monkeypatch.context() as lagging:
        lagging.setattr(type(pipeline.spans), "read_packed_content", lambda *_: {})
        pipeline.sweep(steps)
    pipeline.sweep([root])
    assert [(each.input, each.output) for each in listed(pipeline)] == [("question", "Done.")]


def test_a_late_span_brings_back_no_preview_that_a_worker_remembers_past_retention(pipeline, clock):
    *early, late, _ = run(clock() - MINUTE, chat("private", finish="length"), tool(), tool("mail"))
    pipeline.sweep(early)
    assert questions(pipeline) == ["private"]
    clock.advance(FINISHES_AFTER)
    list(iter(Sweeper(pipeline.database, pipeline.spans, clock).run_once, False))  # another worker sees it end
    clock.advance(31 * DAY)
    list(iter(Retention(pipeline.database, pipeline.spans, clock).run_once, False))
    pipeline.sweep([replace(late, start=clock())])
    assert [(each.span_count, each.input) for each in listed(pipeline)] == [(3, None)]


def test_a_batch_of_long_prompts_is_not_held_all_at_once(pipeline, clock):
    prompt = {f"gen_ai.prompt.{at}.content": "and so on " * 25_000 for at in range(4)}  # 1 MB
    for _ in range(40):
        pipeline.send(run(clock() - MINUTE, llm(extra=prompt | {"gen_ai.prompt.3.role": "user"})))
    tracemalloc.start()
    try:
        pipeline.sweep()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [question[:9] for question in questions(pipeline)] == ["and so on"] * 40
    assert peak < 20 * 2**20
