"""Request bodies to OTLP messages.

A span that cannot be decoded is left in its place as an empty span, which the reader rejects and counts.
"""

import gzip
import zlib
from io import BytesIO

from tracebell.capture.otlp_json import from_json_object, parse_json
from tracebell.capture.otlp_protobuf import parse_protobuf
from tracebell.errors import Invalid, TooLarge, Unreadable

__all__ = ["MAX_BODY_BYTES", "decompress", "from_json_object", "parse_json", "parse_protobuf"]

MAX_BODY_BYTES = 64 * 2**20


def decompress(body: bytes, encoding: str | None) -> bytes:
    """Undoes a `Content-Encoding`, unpacking at most one byte more than the limit."""
    encoding = (encoding or "identity").strip().lower()
    try:
        if encoding in ("gzip", "x-gzip"):
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(MAX_BODY_BYTES + 1)
        elif encoding == "deflate":
            body = _inflate(body)
        elif encoding != "identity":
            raise Invalid(f"The content encoding {encoding[:40]!r} is not supported. Use gzip, deflate or none.")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"The {encoding} data is damaged: {error}") from error
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB, uncompressed. Send smaller batches.")
    return body


def _inflate(body: bytes) -> bytes:
    stream = zlib.decompressobj()
    inflated = stream.decompress(body, MAX_BODY_BYTES + 1)
    if not stream.eof and len(inflated) <= MAX_BODY_BYTES:
        raise zlib.error("it ends too early")
    if stream.unused_data:
        raise zlib.error("other bytes follow its end")
    return inflated
