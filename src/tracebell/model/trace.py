"""An assembled trace: each span once, each provider call counted once and priced."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from tracebell.clock import MINUTE
from tracebell.model.outcome import Outcome
from tracebell.model.previews import NO_PREVIEWS, Previews
from tracebell.model.span import NO_LABELS, PROXY_SCOPE, Kind, Labels, LlmFacts, Span, ToolFacts
from tracebell.model.tags import Tags

UNKNOWN_MODEL = UNKNOWN_AGENT = "unknown"
TOLERATED_LEAD = 5 * MINUTE
FINISHES_AFTER = 5 * MINUTE
LONG_TRACE = 1_000  # spans

_LABELS = attrgetter("labels")


class Step(Struct, frozen=True, gc=False):
    """A counted call. One that several layers recorded has the facts of them all."""

    span_id: str
    kind: Kind
    name: str
    """A tool call's tool name; otherwise the span's name."""
    start: int
    end: int
    received: int
    failed: bool = False
    exact: bool = True
    """Whether the timing was measured, not inferred."""
    llm: LlmFacts | None = None
    cost: int | None = None
    tool: ToolFacts | None = None
    linked_by_guess: bool = False

    @property
    def model(self) -> str | None:
        return self.llm.model if self.llm else None

    @property
    def is_unpriced(self) -> bool:
        return self.cost is None and self.llm is not None and not self.failed


class Trace(Struct, frozen=True, gc=False):
    trace_id: str
    spans: list[Span]
    """Never empty. Ordered by start, then end, then span id, like `steps` and `embeddings`."""
    steps: list[Step]
    """The counted LLM calls and the tool calls."""
    embeddings: list[Step]
    cost: int | None
    """Of the calls that have one."""
    root: Span | None
    """The earliest span that has no parent, once it has arrived. One made by the proxy is never the root."""
    quiet: bool = False
    """Whether no span has come for so long that none is expected."""
    is_from_file: bool = False
    """Then it has all the spans that it will ever have, and their arrival says nothing."""
    labels: Labels = NO_LABELS
    """Each from the root, else from the earliest span that has it. The agent is the outermost that has a name."""
    steps_by_agent: list[list[Step]] = []
    """Each agent span's own steps, unless one has them all."""
    outcome: Outcome | None = None
    """`None` for a trace that is no run, such as a health check."""
    error_type: str | None = None
    ended_by: Span | None = None
    """The span that shows why a run failed or was stopped."""
    reports: list[Span] = []
    """The spans that only report a failure. They are not among `spans`, unless the trace has no others."""
    sums: list[Step] = []
    """In a trace without an LLM span, the outermost spans that report usage or cost. They stand for its calls."""
    previews: Previews = NO_PREVIEWS
    """Assembly leaves them out, since they come from the stored content."""

    @property
    def finished(self) -> bool:
        return self.quiet or self.root is not None

    @property
    def may_grow(self) -> bool:
        """Whether more spans are likely. A run goes on after a root that only started it in the background."""
        if self.quiet or self.root is None:
            return not self.quiet
        return len(self.spans) > LONG_TRACE and self.received > self.root.received

    @property
    def calls(self) -> list[Step]:
        return self.steps + self.embeddings + self.sums

    @property
    def start(self) -> int:
        return self.spans[0].start

    @property
    def end(self) -> int:
        return max([span.end for span in self.spans])

    @property
    def received(self) -> int:
        """When its last span arrived."""
        return max([span.received for span in self.spans])

    @property
    def counted_start(self) -> int:
        return self.start - self.lead(self.spans[0])

    @property
    def last_call(self) -> Step | None:
        for step in reversed(self.steps):
            if step.llm:
                return step
        return None

    @property
    def step_orders(self) -> list[list[Step]]:
        """Where a rule about consecutive steps is tried, so that a busy agent cannot hide a stuck one."""
        return [self.steps, *self.steps_by_agent]

    @property
    def runner(self) -> str:
        """Its agent, as rules and failure classes name it."""
        return self.labels.agent or self.labels.service or UNKNOWN_AGENT

    @property
    def environment_key(self) -> str:
        """Its environment in lower case, or empty."""
        return (self.labels.environment or "").lower()

    @property
    def tags(self) -> Tags:
        """Each from the root, else from the earliest span that has it."""
        if not (tagged := [span.tags for span in self.spans if span.tags]):
            return ()
        by_rank = [*reversed(tagged), self.root.tags if self.root else ()]
        return tuple({key: value for tags in by_rank for key, value in tags}.items())

    @property
    def is_only_proxied(self) -> bool:
        return self.root is None and {span.scope for span in self.spans} == {PROXY_SCOPE}

    def lead(self, span: Span | Step) -> int:
        """How far a wrong clock dated it ahead of its arrival, from which it then counts."""
        lead = span.start - span.received
        return lead if lead > TOLERATED_LEAD and not self.is_from_file else 0


def labels_of(spans: Iterable[Span]) -> list[Labels]:
    """In order, less those that repeat the last. Comparing labels is far quicker than hashing them."""
    return [labels for labels, _ in groupby(map(_LABELS, spans))]


def known_sum(values: Iterable[int | None]) -> int | None:
    """The sum of the known values, or `None` if none is known."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None
