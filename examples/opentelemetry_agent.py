"""An agent traced with OpenTelemetry alone. It opens a `truncation` incident.

Its token cap is too low, so every summary stops in mid-sentence.
"""

from openai import OpenAI
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL = "gpt-4o-mini"
TOKEN_CAP = 8

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))  # set by OTEL_EXPORTER_OTLP_*
tracer = provider.get_tracer("ticket-summaries")
client = OpenAI()


def chat(prompt: str) -> str:
    request = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": MODEL}
    with tracer.start_as_current_span(f"chat {MODEL}", attributes=request) as span:
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(model=MODEL, messages=messages, max_completion_tokens=TOKEN_CAP)
        span.set_attribute("gen_ai.usage.input_tokens", reply.usage.prompt_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", reply.usage.completion_tokens)
        span.set_attribute("gen_ai.response.finish_reasons", [reply.choices[0].finish_reason])
        return reply.choices[0].message.content


def summarise(ticket: str) -> str:
    with tracer.start_as_current_span("summarise", attributes={"gen_ai.operation.name": "invoke_agent"}):
        return chat(f"Summarise this support ticket: {ticket}")


if __name__ == "__main__":
    print(summarise("I ordered a bicycle a week ago and nothing has come. I want my money back."))
