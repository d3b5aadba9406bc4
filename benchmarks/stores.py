"""The ingest rate with PostgreSQL, and with spans in embedded ClickHouse. The database shares the same cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import ingest
import report
import rig
import workload

from support.postgres import Postgres


@contextmanager
def postgresql() -> Iterator[dict[str, str]]:
    with Postgres(durable=True) as server, server.database() as url:
        yield {"TRACEBELL_DATABASE_URL": url}


@contextmanager
def clickhouse() -> Iterator[dict[str, str]]:
    with TemporaryDirectory() as folder:
        yield {"TRACEBELL_CLICKHOUSE_URL": f"chdb://{folder}"}


def measure() -> None:
    report.heading(f"Other stores: {rig.SENDERS} senders, one round")
    for shape, (content, count, _) in ingest.SHAPES.items():
        requests = list(workload.requests(count // 4, content=content))
        for name, store in (("PostgreSQL", postgresql), ("embedded ClickHouse", clickhouse)):
            with store() as settings, rig.running(**settings) as server:
                rate, decoded = ingest.paced(server, requests)
            report.figure(f"{name}, {shape}", ingest.share(rate, decoded))
