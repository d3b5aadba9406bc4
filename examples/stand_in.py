"""A stubborn stand-in for OpenAI's chat API, so that the examples need no provider key.

Given tools, it calls the first one, every time. Otherwise it answers in prose. A word counts as a token.

python stand_in.py [PORT]
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

PROSE = "Certainly! The customer ordered a bicycle last week, it has not arrived, and they would like a refund."


def complete(request: dict[str, Any]) -> dict[str, Any]:
    words = PROSE.split()[: request.get("max_completion_tokens")]
    message: dict[str, Any] = {"role": "assistant", "content": " ".join(words)}
    finish_reason = "stop" if message["content"] == PROSE else "length"
    if tools := request.get("tools"):
        function = {"name": tools[0]["function"]["name"], "arguments": '{"order": "1042"}'}
        call = {"id": f"call_{uuid4().hex}", "type": "function", "function": function}
        message, finish_reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    read, written = len(json.dumps(request["messages"]).split()), len(words)
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(complete(request)).encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 4400), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
