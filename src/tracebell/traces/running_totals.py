"""In its tool loop, Spring AI 1 gives each call the tokens of all the calls before it as well as its own."""

from msgspec.structs import replace

from tracebell.model.span import SPRING_SCOPE, Kind, LlmFacts, Span


def with_own_tokens(calls: list[Span], _: list[Span]) -> list[Span]:
    """`calls` are in order of time. The calls of one loop have one parent."""
    mended = []
    before: dict[str | None, tuple[LlmFacts, LlmFacts]] = {}
    for call in calls:
        recorded = own = call.llm
        if recorded and call.scope == SPRING_SCOPE and call.kind is Kind.LLM:
            own = _own(recorded, *before[call.parent_id]) if call.parent_id in before else recorded
            before[call.parent_id] = recorded, own
        mended.append(call if own is recorded else replace(call, llm=own))
    return mended


def _own(llm: LlmFacts, last_recorded: LlmFacts, last_own: LlmFacts) -> LlmFacts:
    """Only where the counts prove a running total: what is left is a reply, and a prompt that has grown."""
    prompt = (llm.prompt_tokens or 0) - (last_recorded.prompt_tokens or 0)
    completion = (llm.completion_tokens or 0) - (last_recorded.completion_tokens or 0)
    if last_own.asks_for_tool and last_own.prompt_tokens and prompt > last_own.prompt_tokens and completion > 0:
        return replace(llm, prompt_tokens=prompt, completion_tokens=completion)
    return llm
