"""The client's side of one call, over ASGI."""

import asyncio
from collections.abc import Awaitable
from email.utils import formatdate

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from tracebell.errors import TooLarge
from tracebell.proxy.headers import Headers

MAX_REQUEST_BYTES = 64 * 2**20


class Caller:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode()
        self.query: str = scope["query_string"].decode(errors="replace")
        self.headers: Headers = scope["headers"]
        self.header_values = dict(self.headers)
        self._receive, self._send = receive, send

    def header(self, name: bytes) -> str | None:
        return self.header_values.get(name, b"").decode(errors="replace") or None

    async def read_body(self) -> bytes:
        _check_size(int(self.header_values.get(b"content-length", 0)))
        chunks, size = [], 0
        while (message := await self._receive())["type"] == "http.request":
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            _check_size(size)
            if not message.get("more_body"):
                return b"".join(chunks)
        raise ClientDisconnect

    async def until_hang_up(self, work: Awaitable[None]) -> None:
        """Do the work, and cancel it if the client leaves. The body must have been read."""

        async def watch(deadline: asyncio.Timeout) -> None:
            await self._receive()
            deadline.reschedule(0)

        try:
            async with asyncio.timeout(None) as deadline:
                watcher = asyncio.create_task(watch(deadline))
                try:
                    await work
                finally:
                    watcher.cancel()
        except TimeoutError:
            raise ClientDisconnect from None

    async def begin(self, status: int, headers: Headers) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes, *, is_last: bool) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": not is_last})

    async def refuse(self, status: int, body: bytes) -> None:
        """Answer in the upstream's place."""
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), date_header()]
        await self.begin(status, [*headers, (b"x-should-retry", b"false")] if status < 500 else headers)
        await self.write(body, is_last=True)


def date_header() -> tuple[bytes, bytes]:
    return b"date", formatdate(usegmt=True).encode()


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLarge(f"the body is over the limit of {MAX_REQUEST_BYTES >> 20} MiB")
