"""An agent traced with tracebell's SDK. It opens a `retry_storm` incident.

It wants JSON, gets prose, and asks again in the very same words.
"""

import json
from contextlib import suppress

from openai import OpenAI

import tracebell_sdk as tracebell

MAX_ATTEMPTS = 4

tracebell.init(service="ticket-triage")  # reads TRACEBELL_URL and TRACEBELL_INGEST_KEY, and traces OpenAI's client
client = OpenAI()


@tracebell.tool
def read_ticket(number: int) -> str:
    return f"Ticket {number}: I ordered a bicycle a week ago and nothing has come."


@tracebell.agent
def triage(number: int) -> dict:
    messages = [{"role": "user", "content": f"Give the team and the urgency as JSON. {read_ticket(number)}"}]
    for _ in range(MAX_ATTEMPTS):
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        with suppress(json.JSONDecodeError):
            return json.loads(reply.choices[0].message.content)
    return {"team": "unknown"}


if __name__ == "__main__":
    print(triage(1042))
