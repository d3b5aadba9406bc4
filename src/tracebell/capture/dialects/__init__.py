"""The attribute conventions that tracebell reads. To add one, write a module that fits `Dialect` and list it."""

from functools import reduce
from typing import Protocol

from tracebell.capture.attributes import Attributes
from tracebell.capture.dialects import genai, openinference
from tracebell.model.span import Kind, LlmFacts, ToolFacts, fill_gaps


class Dialect(Protocol):
    @property
    def NAMESPACES(self) -> tuple[str, ...]:  # noqa: N802
        """The dialect is asked only about spans whose keys mention one of these."""

    def kind(self, attributes: Attributes) -> Kind | None: ...

    def llm(self, attributes: Attributes) -> LlmFacts: ...

    def tool(self, attributes: Attributes) -> ToolFacts: ...


# The first to know a fact wins. Libraries that copy OpenInference facts to GenAI keys do so less exactly.
DIALECTS: tuple[Dialect, ...] = (openinference, genai)

_MODEL_CALLS = (Kind.LLM, Kind.EMBEDDING)


def read(attributes: Attributes, span_name: str) -> tuple[Kind, LlmFacts | None, ToolFacts | None]:
    spoken = [dialect for dialect in DIALECTS if attributes.mention(dialect.NAMESPACES)]
    for dialect in spoken:
        if kind := dialect.kind(attributes):
            break
    else:
        return Kind.OTHER, None, None
    if kind in _MODEL_CALLS:
        return kind, reduce(fill_gaps, [dialect.llm(attributes) for dialect in spoken]), None
    if kind is Kind.TOOL:
        tool = reduce(fill_gaps, [dialect.tool(attributes) for dialect in spoken])
        return kind, None, tool if tool.name else fill_gaps(tool, ToolFacts(name=span_name))
    return kind, None, None
