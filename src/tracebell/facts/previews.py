"""A run's previews. They come from stored content, so they show nothing that the policy hid or retention removed."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tracebell.facts import said
from tracebell.facts.said import ANSWER, QUESTION
from tracebell.facts.transcript import Recorded
from tracebell.model.outcome import Outcome
from tracebell.model.previews import CUT, MAX_PREVIEW_LENGTH, Previews
from tracebell.model.span import Kind, Span
from tracebell.model.trace import Trace

_MOST_FAILURES = 3
_MOST_READ = 20 * MAX_PREVIEW_LENGTH
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # controls, and what reorders a line
_TRACEBACK = "Traceback (most recent call last)"
_LLM, _AGENT = Kind.LLM, Kind.AGENT  # reaching a member through its enum is slow

Read = Callable[[Span], Recorded | None]


class Sources(NamedTuple):
    """The few spans of a run that can supply a preview."""

    around_start: list[Span]
    """The root, and the outermost agent."""
    first_call: Span | None
    around_end: list[Span]
    last_call: Span | None
    failures: list[Span]

    @classmethod
    def of(cls, trace: Trace) -> "Sources":
        calls = [span for span in trace.spans if span.kind is _LLM]
        root = trace.root if trace.root and trace.root.kind is not _LLM else None
        agent = next((span for span in trace.spans if span.kind is _AGENT and span is not root), None)
        opens = agent if agent and not (calls and calls[0].start < agent.start) else None
        closes = agent if agent and not (calls and calls[-1].start > agent.end) else None
        is_cancelled = trace.outcome is Outcome.CANCELLED
        return cls(
            [span for span in (root, opens) if span and not span.is_bare],
            _asking(calls),
            [span for span in (root, closes) if span and not (span.is_bare or span.failed or is_cancelled)],
            _answering(trace, calls),
            _failures(trace),
        )

    @property
    def only_answering(self) -> str | None:
        """The call whose prompt, the longest of all, need not be read."""
        return self.last_call.span_id if self.last_call and self.last_call is not self.first_call else None

    @property
    def span_ids(self) -> set[str]:
        spans = *self.around_start, self.first_call, *self.around_end, self.last_call, *self.failures
        return {span.span_id for span in spans if span}


def read_previews(sources: Sources, read: Read) -> Previews:
    return Previews(
        first_line(_questions(sources, read)), first_line(_answers(sources, read)), error_of(sources.failures, read)
    )


def error_of(failures: list[Span], read: Read) -> str | None:
    """The message of the first that has one."""
    return first_line(_errors(failures, read))


def _asking(calls: list[Span]) -> Span | None:
    """The first with a prompt. Spans that an earlier version stored have no digest to tell by."""
    digested = next((span for span in calls if span.llm and span.llm.prompt_digest), None)
    return digested or next((s for s in calls if s.failed or (s.llm and s.llm.empty_reply is not None)), None)


def _answering(trace: Trace, calls: list[Span]) -> Span | None:
    last = trace.last_call
    if not (last and last.llm) or last.failed or last.llm.asks_for_tool or last.llm.empty_reply is not False:
        return None
    if last is not trace.steps[-1] and trace.outcome not in (Outcome.OK, Outcome.RECOVERED):
        return None  # its words were a step on the way, such as code to run
    layers = (span for span in reversed(calls) if span.end >= last.start)  # any of them may hold the reply
    return next((span for span in layers if span.llm and span.llm.empty_reply is False), None)


def _failures(trace: Trace) -> list[Span]:
    """Others follow the span that shows the failure, since it may have no message."""
    if not (failed := [span for span in trace.spans if span.failed]) and not trace.ended_by:
        return []
    calls = {call.span_id for call in trace.calls if call.failed}
    if not (trace.ended_by or calls):
        failed = [span for span in failed if not (span.llm or span.tool or span.ending)]
    failed.sort(key=lambda span: (span.span_id in calls, span.end), reverse=True)
    return [*filter(None, [trace.ended_by]), *failed[:_MOST_FAILURES]]


def _questions(sources: Sources, read: Read) -> Iterator[str | None]:
    """What the app was given comes first, since a prompt may bury it in a template."""
    outer = list(filter(None, map(read, sources.around_start)))
    yield from (said.in_envelope(each.arguments, QUESTION) for each in outer)
    call = read(sources.first_call) if sources.first_call else None
    if call:
        yield said.in_messages(call.prompt, QUESTION) or said.in_envelope(call.arguments, QUESTION)
    yield from (said.in_messages(each.prompt, QUESTION) for each in outer)
    yield from (said.anyhow(each.arguments, QUESTION) for each in outer)


def _answers(sources: Sources, read: Read) -> Iterator[str | None]:
    outer = list(filter(None, map(read, sources.around_end)))
    yield from (said.in_envelope(each.result, ANSWER) for each in outer)
    if call := read(sources.last_call) if sources.last_call else None:
        yield said.in_messages(reply, ANSWER) if (reply := call.reply) else said.in_envelope(call.result, ANSWER)
    yield from (said.in_messages(each.reply, ANSWER) for each in outer)
    yield from (said.anyhow(each.result, ANSWER) for each in outer)


def _errors(failures: list[Span], read: Read) -> Iterator[str | None]:
    for span in failures:
        if recorded := read(span):
            message = recorded.error or (recorded.result if span.tool else None) or ""
            before, _, traceback = ((span.tool and said.in_failure(message)) or message).partition(_TRACEBACK)
            yield before.strip() or traceback.strip().rpartition("\n")[2]


def first_line(texts: Iterator[str | None]) -> str | None:
    """On one line, and cut to length."""
    for text in filter(None, texts):
        line = text.lstrip()[:_MOST_READ]
        if "  " in line or not line.isprintable():
            line = " ".join(_UNSEEN.sub(" ", line).split())
        if line := line.rstrip():
            return line if len(line) <= MAX_PREVIEW_LENGTH else line[: MAX_PREVIEW_LENGTH - 1] + CUT
    return None
