"""The ledger's lines, and what one trace adds to them."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from tracebell.clock import DAY, floor
from tracebell.model.outcome import BREAKDOWNS
from tracebell.model.trace import UNKNOWN_MODEL, Trace

NO_MODEL = ""
"""Of the line that counts an agent's runs."""
_THE_RUN = -1


class Line(NamedTuple):
    day: int
    agent: str
    environment: str
    """In lower case, or empty."""
    model: str


class Amounts(NamedTuple):
    runs: int = 0
    failed_runs: int = 0
    calls: int = 0
    priced_calls: int = 0
    unpriced_calls: int = 0
    """A call that failed with no cost is neither priced nor unpriced."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cost: int = 0


def added(amounts: Iterable[Sequence[int]]) -> Amounts:
    return Amounts(*map(sum, zip(*amounts, strict=True)))


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """What the ledger holds of one trace, so that the next sweep of it can post just the difference."""

    lines: list[tuple[Line, Amounts]] = []
    counted: list[int] = []
    """Checksums of the calls in `lines`, and a mark for the run."""
    closed: list[int] = []
    """The same, of what was counted before the trace was deleted. That stands, and is not counted again."""

    @classmethod
    def of(cls, trace: Trace, closed: Collection[int] = frozenset()) -> "Entry":
        agent, environment = trace.runner, trace.environment_key
        parts: dict[tuple[int, str], list[tuple[int, ...]]] = {}
        counted = []
        # A root that comes after its calls were deleted repeats their usage.
        for call in trace.steps + trace.embeddings if closed else trace.calls:
            if (llm := call.llm) and (checksum := crc32(call.span_id.encode())) not in closed:
                counted.append(checksum)
                is_priced = call.cost is not None
                tokens = llm.prompt_tokens or 0, llm.completion_tokens or 0, llm.cache_read_tokens or 0
                place = floor(call.start - trace.lead(call), DAY), llm.model or UNKNOWN_MODEL
                part = 0, 0, 1, is_priced, not (is_priced or call.failed), *tokens, call.cost or 0
                parts.setdefault(place, []).append(part)
        lines = [(Line(day, agent, environment, model), added(own)) for (day, model), own in parts.items()]
        if trace.outcome and _THE_RUN not in closed:
            counted.append(_THE_RUN)
            line = Line(floor(trace.counted_start, DAY), agent, environment, NO_MODEL)
            lines.append((line, Amounts(1, int(trace.outcome in BREAKDOWNS))))
        return cls(lines, counted, sorted(closed))

    def closing(self) -> "Entry":
        return Entry(closed=sorted(self.closed + self.counted))
