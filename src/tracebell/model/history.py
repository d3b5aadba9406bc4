"""The questions that can be asked about a project's past calls.

Every range is `since <= start < until`, on the start of a call or a trace. A `range` of times is such a range
cut into whole steps.
"""

from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from tracebell.model.distribution import Distribution
from tracebell.model.firing import Offender
from tracebell.model.span import Kind


class Metric(StrEnum):
    PROMPT_TOKENS = "prompt_tokens"
    """Of LLM calls, by model."""
    DURATION = "duration"
    """Of exactly timed LLM calls, in whole milliseconds, by model."""
    TRACE_COST = "trace_cost"
    """Of traces that have a cost. Its model is `None`."""


class Usage(Struct, frozen=True, gc=False):
    """The calls to one model or tool."""

    kind: Kind
    name: str | None
    """The model, or `None` if it is unknown; for tool calls, the tool."""
    calls: int
    failed: int
    priced: int
    """How many of the calls have a cost."""
    cost: int
    tokens: int
    """Of prompts and completions, as far as they are known."""


class Bucket(Struct, frozen=True, gc=False):
    """The traces and the calls that started in one step of a range."""

    traces: int = 0
    failed_traces: int = 0
    calls: int = 0
    failed_calls: int = 0
    priced: int = 0
    cost: int = 0


class Release(Struct, frozen=True):
    name: str
    first_seen: int


Subject = tuple[Kind, str | None]
"""A model or a tool, named as in `Usage`."""


class History(Protocol):
    """One project's counted calls, as last swept."""

    def usage(self, since: int, until: int) -> list[Usage]:
        """One item for each model and tool that was called. Cheap for any range."""

    def trace_count(self, since: int, until: int) -> int:
        """Cheap for any range."""

    def latest_trace_start(self, until: int) -> int | None: ...

    def distribution(self, metric: Metric, model: str | None, since: int, until: int) -> Distribution:
        """Cheap for whole hours; any part of an hour is read call by call."""

    def distributions(self, metric: Metric, model: str | None, steps: range) -> list[Distribution]:
        """One for each step. Cheap if the steps are whole hours; others are read call by call."""

    def releases(self, since: int, until: int, limit: int) -> list[Release]:
        """Those whose first trace started in the range, the latest first."""

    def latest(self, metric: Metric, model: str | None, since: int, until: int, limit: int) -> list[int]:
        """The `limit` samples that started last, in no particular order."""

    def failed_calls(self, kind: Kind, name: str | None, since: int, until: int) -> list[Offender]:
        """A sample of the failed calls to a model or tool: those that arrived last."""

    def slow_calls(self, model: str, least_ms: int, since: int, until: int) -> list[Offender]:
        """A sample of a model's exactly timed calls that took at least `least_ms`: those that arrived last."""

    def costly_calls(self, since: int, until: int) -> list[Offender]:
        """The dearest calls of the dearest hour, and the call with a cost that arrived last."""
