"""The OpenTelemetry GenAI convention, with the older names that libraries still send."""

from msgspec import Struct
from msgspec.json import Decoder

from tracebell.capture.attributes import Attributes
from tracebell.capture.dialects.values import finish_reason, from_json
from tracebell.model.span import Kind, LlmFacts, ToolFacts

NAMESPACES = ("gen_ai.", "operation.cost")

_KINDS = {
    "chat": Kind.LLM,
    "call_llm": Kind.LLM,
    "completion": Kind.LLM,
    "text_completion": Kind.LLM,
    "generate_content": Kind.LLM,
    "embedding": Kind.EMBEDDING,
    "embeddings": Kind.EMBEDDING,
    "execute_tool": Kind.TOOL,
    "retrieval": Kind.RETRIEVAL,
    "create_agent": Kind.AGENT,
    "invoke_agent": Kind.AGENT,
    "agent_step": Kind.TASK,
    "execute_task": Kind.TASK,
    "invoke_workflow": Kind.TASK,
}


class _Message(Struct):
    finish_reason: object = None


_MESSAGES = Decoder(list[_Message])


def kind(attributes: Attributes) -> Kind | None:
    if operation := attributes.text("gen_ai.operation.name") or attributes.text("llm.request.type"):
        return _KINDS.get(operation.lower())
    # Early versions of the convention named no operation.
    if attributes.text("gen_ai.tool.name"):
        return Kind.TOOL
    return Kind.LLM if attributes.name("gen_ai.request.model", "gen_ai.response.model") else None


def llm(attributes: Attributes) -> LlmFacts:
    return LlmFacts(
        provider=attributes.name("gen_ai.provider.name", "gen_ai.system"),
        request_model=attributes.name("gen_ai.request.model"),
        response_model=attributes.name("gen_ai.response.model"),
        prompt_tokens=attributes.count("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", least=1),
        completion_tokens=attributes.count("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        cache_read_tokens=attributes.count(
            "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"
        ),
        cache_write_tokens=attributes.count(
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
        ),
        token_cap=attributes.count("gen_ai.request.max_tokens", least=1),
        finish_reason=finish_reason(attributes.value("gen_ai.response.finish_reasons"))
        or finish_reason(_reasons_in_reply(attributes))
        or attributes.name("gen_ai.completion.0.finish_reason"),
        response_id=attributes.name("gen_ai.response.id"),
        reported_cost=attributes.cost("gen_ai.usage.cost", "operation.cost"),
    )


def tool(attributes: Attributes) -> ToolFacts:
    return ToolFacts(name=attributes.name("gen_ai.tool.name"))


def _reasons_in_reply(attributes: Attributes) -> list[object]:
    """The reply is a structured value where the SDK supports those, and JSON elsewhere."""
    reply = attributes.value("gen_ai.output.messages")
    if isinstance(reply, str):
        return [message.finish_reason for message in from_json(reply, _MESSAGES) or ()]
    if isinstance(reply, list):
        return [message.get("finish_reason") for message in reply if isinstance(message, dict)]
    return []
