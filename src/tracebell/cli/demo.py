"""`tracebell demo`: the real server, on throwaway data and made-up traffic."""

import http.client
import json
import threading
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tracebell.accounts.first_start import FirstStart
from tracebell.cli.demo_traffic import demo_requests
from tracebell.cli.serve import Server, open_server
from tracebell.cli.tables import print_table
from tracebell.model.firing import Severity
from tracebell.secrets import random_text
from tracebell.settings import load_settings

PROJECT_NAME = "Demo (made-up traffic)"


def run_demo(port: int) -> None:
    with TemporaryDirectory(prefix="tracebell-demo-") as folder:
        settings = load_settings(data=Path(folder))
        token = settings.admin_token.get_secret_value() if settings.admin_token else random_text(32)
        with open_server(load_settings(data=Path(folder), admin_token=token), "127.0.0.1", port) as server:
            print("tracebell demo: sending a week of made-up traffic…", flush=True)
            threading.Thread(target=_fill, args=(server, server.first_start, token), daemon=True).start()
            server.run()


def _fill(server: Server, first_start: FirstStart, token: str) -> None:
    project = f"/api/v1/projects/{first_start.project.id}"
    connection = http.client.HTTPConnection(*server.listener.getsockname())

    def call(method: str, path: str, bearer: str, body: bytes = b"", media_type: str = "application/json") -> Any:
        connection.request(method, path, body, {"Authorization": f"Bearer {bearer}", "Content-Type": media_type})
        reply = connection.getresponse()
        content = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"the demo's {method} {path} got {reply.status}: {content!r}")
        return json.loads(content) if content else None

    with closing(connection), suppress(ConnectionError):  # the demo was stopped before it was ready
        call("PATCH", project, token, json.dumps({"name": PROJECT_NAME}).encode())
        for body in demo_requests(server.installation.clock()):
            call("POST", "/v1/traces", first_start.ingest_key, body, "application/x-protobuf")
        call("POST", f"{project}/sweep", token)
        incidents = call("GET", f"{project}/incidents", token)["items"]
        print_table(
            ["Severity", "Detector", "Failure class", "Count", "Evidence"],
            [
                (Severity(i["severity"]), i["detector"], i["failure_class"], i["occurrence_count"], i["evidence"])
                for i in incidents
            ],
        )
        print(f"  Ingest key: {first_start.ingest_key}")
        print(f"  Try: curl -H 'Authorization: Bearer {token}' {server.address}/api/v1/incidents\n")
        print(f"The demo is ready on {server.address}. Ctrl-C stops it and deletes its data.", flush=True)
