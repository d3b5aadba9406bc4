"""Gives a call that was instrumented without a response id the id that the proxy saw, so that it counts once.

A server cannot do this: only here do the app and the proxy share a clock, with no other app's calls between.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from tracebell.clock import SECOND
from tracebell.facts import carried
from tracebell.ingest.decoding import parse_json
from tracebell.ingest.reading import read_request
from tracebell.model.span import PROXY_SCOPE, Kind, LlmFacts, Span
from tracebell.otlp.json_lines import to_line
from tracebell.traces.assembly import assemble
from tracebell.traces.pricing import Prices

_PROXY_LAG = SECOND
"""A client may be done with a reply before the proxy has noted its end."""


class _Call(NamedTuple):
    trace_id: str
    span_id: str
    start: int
    end: int
    failed: bool
    llm: LlmFacts


def with_response_ids(lines: list[str]) -> list[str]:
    """`lines` are exported ones, so each has one trace, resource and scope."""
    traces: defaultdict[str, list[Span]] = defaultdict(list)
    places: dict[tuple[str, str], tuple[int, Span]] = {}
    for index, line in enumerate(lines):
        for block in read_request(parse_json(line.encode()), 1).blocks:
            traces[block.trace_id] += block.spans
            places |= {(block.trace_id, span.span_id): (index, span) for span in block.spans}
    changed: defaultdict[int, dict[str, Span]] = defaultdict(dict)
    for own, twin in _pairs(list(_instrumented(traces)), list(_proxied(traces))):
        index, span = places[own.trace_id, own.span_id]
        changed[index][span.span_id] = replace(
            span, llm=span.llm and replace(span.llm, response_id=twin.llm.response_id)
        )
    return [_carrying(line, changed[index]) if index in changed else line for index, line in enumerate(lines)]


def _instrumented(traces: Mapping[str, list[Span]]) -> Iterator[_Call]:
    """As they count, since another layer of the same call may have its id."""
    for trace_id, spans in traces.items():
        if own := [span for span in spans if span.scope != PROXY_SCOPE]:
            for step in assemble(trace_id, own, Prices()).steps:
                if step.llm:
                    yield _Call(trace_id, step.span_id, step.start, step.end, step.failed, step.llm)


def _proxied(traces: Mapping[str, list[Span]]) -> Iterator[_Call]:
    for trace_id, spans in traces.items():
        for span in spans:
            if span.scope == PROXY_SCOPE and span.kind is Kind.LLM and span.llm and span.llm.response_id:
                yield _Call(trace_id, span.span_id, span.start, span.end, span.failed, span.llm)


def _pairs(instrumented: list[_Call], proxied: list[_Call]) -> Iterator[tuple[_Call, _Call]]:
    """As each call ends, it takes the likeliest that began within it, or the earliest of several. Failures go last."""
    known = {call.llm.response_id for call in instrumented}
    free = sorted((call for call in proxied if call.llm.response_id not in known), key=_start)
    holders: dict[str, str] = {}  # by the proxy's trace, which is one conversation
    for own in sorted(instrumented, key=lambda call: (call.failed, call.end)):
        if own.llm.response_id:
            continue
        within = range(bisect_left(free, own.start, key=_start), bisect_right(free, own.end, key=_start))
        if ranked := [(_unlikeness(own, free[at], holders), at) for at in within if _may_be(own, free[at])]:
            twin = free.pop(min(ranked)[1])
            holders[twin.trace_id] = own.trace_id
            yield own, twin


def _start(call: _Call) -> int:
    return call.start


def _may_be(own: _Call, proxied: _Call) -> bool:
    llm, models = proxied.llm, _models(own.llm)
    if own.failed and not (proxied.failed or llm.cut_off or llm.refused or llm.cancelled):
        return False  # a sound reply would hide the failure
    return proxied.end <= own.end + _PROXY_LAG and (not models or not models.isdisjoint(_models(llm)))


def _models(llm: LlmFacts) -> set[str]:
    return {model.rpartition("/")[2] for model in (llm.request_model, llm.response_model) if model}


def _unlikeness(own: _Call, proxied: _Call, holders: Mapping[str, str]) -> list[bool]:
    """A difference rules nothing out, since layers digest and count differently."""
    clues = zip(_clues(own.llm), _clues(proxied.llm), strict=True)
    is_anothers = holders.get(proxied.trace_id, own.trace_id) != own.trace_id
    return [*(ours is None or ours != theirs for ours, theirs in clues), is_anothers]


def _clues(llm: LlmFacts) -> tuple[object, ...]:
    return llm.reply_digest, llm.prompt_tokens, llm.asks_for_tool


def _carrying(line: str, facts: Mapping[str, Span]) -> str:
    [origin] = parse_json(line.encode()).resource_spans
    [scoped] = origin.scope_spans
    for source in scoped.spans:
        if span := facts.get(source.span_id.hex()):
            held = next((pair for pair in source.attributes if pair.key == carried.KEY), None)
            (held or source.attributes.add(key=carried.KEY)).value.string_value = carried.encode(span)
    return to_line(origin.resource, scoped.scope, scoped.spans)
