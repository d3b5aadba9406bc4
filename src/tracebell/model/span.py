"""A span, as the facts that tracebell reads from it. `None` always means unknown, never zero.

These structs are stored by position: add new fields at the end, with a default.
"""

from enum import StrEnum
from typing import Literal, TypeVar

from msgspec import Struct, structs

MAX_NAME_LENGTH = 256
MAX_SPANS_PER_TRACE = 100_000
CUT_OFF_REASONS = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})

PROXY_SCOPE = "tracebell.proxy"

Timing = Literal["exact", "inferred"]
ErrorKind = Literal["auth", "rate_limit", "bad_request", "server", "timeout", "other"]


class Kind(StrEnum):
    LLM = "llm"
    EMBEDDING = "embedding"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    AGENT = "agent"
    TASK = "task"
    OTHER = "other"


class Stored(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    pass


class LlmFacts(Stored, frozen=True):
    """Of an LLM or embedding call."""

    provider: str | None = None
    request_model: str | None = None
    response_model: str | None = None
    prompt_tokens: int | None = None
    """Includes cache reads and writes."""
    completion_tokens: int | None = None
    """Includes reasoning."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    token_cap: int | None = None
    finish_reason: str | None = None
    response_id: str | None = None
    reported_cost: int | None = None
    empty_reply: bool | None = None
    """Whether the captured reply has no text, tool call or other output. Unknown if none was captured."""
    error_kind: ErrorKind | None = None
    """Set if the call failed."""
    cancelled: bool | None = None
    """True if its caller gave it up, which makes it neither failed nor empty."""
    is_stream_log: bool | None = None
    """True of the zero-length span in which Logfire reports how an earlier span's stream ended."""

    @property
    def model(self) -> str | None:
        return self.request_model or self.response_model

    @property
    def cut_off(self) -> bool:
        """Whether the reply stopped at its token budget."""
        return self.finish_reason is not None and self.finish_reason.lower() in CUT_OFF_REASONS


class ToolFacts(Stored, frozen=True):
    name: str | None = None
    arguments_digest: bytes | None = None
    result_digest: bytes | None = None
    call_id: str | None = None


class Labels(Stored, frozen=True):
    """Whose work a span is, and where it ran."""

    session_id: str | None = None
    user_id: str | None = None
    agent: str | None = None
    service: str | None = None
    environment: str | None = None
    release: str | None = None


NO_LABELS = Labels()


class Span(Stored, frozen=True):
    span_id: str
    parent_id: str | None
    kind: Kind
    name: str
    start: int
    end: int
    received: int
    """When tracebell first got the span."""
    failed: bool = False
    llm: LlmFacts | None = None
    """Set on every LLM and embedding span, and on no other."""
    tool: ToolFacts | None = None
    """Set on every tool span, and on no other."""
    labels: Labels = NO_LABELS
    scope: str | None = None
    """The instrumentation that recorded it."""
    timing: Timing = "exact"


Facts = TypeVar("Facts", bound=Struct)


def fill_gaps(facts: Facts, fallback: Facts) -> Facts:
    """`facts`, with each unknown one taken from `fallback`."""
    pairs = zip(structs.astuple(facts), structs.astuple(fallback), strict=True)
    return type(facts)(*[other if own is None else own for own, other in pairs])
