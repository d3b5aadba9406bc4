"""Which agent a run is, and which of its steps belong to which sub-agent."""

from collections import defaultdict

from tracebell.model.span import Kind, Span
from tracebell.model.trace import Step
from tracebell.model.tree import outline

DEFAULT_NAMES = frozenset(
    {"agent", "LangGraph", "AgentExecutor", "Agent workflow", "Agent Workflow"}
    | {"Strands Agents", "ToolCallingAgent", "CodeAgent", "default_agent"}
)
"""What frameworks call an agent that the app did not name."""

_AGENT = Kind.AGENT  # reaching a member through its enum is slow


class Ancestry:
    def __init__(self, spans: list[Span], kinds: tuple[Kind, ...] = (_AGENT,)) -> None:
        """Spans of these `kinds` count as agents."""
        self._agents: dict[str, Span | None] = {}
        for span, depth in outline(spans):
            above = self._agents.get(span.parent_id or "") if depth else None
            self._agents[span.span_id] = span if span.kind in kinds else above

    def agent_of(self, span: Span | Step) -> Span | None:
        """The nearest agent span above it, or the span itself if it is one."""
        return self._agents[span.span_id]


def name_of(spans: list[Span]) -> str | None:
    """The outermost name that the app gave."""
    names = {span.labels.agent for span in spans} - DEFAULT_NAMES - {None}
    if len(names) <= 1:
        return next(iter(names), None)
    named = [(depth, span.start, span.labels.agent) for span, depth in outline(spans) if span.labels.agent in names]
    return min(named)[2]


def steps_by_agent(spans: list[Span], steps: list[Step], root: Span | None) -> list[list[Step]]:
    """Each agent span's own steps. None where one agent has them all."""
    if not [span for span in spans if span.kind is _AGENT and span is not root]:
        return []
    ancestry, own = Ancestry(spans), defaultdict(list)
    for step in steps:
        if agent := ancestry.agent_of(step):
            own[agent.span_id].append(step)
    return [some for some in own.values() if len(some) < len(steps)]
