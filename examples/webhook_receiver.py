"""Receive tracebell's webhooks and verify their signatures, with the standard library alone.

SIGNING_SECRET=tbs_... python webhook_receiver.py HOST PORT certificate-and-key.pem
"""

import hmac
import json
import os
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOLERANCE_SECONDS = 300
MAX_BODY_BYTES = 65_536


def is_authentic(secret: str, timestamp: str, signature: str, body: bytes) -> bool:
    digest = hmac.digest(secret.encode(), timestamp.encode() + b"." + body, "sha256")
    if not hmac.compare_digest(signature.encode(), f"sha256={digest.hex()}".encode()):
        return False
    return abs(time.time() - int(timestamp)) <= TOLERANCE_SECONDS


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return self.send_error(400)
        body = self.rfile.read(int(length))
        timestamp = self.headers.get("X-Rendfly-Timestamp", "")
        signature = self.headers.get("X-Rendfly-Signature", "")
        if not is_authentic(secret, timestamp, signature, body):
            return self.send_error(401)
        alert = json.loads(body)
        if alert["delivery_id"] not in seen:  # an alert can arrive twice
            seen.add(alert["delivery_id"])
            print(alert["event"], alert["trigger_kind"], alert["dashboard_url"], flush=True)
        self.send_response(204)
        return self.end_headers()


if __name__ == "__main__":
    host, port, certificate = sys.argv[1:]
    secret = os.environ["SIGNING_SECRET"]
    seen: set[str] = set()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    server = ThreadingHTTPServer((host, int(port)), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    print(f"listening on https://{host}:{server.server_port}", flush=True)
    server.serve_forever()
