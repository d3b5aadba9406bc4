"""Blocks and derived rows in ClickHouse. It shares no transaction with the caller, so `connection` goes unused."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from sqlalchemy import Connection

from tracebell.db.database import chunks
from tracebell.model.figures import Release
from tracebell.model.history import History
from tracebell.model.span import Span
from tracebell.model.trace import Trace
from tracebell.stores.blocks import NO_CONTENT, PackedBlock, by_trace, unpack_content, unpack_facts, unpack_traces
from tracebell.stores.clickhouse import derived, lag, strays, tables
from tracebell.stores.clickhouse.engine import ALTER_SECONDS, IDS_PER_QUERY, INGEST_SECONDS, Engine
from tracebell.stores.clickhouse.history import ClickHouseHistory
from tracebell.stores.clickhouse.migrations import migrate
from tracebell.stores.expiry import EXPIRING_FIELDS, past_retention
from tracebell.stores.span_store import Remembered

_NAMES_PER_QUERY = 100
_BLOCK = ", ".join(PackedBlock._fields)
_OF_PROJECT = "project_id = {project_id:Int64}"
_OF_TRACES = "trace_id IN {trace_ids:Array(FixedString(16))}"


class ClickHouseSpanStore:
    shares_database = False

    def __init__(self, engine: Engine) -> None:
        self.is_embedded = engine.is_embedded
        self._engine = engine
        self._for_ingest = engine.waiting(INGEST_SECONDS, fails_fast=True)
        self._for_altering = engine.waiting(ALTER_SECONDS)
        self._stamps = derived.Stamps()
        self._probe = lag.Probe(engine)

    @classmethod
    def open(cls, url: str, cluster: str | None = None) -> Self:
        engine = Engine(url, cluster)
        try:
            migrate(engine)
        except BaseException:
            engine.close()
            raise
        return cls(engine)

    def close(self) -> None:
        for engine in (self._for_ingest, self._for_altering, self._engine):
            engine.close()

    def catch_up(self, seconds: float | None = None) -> None:
        self._probe.read(self._stamps.take().start, "1", seconds)

    def append(self, connection: Connection, blocks: Sequence[PackedBlock]) -> None:
        stamped = zip(blocks, self._stamps.take(len(blocks)), strict=True)
        rows = [(*block, arrived) for block, arrived in stamped]
        self._for_ingest.insert(*tables.SPAN_BLOCKS, rows)

    def stored_counts(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> dict[str, int]:
        query = f"""
            SELECT trace_id, sum(span_count) FROM span_blocks WHERE {_OF_PROJECT} AND {_OF_TRACES} GROUP BY trace_id"""
        return {
            trace_id.hex(): count
            for some in _in_batches(trace_ids)
            for trace_id, count in self._for_ingest.rows(query, project_id=project_id, trace_ids=some)
        }

    def read_facts(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> dict[str, list[Span]]:
        return unpack_traces(self.read_packed_facts(connection, project_id, trace_ids))

    def read_packed_facts(
        self, connection: Connection, project_id: int, trace_ids: Sequence[str]
    ) -> dict[str, list[bytes]]:
        return by_trace(self._blocks_of(project_id, trace_ids, "trace_id, facts", "ORDER BY arrived"))

    def read_content(self, connection: Connection, project_id: int, trace_id: str, span_id: str) -> bytes | None:
        for arrived, facts in self._blocks_of(project_id, [trace_id], "arrived, facts", "ORDER BY arrived"):
            if any(span.span_id == span_id for span in unpack_facts(facts)):
                found = self._blocks_of(project_id, [trace_id], "content", "AND arrived = {at:Int64}", at=arrived)
                return next((unpack_content(content) or None for (content,) in found), None)
        return None

    def read_packed_content(
        self, connection: Connection, project_id: int, trace_ids: Sequence[str]
    ) -> dict[str, list[bytes]]:
        return by_trace(self._blocks_of(project_id, trace_ids, "trace_id, content", "ORDER BY arrived"))

    def read_blocks(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> list[PackedBlock]:
        rows = self._blocks_of(project_id, trace_ids, _BLOCK, "ORDER BY trace_id, arrived")
        return [PackedBlock(*row) for row in rows]

    def stored_ids(self, connection: Connection, project_id: int, after: str | None, limit: int) -> list[str]:
        later = "trace_id > {after:FixedString(16)}" if after else "true"
        query = f"""
            SELECT DISTINCT trace_id FROM span_blocks WHERE {_OF_PROJECT} AND {later}
            ORDER BY trace_id LIMIT {{limit:UInt64}}"""
        rows = self._engine.rows(query, project_id=project_id, after=bytes.fromhex(after or ""), limit=limit)
        return [trace_id.hex() for (trace_id,) in rows]

    def expired(self, connection: Connection, project_id: int, before: int, limit: int) -> list[str]:
        query = f"""
            SELECT trace_id FROM span_blocks WHERE {_OF_PROJECT} AND trace_id GLOBAL IN (
                SELECT trace_id FROM span_blocks WHERE {_OF_PROJECT} AND dated < {{before:Int64}}
            )
            GROUP BY trace_id HAVING max(dated) < {{before:Int64}} ORDER BY min(dated) LIMIT {{limit:UInt64}}"""
        rows = self._engine.rows(query, project_id=project_id, before=before, limit=limit)
        return [trace_id.hex() for (trace_id,) in rows]

    def replace_derived(self, project_id: int, traces: Sequence[Trace], swept_at: int) -> None:
        derived.replace(self._engine, project_id, traces, swept_at, self._stamps.take().start)

    def pack(self, project_id: int, trace_ids: Sequence[str]) -> None:
        """Blocks stay as they came, since replacing one would rewrite a whole part of the table."""

    def index_words(self, project_id: int, now: int) -> bool:
        """A search reads only the columns of previews, which needs no index."""
        return False

    def history(self, connection: Connection | None = None, remembered: Remembered | None = None) -> History:
        return ClickHouseHistory(self._engine)

    def releases(self, project_id: int, since: int, until: int, limit: int) -> list[Release]:
        query = f"""
            SELECT name, min(first_seen) AS first FROM releases WHERE {_OF_PROJECT} GROUP BY name
            HAVING first >= {{since:Int64}} AND first < {{until:Int64}} ORDER BY first DESC LIMIT {{limit:UInt64}}"""
        rows = self._engine.rows(query, project_id=project_id, since=since, until=until, limit=limit)
        return [Release(*row) for row in rows]

    def delete_traces(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> None:
        # The blocks expire first and go last, so that retention finishes a deletion that was cut short.
        self._alter_traces(tables.SPAN_BLOCKS, "UPDATE dated = 0", project_id, trace_ids)
        for table in (*tables.DERIVED_TABLES, tables.SPAN_BLOCKS):
            self._alter_traces(table, "DELETE", project_id, trace_ids)

    def clear_erased(self, connection: Connection | None, project_id: int, trace_ids: Sequence[str]) -> set[str]:
        living = f"""
            SELECT groupUniqArray(trace_id) FROM span_blocks
            WHERE {_OF_PROJECT} AND {_OF_TRACES} AND ifNull(dated != 0, true)"""  # 0 once a deletion has begun
        erased = set(trace_ids)
        for some in _in_batches(trace_ids):
            found = self._probe.read(self._stamps.take().start, living, project_id=project_id, trace_ids=some)
            erased -= {trace_id.hex() for trace_id in found}
        for table in tables.DERIVED_TABLES:
            self._alter_traces(table, "DELETE", project_id, list(erased))
        return erased

    def clear_strays(self, turn: int, now: int) -> None:
        for project_id, trace_ids in strays.find(self._engine, turn, now):
            if self.clear_erased(None, project_id, trace_ids):
                self.forget_unused_names(project_id)

    def drop_content(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> None:
        """Each block is stored anew before the old one goes. If that is cut short, its spans are merely repeated."""
        emptied = ", ".join(f"{field} = NULL" for field in EXPIRING_FIELDS)
        self._alter_traces(tables.TRACES, f"UPDATE {emptied}", project_id, trace_ids)
        columns = ", ".join(["arrived", *PackedBlock._fields[:-1]])
        if not (old := list(self._blocks_of(project_id, trace_ids, columns, "ORDER BY arrived"))):
            return
        stamps = self._stamps.take(len(old))
        kept = [past_retention(PackedBlock._make([*row[1:], NO_CONTENT])) for row in old]
        rows = [(*block, arrived) for block, arrived in zip(kept, stamps, strict=True)]
        self._engine.insert(*tables.SPAN_BLOCKS, rows)
        self.catch_up()
        for some in chunks([row[0] for row in old], IDS_PER_QUERY):
            replaced = f"{_OF_TRACES} AND arrived IN {{arrivals:Array(Int64)}}"
            for theirs in _in_batches(trace_ids):
                values = {"project_id": project_id, "trace_ids": theirs, "arrivals": list(some)}
                self._alter(tables.SPAN_BLOCKS, "DELETE", replaced, **values)

    def forget_unused_names(self, project_id: int) -> None:
        self.catch_up()
        used = f"SELECT assumeNotNull(release) FROM traces FINAL WHERE {_OF_PROJECT} AND release IS NOT NULL"
        query = f"SELECT DISTINCT name FROM releases WHERE {_OF_PROJECT} AND name GLOBAL NOT IN ({used})"
        self._delete_releases(project_id, self._engine.rows(query, project_id=project_id))

    def prune(self, connection: Connection, project_id: int, before: int) -> None:
        query = f"SELECT name FROM releases WHERE {_OF_PROJECT} GROUP BY name HAVING max(last_seen) < {{before:Int64}}"
        self._delete_releases(project_id, self._engine.rows(query, project_id=project_id, before=before))

    def delete_project(self, connection: Connection, project_id: int) -> None:
        for table in tables.PROJECT_TABLES:
            self._alter(table, "DELETE", "true", project_id=project_id)

    def _delete_releases(self, project_id: int, rows: Sequence[Sequence[str]]) -> None:
        for some in chunks([name for (name,) in rows], _NAMES_PER_QUERY):
            self._alter(tables.RELEASES, "DELETE", "name IN {names:Array(String)}", project_id=project_id, names=some)

    def _blocks_of(
        self, project_id: int, trace_ids: Sequence[str], columns: str, ending: str, **values: int
    ) -> Iterator[Sequence[Any]]:
        query = f"SELECT {columns} FROM span_blocks WHERE {_OF_PROJECT} AND {_OF_TRACES} {ending}"
        for some in _in_batches(trace_ids):
            yield from self._engine.rows(query, project_id=project_id, trace_ids=some, **values)

    def _alter_traces(self, table: tables.Columns, change: str, project_id: int, trace_ids: Sequence[str]) -> None:
        for some in _in_batches(trace_ids):
            self._alter(table, change, _OF_TRACES, project_id=project_id, trace_ids=some)

    def _alter(self, table: tables.Columns, change: str, condition: str, **values: Any) -> None:
        """Rewrites the parts, where `DELETE FROM` would only hide the rows."""
        stored = tables.Place(self._engine.database, self._engine.cluster).stored(table.name)
        self._for_altering.run(f"ALTER TABLE {stored} {change} WHERE {_OF_PROJECT} AND {condition}", **values)


def _in_batches(trace_ids: Sequence[str]) -> Iterator[list[bytes]]:
    return ([bytes.fromhex(trace_id) for trace_id in some] for some in chunks(sorted({*trace_ids}), IDS_PER_QUERY))
