"""Reading trace files as OTLP requests."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracebell.capture import otlp
from tracebell.errors import Unreadable


def read_requests(path: Path) -> Iterator[ExportTraceServiceRequest]:
    compressed = path.suffix == ".gz"
    suffix = Path(path.stem).suffix if compressed else path.suffix
    try:
        with gzip.open(path) if compressed else path.open("rb") as file:
            if suffix == ".pb":
                yield otlp.parse_protobuf(file.read())
            elif suffix == ".json":
                yield otlp.parse_json(file.read())
            else:
                yield from (otlp.parse_json(line) for line in file if line.strip())
    except (OSError, EOFError, zlib.error, Unreadable) as error:
        raise Unreadable(f"{path}: {getattr(error, 'strerror', None) or error}") from None
