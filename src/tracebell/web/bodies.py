"""Reading a request's body, within limits of size and time."""

import asyncio
from collections.abc import Callable
from io import BytesIO

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from tracebell.errors import TooLarge, Unavailable
from tracebell.otlp.bodies import MAX_BODY_BYTES

UPLOAD_SECONDS = 120
PAUSE_SECONDS = 20


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    return await receive_body(request.receive, int(request.headers.get("content-length", 0)), limit)


async def receive_body(
    receive: Receive, declared_size: int, limit: int = MAX_BODY_BYTES, hold: Callable[[int], None] | None = None
) -> bytes:
    """`hold` is told the size of each chunk."""
    _check(declared_size, limit)
    body = BytesIO()  # a list would take many times the size of a body that comes byte by byte
    try:
        now = asyncio.get_running_loop().time
        latest = now() + UPLOAD_SECONDS
        async with asyncio.timeout_at(min(now() + PAUSE_SECONDS, latest)) as deadline:
            while True:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunk = message.get("body", b"")
                _check(body.tell() + len(chunk), limit)
                body.write(chunk)
                if hold:
                    hold(len(chunk))
                if not message.get("more_body"):
                    return body.getvalue()
                deadline.reschedule(min(now() + PAUSE_SECONDS, latest))
    except TimeoutError:
        raise Unavailable(f"the body paused for {PAUSE_SECONDS} s, or took over {UPLOAD_SECONDS} s to arrive") from None
    finally:
        body.close()  # an error's traceback may keep this frame until the next garbage collection


def _check(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body is over the limit of {limit >> 20} MiB")
