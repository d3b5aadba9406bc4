"""`tracebell run` counts a call once, even if the app's instrumentation recorded no response id for it."""

import asyncio
import gzip
import socket
from dataclasses import replace
from pathlib import Path

import aiohttp
import pytest

from support import otlp
from support.clock import NOW
from tracebell.accounts.key_form import new_key
from tracebell.clock import SECOND
from tracebell.ingest.decoding import parse_json
from tracebell.ingest.reading import read_request
from tracebell.model.span import PROXY_SCOPE
from tracebell.offline.replay.recording import read_takes
from tracebell.offline.run.receiver import receiving
from tracebell.offline.run.response_ids import with_response_ids
from tracebell.offline.scan import scan_requests
from tracebell.otlp.json_lines import to_line

STREAMED = Path(__file__).parents[1] / "fixtures/replays/langchain_openllmetry_streamed.jsonl.gz"
"""A replay's spans, with OpenLLMetry 0.62.4. A LangChain agent streams two calls, then a bare client makes one."""


async def received(body):
    key, lines = new_key(), []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        async with receiving(listener, key, {"openai": url}, "", lines), aiohttp.ClientSession(headers=headers) as http:
            for line in body.splitlines():
                (await http.post(f"{url}/v1/traces", data=line, raise_for_status=True)).close()
    return lines


def test_langchains_streamed_calls_count_once_and_the_call_that_it_missed_still_counts(tmp_path):
    lines = asyncio.run(received(gzip.decompress(STREAMED.read_bytes())))

    report = scan_requests((parse_json(line.encode()) for line in lines), None)
    runs = [(row.llm_calls, row.tool_calls) for row in report.traces if row.is_run]
    assert runs == [(0, 0), (2, 1), (1, 0)]  # the first is the library's span for `create_agent`
    (recording := tmp_path / "run.jsonl").write_text("\n".join(lines))
    assert [take.reply.text for take in read_takes([recording], print)] == ["", "Done.", "Done."]


def call(start, end, response_id=None, *, tokens=None, reply=None, **options):
    extra = {"gen_ai.response.id": response_id, "gen_ai.completion.0.content": reply} | options.pop("extra", {})
    step = otlp.llm(tokens, took=int((end - start) * SECOND), extra=extra, **options)
    return replace(otlp.run(NOW + int(start * SECOND), step)[0], parent_id="")


def in_one_trace(first, *others):
    return [first, *(replace(each, trace_id=first.trace_id) for each in others)]


def under(parent, child):
    return [parent, replace(child, trace_id=parent.trace_id, parent_id=parent.span_id)]


def line_of(span, scope):
    [origin] = otlp.request([span], scope=scope).resource_spans
    return to_line(origin.resource, origin.scope_spans[0].scope, origin.scope_spans[0].spans)


CASES = {
    "before and after": ([call(1, 2)], [call(0.9, 1.5, "a"), call(2.1, 2.2, "b")], [None]),
    "the proxy ends a moment later": ([call(0, 1)], [call(0.5, 1.1, "a")], ["a"]),
    "the proxy ends much later": ([call(0, 1)], [call(0.5, 9, "a")], [None]),
    "another model": ([call(0, 3)], [call(1, 2, "a", model="o3")], [None]),
    "a prefixed model": ([call(0, 3, model="openai/gpt-4o")], [call(1, 2, "a")], ["a"]),
    "no model": ([call(0, 3, model=None)], [call(1, 2, "a")], ["a"]),
    "the reply's model": (
        [call(0, 3, model="gpt-4o-0806")],
        [call(1, 2, "a", extra={"gen_ai.response.model": "gpt-4o-0806"})],
        ["a"],
    ),
    "one to one": ([call(0, 3), call(0, 4)], [call(1, 2, "a")], ["a", None]),
    "a short call within a long one": ([call(0, 9), call(1, 4)], [call(2, 3, "a"), call(5, 6, "b")], ["b", "a"]),
    "taken by its id": ([call(0, 3), call(0, 4, "a")], [call(1, 2, "a")], [None, "a"]),
    "a wrapper": (under(call(0, 5), call(0, 4, "a")), [call(1, 2, "a"), call(2, 3, "b")], [None, "a"]),
    "a retry": ([call(0, 5)], [call(1, 2, failed=True), call(3, 4, "a")], ["a"]),
    "a failure beside an answer": ([call(0, 3, failed=True)], [call(1, 2, "a")], [None]),
    "a failure for a cut-off reply": ([call(0, 3, failed=True)], [call(1, 2, "a", finish="length")], ["a"]),
    "a stream that broke": ([call(0, 3, failed=True)], [call(1, 2, "a", failed=True)], ["a"]),
    "a failure chooses last": ([call(0, 3, failed=True), call(0, 4)], [call(1, 2, "a", finish="length")], [None, "a"]),
    "by reply": ([call(0, 4, reply="No")], [call(1, 3, "a", reply="Yes"), call(2, 3, "b", reply="No")], ["b"]),
    "by tokens": ([call(0, 4, tokens=7)], [call(1, 3, "a", tokens=9), call(2, 3, "b", tokens=7)], ["b"]),
    "by ending": ([call(0, 4)], [call(1, 3, "a", finish="tool_calls"), call(2, 3, "b")], ["b"]),
    "by conversation": (
        [*in_one_trace(call(0, 2), call(3, 8)), call(3, 7)],
        [*in_one_trace(call(1, 2, "a"), call(4, 6, "b")), call(5, 6, "c")],
        ["a", "b", "c"],
    ),
}


@pytest.mark.parametrize(("own", "proxied", "expected"), CASES.values(), ids=CASES)
def test_a_call_gets_the_id_of_the_proxied_call_within_it(own, proxied, expected):
    lines = with_response_ids([line_of(span, "app") for span in own] + [line_of(span, PROXY_SCOPE) for span in proxied])

    spans = [read_request(parse_json(line.encode()), 1).blocks[0].spans[0] for line in lines[: len(own)]]
    assert [span.llm.response_id for span in spans] == expected
