"""The server's own ingest and proxy on a loopback port, with one project in a folder that is thrown away."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse

from tracebell.accounts import ingest_keys, projects, workspaces
from tracebell.db.schema import metadata
from tracebell.ingest.writer import Writer
from tracebell.offline.run.doorway import Doorway
from tracebell.offline.run.environment import LOOPBACK
from tracebell.offline.run.providers import WITHHELD_PATH
from tracebell.offline.run.response_ids import with_response_ids
from tracebell.ops.installation import Installation
from tracebell.service import export
from tracebell.settings import Settings
from tracebell.web import errors, failures, otlp
from tracebell.web.proxy import ProxyFirst, open_relay

DRAIN_SECONDS = 10

_LONG_AGO = 1


@asynccontextmanager
async def receiving(
    listener: socket.socket, key: str, upstreams: dict[str, str], withheld: str, lines: list[str]
) -> AsyncIterator[None]:
    """On leaving, it adds all that came to `lines`. `withheld` is the answer at `WITHHELD_PATH`."""
    with TemporaryDirectory(prefix="tracebell-run-") as folder:
        # Made so, it reads no variable: those may be a real server's.
        settings = Settings.model_construct(data=Path(folder), upstreams=upstreams)
        with closing(Installation.open(settings)) as installation:
            receiver = _Receiver(installation, key)
            async with receiver.serving(listener, withheld):
                yield
            lines += with_response_ids(receiver.lines()) if upstreams else receiver.lines()


class _Receiver:
    def __init__(self, installation: Installation, key: str) -> None:
        self._installation = installation
        with installation.database.write() as connection:
            metadata.create_all(connection)
            self._project_id = projects.create(connection, workspaces.default_id(connection, 0), "run", 0).id
            ingest_keys.create(connection, self._project_id, "run", 0, key=key)

    @asynccontextmanager
    async def serving(self, listener: socket.socket, withheld: str) -> AsyncIterator[None]:
        """On leaving, it stores the requests that it has taken and the calls that it has relayed."""
        installation = self._installation
        # By this clock no span is too old, whatever date a test has frozen.
        writer = Writer(installation.database, installation.spans, installation.vault, lambda: _LONG_AGO)
        app = _app(installation, writer, withheld)
        with writer, closing(_GrpcOnDemand(installation, writer)) as grpc:
            async with open_relay(installation, writer) as app.state.relay:
                server = _http_server(app, partial(Doorway, grpc.port))
                serving = asyncio.create_task(server.serve([listener]))
                try:
                    yield
                    await _catch_up(listener)
                finally:
                    server.should_exit = True
                    await serving

    def lines(self) -> list[str]:
        """All that came, redacted, as OTLP JSON with the facts that were read before."""
        with self._installation.database.read() as connection:
            return list(export.all_lines(connection, self._installation.spans, self._project_id))


class _GrpcOnDemand:
    """Few commands speak gRPC, and the others need not wait for it to load."""

    def __init__(self, installation: Installation, writer: Writer) -> None:
        self._installation, self._writer = installation, writer
        self._stack = ExitStack()
        self._port: asyncio.Task[int] | None = None

    async def port(self) -> int:
        self._port = self._port or asyncio.create_task(asyncio.to_thread(self._start))
        return await self._port

    def close(self) -> None:
        self._stack.close()

    def _start(self) -> int:
        from tracebell.web.grpc import GrpcListener

        listener = GrpcListener(f"{LOOPBACK}:0")
        self._stack.enter_context(listener.serving(self._installation, self._writer))
        return listener.port


async def _catch_up(listener: socket.socket) -> None:
    """A quick command may end before its connections are accepted. Once a later one is answered, they have been."""
    reader, writer = await asyncio.open_connection(*listener.getsockname())
    with closing(writer):
        writer.write(f"GET {WITHHELD_PATH}/ HTTP/1.0\r\n\r\n".encode())
        await reader.read()


def _app(installation: Installation, writer: Writer, withheld: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.installation, app.state.writer = installation, writer
    errors.install(app)
    endpoint: Any = otlp.Endpoint(installation, writer)
    for path in (otlp.PATH, "/"):
        app.add_route(path, endpoint, ["POST"])
    for path in ("/v1/metrics", "/v1/logs"):  # their exporters read the same address, and would complain
        app.add_route(path, lambda _request: Response(), ["POST"])
    refusal = JSONResponse({"error": {"code": 400, "message": f"tracebell: {withheld}"}}, 400)
    app.mount(WITHHELD_PATH, refusal)
    app.include_router(failures.router)
    app.add_middleware(ProxyFirst)
    return app


def _http_server(app: FastAPI, protocol: Any) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,  # the application adds it, except to relayed replies
        timeout_graceful_shutdown=DRAIN_SECONDS,
        timeout_keep_alive=3_600,  # a connection that closes just as an exporter reuses it may cost a batch
    )
    return uvicorn.Server(config)
