"""Reading a request's body, up to the limit."""

from collections.abc import Callable

from fastapi import Request

from tracebell.capture.otlp import MAX_BODY_BYTES
from tracebell.errors import TooLarge


async def read_body(request: Request, limit: int = MAX_BODY_BYTES, hold: Callable[[int], None] | None = None) -> bytes:
    """`hold` is told the size of each chunk, and may raise to refuse it."""
    _check(int(request.headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        _check(size, limit)
        if hold:
            hold(len(chunk))
    return b"".join(chunks)


def _check(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body is over the limit of {limit >> 20} MiB")
