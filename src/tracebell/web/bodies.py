"""Reading a request's body, up to the limit."""

from fastapi import Request

from tracebell.capture.otlp import MAX_BODY_BYTES
from tracebell.errors import TooLarge


async def read_body(request: Request) -> bytes:
    _check(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        _check(size)
    return b"".join(chunks)


def _check(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
