"""An agent with no tracing code, watched through the proxy. It opens a `tool_loop` incident.

Its tool finds nothing and does not say why, so the model keeps asking.
"""

import json
import os

from openai import OpenAI

MAX_TURNS = 4
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "find_parcels", "parameters": PARAMETERS}}]

# The base URL is all that points at tracebell.
client = OpenAI(base_url=os.environ["OPENAI_BASE_URL"])


def find_parcels(order: str) -> dict:
    return {"order": order, "parcels": []}


def answer(question: str) -> str:
    messages = [{"role": "user", "content": question}]
    for _ in range(MAX_TURNS):
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = find_parcels(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return "Sorry, I could not find out."


if __name__ == "__main__":
    print(answer("Where is order 1042?"))
