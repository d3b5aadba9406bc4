"""The stored form of a block of spans."""

import threading
from typing import NamedTuple

import zstandard
from msgspec import msgpack

from tracebell.model.block import Block
from tracebell.model.span import Span

FORMAT = 1
"""Facts are a MessagePack list of `Span`, content is an OTLP request, and each is one zstd frame."""

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Span]).decode


class _Zstd(threading.local):
    """A context is dear to make, and may not be shared between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=3).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


class PackedBlock(NamedTuple):
    project_id: int
    trace_id: bytes
    span_count: int
    format: int
    facts: bytes
    content: bytes


def pack(project_id: int, block: Block) -> PackedBlock:
    facts, content = _zstd.compress(_encode(block.spans)), _zstd.compress(block.content)
    return PackedBlock(project_id, bytes.fromhex(block.trace_id), len(block.spans), FORMAT, facts, content)


def unpack_facts(facts: bytes) -> list[Span]:
    return _decode(_zstd.decompress(facts))


def unpack_content(content: bytes) -> bytes:
    return _zstd.decompress(content)
