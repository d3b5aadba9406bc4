"""The OpenInference convention."""

from functools import lru_cache

from msgspec import Struct
from msgspec.json import Decoder

from tracebell.capture.attributes import Attributes, as_count, as_name
from tracebell.capture.dialects.values import finish_reason, from_json
from tracebell.model.span import Kind, LlmFacts, ToolFacts

NAMESPACES = ("openinference.", "llm.")

_KINDS = {
    "LLM": Kind.LLM,
    "EMBEDDING": Kind.EMBEDDING,
    "TOOL": Kind.TOOL,
    "RETRIEVER": Kind.RETRIEVAL,
    "RERANKER": Kind.RETRIEVAL,
    "AGENT": Kind.AGENT,
    "CHAIN": Kind.TASK,
    "EVALUATOR": Kind.OTHER,
    "GUARDRAIL": Kind.OTHER,
    "PROMPT": Kind.OTHER,
}
_LONGEST_CACHED_PARAMETERS = 4_096


class _Parameters(Struct):
    model: object = None
    model_name: object = None
    max_tokens: object = None
    max_completion_tokens: object = None
    max_output_tokens: object = None


class _Response(Struct):
    id: object = None
    llm_output: "_Response | None" = None
    """Where LangChain keeps the provider's response."""


_PARAMETERS = Decoder(_Parameters)
_RESPONSE = Decoder(_Response)


def kind(attributes: Attributes) -> Kind | None:
    return _KINDS.get(attributes.text("openinference.span.kind").upper())


def llm(attributes: Attributes) -> LlmFacts:
    parameters = attributes.text("llm.invocation_parameters") or attributes.text("embedding.invocation_parameters")
    read_parameters = _model_and_cap if len(parameters) > _LONGEST_CACHED_PARAMETERS else _cached_model_and_cap
    request_model, token_cap = read_parameters(parameters)
    response = from_json(attributes.text("output.value"), _RESPONSE)
    return LlmFacts(
        provider=attributes.name("llm.provider", "llm.system"),
        request_model=request_model,
        response_model=attributes.name("llm.model_name", "embedding.model_name"),
        prompt_tokens=attributes.count("llm.token_count.prompt", least=1),
        completion_tokens=attributes.count("llm.token_count.completion"),
        cache_read_tokens=attributes.count("llm.token_count.prompt_details.cache_read"),
        cache_write_tokens=attributes.count("llm.token_count.prompt_details.cache_write"),
        token_cap=token_cap,
        finish_reason=finish_reason(attributes.text("llm.finish_reason") or attributes.value("llm.finish_reason")),
        response_id=as_name((response.llm_output or response).id) if response else None,
        reported_cost=attributes.cost("llm.cost.total"),
    )


def tool(attributes: Attributes) -> ToolFacts:
    return ToolFacts(name=attributes.name("tool.name"))


def _model_and_cap(text: str) -> tuple[str | None, int | None]:
    parameters = from_json(text, _PARAMETERS) or _Parameters()
    cap = parameters.max_completion_tokens or parameters.max_tokens or parameters.max_output_tokens
    return as_name(parameters.model or parameters.model_name), as_count(cap, least=1)


_cached_model_and_cap = lru_cache(maxsize=1_024)(_model_and_cap)  # an agent sends the same parameters on every call
